package durable

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/floodwatch"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/journal"
)

// The gate's samples are in memory, and have only what came while this process ran. So the logs
// are sampled too, before anyone reads them.

// sampleEvents is how many events are taken of one batch, or unfiltered of another relay's log, at most.
const sampleEvents = 2000

// SampleLogs returns once the gate has a sample of what a type's logs held when they were opened.
func (s *Service) SampleLogs(eventType string) {
	for _, l := range s.setup.Journal.Logs() {
		if event.Related(typeOf(l.Type), eventType) {
			once, _ := s.sampled.LoadOrStore(l, new(sync.Once))
			once.(*sync.Once).Do(func() { s.sampleLog(l) })
		}
	}
}

func (s *Service) sampleLog(l *journal.Log) {
	now := time.Now()
	err := l.Sample(func(b *journal.Batch) int {
		return s.eachBurst(context.Background(), b, sampleEvents, func(burst *admission.Burst) { s.setup.Gate.Sample(now, burst) })
	})
	if err != nil {
		s.setup.Log.Warn("cannot sample a log, so filters on it are judged by new events only", "type", policies.DescribeLog(l.Type), "error", err)
	}
}

// eachBurst visits the sound and unmarked packets of a batch, until it has had most events. It
// returns how many it has had.
func (s *Service) eachBurst(ctx context.Context, stored *journal.Batch, most int, visit func(*admission.Burst)) (events int) {
	for entries := range slices.Chunk(stored.Entries, 1) {
		if events >= most {
			break
		}
		if b := s.verify(ctx, nil, &journal.Batch{Entries: entries}, nil, false); b != nil && len(b.packets) > 0 && entries[0].Mark == 0 && b.packets[0].Kind == pla.KindEvents {
			events += len(b.packets[0].Admitted)
			visit(&b.packets[0].Burst)
		}
	}
	return events
}

// A remoteSample is what subscriptions that have yet to be judged have fetched of another relay's log.
type remoteSample struct {
	mu      sync.Mutex
	traffic floodwatch.Traffic
	batches map[int64]bool // by their stamps, since several readers may fetch one
	events  atomic.Int64
}

func (s *remoteSample) wanted() bool { return s.events.Load() < sampleEvents }

// samplePage gives the gate an unfiltered page to judge by, before any of that is delivered.
func (l *remoteLog) samplePage(ctx context.Context, p page) {
	o, sample, now := l.origin, &l.sample, time.Now()
	sample.mu.Lock()
	defer sample.mu.Unlock()
	if sample.batches == nil {
		sample.batches = map[int64]bool{}
	}
	before := sample.events.Load()
	for len(p.batches) > 0 && sample.wanted() {
		b, _ := p.cut() // it has parsed before
		if sample.batches[b.Stamp] {
			continue
		}
		events := o.service.eachBurst(ctx, b.Batch, sampleEvents, func(burst *admission.Burst) {
			if event.Includes(typeOf(o.eventType), burst.Type) {
				sample.traffic.Observe(now, burst.Type, burst.Publisher.Signer(), burst.Admitted)
			}
		})
		if events > 0 {
			sample.batches[b.Stamp] = true
			sample.events.Add(int64(events))
		}
	}
	if sample.events.Load() == before {
		return
	}
	for _, name := range sample.traffic.Types(typeOf(o.eventType)) {
		_ = o.service.setup.Gate.SampleRemote(now, o.relay, typeOf(o.eventType), sample.traffic.Digest(name)) // fails if there are too few events for one
	}
}
