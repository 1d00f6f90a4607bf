package floodwatch

import (
	"math"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
)

// Traffic keeps a long sample of each type, its subtypes included. It is safe for
// concurrent use, and the zero Traffic is empty.
type Traffic struct {
	samples typeTable[sample]
	domains cache[*event.Schema, snapshot]
}

// Seed makes the samples the same for the same traffic. Call it before any other method.
func (t *Traffic) Seed(seed uint64) { t.samples.seed = &seed }

// Observe records admitted events. It keeps no reference to them. It reports whether
// shares may have changed enough to be worth measuring again.
func (t *Traffic) Observe(now time.Time, eventType string, by *filter.Signer, events []event.Event) (changed bool) {
	for name := range event.Lineage(eventType) {
		s := t.samples.use(now, name, by.ID, len(events), func() *sample { return newSample(now, t.samples.chance(name)) })
		if s == nil {
			break
		}
		changed = s.observe(now, eventType, by, events) || changed
	}
	return changed
}

// Forget drops the sample of a type, unless it was begun before since.
func (t *Traffic) Forget(eventType string, since time.Time) { t.samples.forget(eventType, since) }

// Types returns the sampled types that parent includes, in order.
func (t *Traffic) Types(parent string) []string { return t.samples.names(parent) }

// Sampled returns how many events the sample of a type stands for, with those in digests.
func (t *Traffic) Sampled(eventType string) (events int64) {
	if eventType != event.AnyType {
		return t.samples.find(eventType).total()
	}
	for name, s := range t.samples.all() {
		if name == event.Family(name) {
			events += min(s.total(), math.MaxInt32)
		}
	}
	return events
}

// Young reports whether so few events of a type have been observed that each may matter.
func (t *Traffic) Young(eventType string) bool { return t.Seen(eventType) < 2*matureEvents }

// Unwatched is as [Detector.Unwatched].
func (t *Traffic) Unwatched() string { return t.samples.takeUnwatched() }

// recent returns a type's sample, or nil while that is too small to show anything.
func (t *Traffic) recent(eventType string) *snapshot {
	if s := t.samples.find(eventType); s != nil {
		return s.snapshot()
	}
	return nil
}

// declared returns events that stand in for the traffic of a type with a schema, or nil if it has none.
func (t *Traffic) declared(s *event.Schema) *snapshot {
	if s == nil {
		return nil
	}
	return t.domains.obtain(s, maxDomains, func() *snapshot { return newDomain(s) })
}
