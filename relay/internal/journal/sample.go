package journal

import (
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/floodwatch"
	"github.com/weir-relay/weir/relay/internal/admission"
)

// The gate's samples are in memory, and have only what came while this process ran. So the logs
// are sampled too, before anyone reads them.

const (
	// A log is sampled at samplePlaces even steps, for placeEvents events at each. More places would
	// cost memory, since the store loads some megabytes around each.
	samplePlaces = 4
	placeEvents  = 512
	// remoteEvents is how many events of another relay's log are fetched unfiltered, at most.
	remoteEvents = 2000
)

// SampleLogs returns once the gate has a sample of what a type's logs held when they were opened.
func (j *Journal) SampleLogs(eventType string) {
	for _, l := range j.logs.Load().of(eventType) {
		l.sampled.Do(func() {
			if err := j.sampleLog(l); err != nil {
				j.setup.Log.Warn("cannot sample a log, so filters on it are judged by new events only", "type", l.name, "error", err)
			}
		})
	}
}

func (j *Journal) sampleLog(l *typeLog) error {
	last := l.loadedTo.Load()
	if last == 0 {
		return nil
	}
	span, err := l.stream.Span()
	if err != nil || span.First > last {
		return err
	}
	now, step := time.Now(), 1+(last-span.First)/samplePlaces
	for place := span.First; place <= last; place += step {
		left := placeEvents
		for seq := place; seq < min(place+step, place+placeEvents, last+1) && left > 0; seq++ {
			b, err := l.read(seq)
			if err != nil {
				return err
			}
			left -= j.eachBurst(b, remoteEvents, func(burst *admission.Burst) { j.setup.Gate.Sample(now, burst) })
		}
	}
	return nil
}

// eachBurst visits the sound and unmarked packets of a batch, which may be nil, until it has had
// most events. It returns how many it has had.
func (j *Journal) eachBurst(b *batch, most int, visit func(*admission.Burst)) (events int) {
	s := entryFilter{journal: j}
	for i := 0; b != nil && i < len(b.entries) && events < most; i++ {
		if e := b.entries[i]; e.mark != 0 || len(e.packet) == 0 || !s.verify(e) {
			continue
		}
		burst := admission.Burst{Packet: s.packet, Publisher: s.cred}
		for _, leaf := range s.packet.Leaves {
			if e, err := event.Decode(leaf.Data); err == nil {
				burst.Admitted = append(burst.Admitted, e)
			}
		}
		events += len(burst.Admitted)
		visit(&burst)
	}
	return events
}

// A remoteSample is what a subscription that has yet to be judged has fetched of another relay's log.
type remoteSample struct {
	traffic floodwatch.Traffic
	events  int
}

// samplePage has the subscription judged by an unfiltered page, before any of that is delivered.
func (r *remoteSource) samplePage(eventType string) {
	j, s, now, before := r.journal, r.sample, time.Now(), r.sample.events
	for page := r.page; len(page) > 0 && s.events < remoteEvents; {
		var b *batch
		b, page, _ = cutBatch(page) // it has parsed before
		s.events += j.eachBurst(b, remoteEvents-s.events, func(burst *admission.Burst) {
			if event.Includes(eventType, burst.Type) {
				s.traffic.Observe(now, burst.Type, burst.Publisher.Signer(), burst.Admitted)
			}
		})
	}
	if s.events == before {
		return
	}
	for _, name := range s.traffic.Types(eventType) {
		_ = j.setup.Gate.SampleRemote(now, r.log.Relay, eventType, s.traffic.Digest(name)) // fails if there are too few events for one
	}
	if !j.setup.Gate.Judge(r.claim) || s.events >= remoteEvents {
		r.sample, r.filters = nil, nil
	}
}
