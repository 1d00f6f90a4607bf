// Package floodwatch watches the content space. It measures how much of a
// type's traffic, or of its declared domains, a set of filters takes in.
package floodwatch

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
)

const (
	maxTypes = 256
	// maxStarted keeps one publisher's invented types from filling the table.
	maxStarted = 64
	// idleLife is how long a silent type keeps its place against a new one.
	idleLife = 24 * time.Hour
)

// A Matcher reports whether some filters take in an event of the given type.
type Matcher func(eventType string, e event.Event, by *filter.Signer) bool

// Traffic keeps a long sample of each type, its subtypes included. It is safe for
// concurrent use, and the zero Traffic is empty.
type Traffic struct {
	samples sync.Map // type name to *sample; the packet path only reads it

	seed *uint64 // nil for one that nobody can guess

	mu        sync.Mutex // for adding and removing samples
	size      int
	started   map[string]int // by publisher
	nextSweep time.Time
}

// Seed makes the samples the same for the same traffic. Call it before any other method.
func (t *Traffic) Seed(seed uint64) { t.seed = &seed }

// Observe records admitted events. It keeps no reference to them. It reports whether
// shares may have changed enough to be worth measuring again.
func (t *Traffic) Observe(now time.Time, eventType string, by *filter.Signer, events []event.Event) (changed bool) {
	for name := range event.Lineage(eventType) {
		s := t.find(name)
		if s == nil {
			if s = t.start(now, name, by.ID); s == nil {
				break
			}
		}
		changed = s.observe(now, eventType, by, events) || changed
	}
	return changed
}

func (t *Traffic) find(name string) *sample {
	found, _ := t.samples.Load(name)
	s, _ := found.(*sample)
	return s
}

func (t *Traffic) start(now time.Time, name, publisher string) *sample {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.find(name); s != nil {
		return s
	}
	if t.size >= maxTypes || t.started[publisher] >= maxStarted {
		t.sweep(now)
		return nil
	}
	if t.started == nil {
		t.started = map[string]int{}
	}
	seed := rand.Uint64()
	if t.seed != nil {
		seed = *t.seed
	}
	s := &sample{name: name, starter: publisher, born: now, latest: now, chance: rand.New(source(seed, name))}
	t.samples.Store(name, s)
	t.started[publisher]++
	t.size++
	return s
}

func (t *Traffic) sweep(now time.Time) {
	if now.Before(t.nextSweep) {
		return
	}
	t.nextSweep = now.Add(time.Minute)
	for _, found := range t.samples.Range {
		if s := found.(*sample); s.idle(now) > idleLife {
			t.samples.Delete(s.name)
			t.size--
			if t.started[s.starter]--; t.started[s.starter] == 0 {
				delete(t.started, s.starter)
			}
		}
	}
}

// Types returns the sampled types that parent includes, in order.
func (t *Traffic) Types(parent string) []string {
	var names []string
	for _, found := range t.samples.Range {
		if name := found.(*sample).name; event.Includes(parent, name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Share returns the part of a type's traffic that m takes in. It reports false
// until the sample has seen 1,000 events and 3 publishers.
func (t *Traffic) Share(eventType string, m Matcher) (float64, bool) {
	s := t.find(eventType)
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
