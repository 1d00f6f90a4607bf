package durable

import (
	"sync"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/floodwatch"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/journal"
)

// The gate's samples are in memory, and have only what came while this process ran. So the logs
// are sampled too, before anyone reads them.

const (
	// remoteEvents is how many events of another relay's log are fetched unfiltered, at most.
	remoteEvents = 2000
)

// SampleLogs returns once the gate has a sample of what a type's logs held when they were opened.
func (j *Service) SampleLogs(eventType string) {
	for _, l := range j.logsOf(eventType) {
		once, _ := j.sampled.LoadOrStore(l, new(sync.Once))
		once.(*sync.Once).Do(func() {
			now := time.Now()
			if err := l.Sample(func(b *journal.Batch) int {
				return j.eachBurst(b, remoteEvents, func(burst *admission.Burst) { j.setup.Gate.Sample(now, burst) })
			}); err != nil {
				j.setup.Log.Warn("cannot sample a log, so filters on it are judged by new events only", "type", l.Type, "error", err)
			}
		})
	}
}

// eachBurst visits the sound and unmarked packets of a batch, which may be nil, until it has had
// most events. It returns how many it has had.
func (j *Service) eachBurst(b *journal.Batch, most int, visit func(*admission.Burst)) (events int) {
	s := entryFilter{service: j}
	for i := 0; b != nil && i < len(b.Entries) && events < most; i++ {
		if e := b.Entries[i]; e.Mark != 0 || len(e.Packet) == 0 || !s.verify(e) {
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
	j, s, now, before := r.service, r.sample, time.Now(), r.sample.events
	for page := r.page; len(page) > 0 && s.events < remoteEvents; {
		var b *journal.Batch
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
