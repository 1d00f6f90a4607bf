// Package floodwatch watches the content space. A [Detector] catches publishers that
// sweep it. [Traffic] and [Domain] measure how much of it a set of filters takes in.
package floodwatch

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
)

// A Matcher reports whether some filters take in an event of the given type.
type Matcher func(eventType string, e event.Event, by *filter.Signer) bool

// Traffic keeps a long sample of each type, its subtypes included. It is safe for
// concurrent use, and the zero Traffic is empty.
type Traffic struct{ samples typeTable[sample] }

// Seed makes the samples the same for the same traffic. Call it before any other method.
func (t *Traffic) Seed(seed uint64) { t.samples.seed = &seed }

// Observe records admitted events. It keeps no reference to them. It reports whether
// shares may have changed enough to be worth measuring again.
func (t *Traffic) Observe(now time.Time, eventType string, by *filter.Signer, events []event.Event) (changed bool) {
	for name := range event.Lineage(eventType) {
		s := t.samples.use(now, name, by.ID, func() *sample { return &sample{born: now, chance: rand.New(t.samples.chance(name))} })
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
func (t *Traffic) Types(parent string) []string {
	var names []string
	for name := range t.samples.all() {
		if event.Includes(parent, name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Share returns the part of a type's traffic that m takes in. It reports false
// until the sample has seen 1,000 events and 3 publishers.
func (t *Traffic) Share(eventType string, m Matcher) (float64, bool) {
	s := t.samples.find(eventType)
	if s == nil {
		return 0, false
	}
	// Filters run outside the sample's lock, so that no subscriber holds up a publisher.
	points := s.weighed()
	var matched, total float64
	for _, p := range points {
		total += p.weight
		if m(p.eventType, p.event, p.by) {
			matched += p.weight
		}
	}
	if total == 0 {
		return 0, false
	}
	return matched / total, true
}
