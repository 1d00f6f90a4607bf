// Package hint tells why a filter has matched nothing, where the cause is an attribute that is
// absent or of another type. It goes by types alone, so a hint is the same whichever values the
// filter asks for, and it repeats no value of an event.
package hint

import (
	"math/bits"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/filter"
)

const (
	// A prompt survey ends patience after it has seen enough events. The rest of a burst so has its say.
	enough   = 50
	patience = time.Second
	// maxNeeds is how many of a filter's needs are checked. The others count as met.
	maxNeeds = 64
	// The names that a hint may suggest are those of the first events.
	namedEvents, maxNames, maxNameLength = 100, 1024, 128
)

// A Survey looks at the events that are offered to a filter, until each attribute of some
// alternative has come with the right type. It is safe for concurrent use.
type Survey struct {
	say    func(string)
	prompt bool
	over   atomic.Bool

	mu           sync.Mutex
	needs        []need
	found        []finding // for each need
	alternatives []uint64  // each has a bit for each of its needs
	met          uint64
	events       int
	names        map[string]bool
	sealed       bool
	timer        *time.Timer
}

// New returns a Survey that calls say at most once, and never after it has ended. If it is
// prompt, it concludes by itself soon after it has seen enough events.
func New(f *filter.Filter, prompt bool, say func(hint string)) *Survey {
	s := &Survey{say: say, prompt: prompt, names: map[string]bool{}}
	for _, demands := range f.Demands() {
		var needs uint64
		for _, d := range demands {
			needs |= s.require(d)
		}
		s.alternatives = append(s.alternatives, needs)
	}
	s.found = make([]finding, len(s.needs))
	s.over.Store(len(s.needs) == 0 || slices.Contains(s.alternatives, 0))
	return s
}

// require returns the bit of a demand's need, or 0 if it has none.
func (s *Survey) require(d filter.Demand) uint64 {
	n, ok := needOf(d)
	i := slices.Index(s.needs, n)
	switch {
	case !ok || i < 0 && len(s.needs) == maxNeeds:
		return 0
	case i < 0:
		i, s.needs = len(s.needs), append(s.needs, n)
	}
	return 1 << i
}

// Over reports whether the survey has ended, or has nothing to find. A nil Survey has.
func (s *Survey) Over() bool { return s == nil || s.over.Load() }

// Add looks at an event, whether or not the filter has matched it, and does not keep it.
func (s *Survey) Add(e event.Event) {
	if !s.Over() {
		s.add(e)
	}
}

func (s *Survey) add(e event.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events++
	before, early := s.met, s.events <= namedEvents
	for i := range s.needs {
		if s.met&(1<<i) == 0 && s.found[i].look(&s.needs[i], e, early) {
			s.met |= 1 << i
		}
	}
	if s.met != before && slices.ContainsFunc(s.alternatives, func(needs uint64) bool { return needs&^s.met == 0 }) {
		s.end()
	}
	if early && !s.Over() {
		s.noteNames(e)
	}
	if s.events == enough && s.prompt && !s.Over() {
		s.timer = time.AfterFunc(patience, s.Conclude)
	}
}

func (s *Survey) noteNames(e event.Event) {
	s.sealed = s.sealed || layout.IsSealed(e.Payload())
	for f := range e.All() {
		if len(s.names) < maxNames && len(f.Name) <= maxNameLength && !s.names[f.Name] {
			s.names[strings.Clone(f.Name)] = true
		}
	}
}

// Conclude ends the survey, with a hint if the events so far call for one.
func (s *Survey) Conclude() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.Over() && s.events > 0 {
		// Of the needs that were never met, a wrong type is more telling than an absence.
		worst := bits.TrailingZeros64(^s.met)
		for i := range s.needs {
			if s.met&(1<<i) == 0 && s.found[i].sign > s.found[worst].sign {
				worst = i
			}
		}
		if s.found[worst].sign != emptyArray {
			s.say(s.sentence(s.needs[worst], s.found[worst]))
		}
	}
	s.end()
}

// Stop ends the survey without a hint.
func (s *Survey) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.end()
}

func (s *Survey) end() {
	s.over.Store(true)
	if s.timer != nil {
		s.timer.Stop()
	}
}
