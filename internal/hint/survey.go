// Package hint tells why a filter has matched nothing, where the cause is an attribute that is
// absent or of another type. A hint repeats no value of an event.
package hint

import (
	"cmp"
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
	// The first events are looked at in full, and lend the names that a hint may suggest.
	firstEvents, maxNames, maxNameLength = 100, 1024, 128
)

// A Survey looks at the events that are offered to a filter, until one matches or the needs
// of some alternative are met. It is safe for concurrent use.
type Survey struct {
	filter *filter.Filter
	say    func(string)
	prompt bool
	over   atomic.Bool

	mu           sync.Mutex
	found        []*finding // one for each need
	alternatives map[int][]*finding
	events       int
	names        map[string]bool
	sealed       bool
	timer        *time.Timer
}

// New returns a Survey that calls say at most once, and never after it has ended. If it is
// prompt, it concludes by itself soon after it has seen enough events.
func New(f *filter.Filter, prompt bool, say func(hint string)) *Survey {
	s := &Survey{filter: f, say: say, prompt: prompt, alternatives: map[int][]*finding{}, names: map[string]bool{}}
	for i, d := range f.Demands() {
		s.alternatives[i] = s.require(s.alternatives[i], d)
	}
	s.over.Store(len(s.found) == 0 || s.mayMatch())
	return s
}

// require appends the finding for a demand's need, if it has one.
func (s *Survey) require(dst []*finding, d filter.Demand) []*finding {
	n, ok := needOf(d)
	i := slices.IndexFunc(s.found, func(found *finding) bool { return found.need == n })
	switch {
	case !ok || i < 0 && len(s.found) == maxNeeds:
		return dst
	case i < 0:
		i, s.found = len(s.found), append(s.found, &finding{need: n})
	}
	return append(dst, s.found[i])
}

// Over reports whether the survey has ended, or has nothing to find. A nil Survey has.
func (s *Survey) Over() bool { return s == nil || s.over.Load() }

// Add looks at an event, and does not keep it.
func (s *Survey) Add(e event.Event) {
	if s.Over() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events++
	early, fits := s.events <= firstEvents, s.events == firstEvents
	for _, found := range s.found {
		if early || !found.met() {
			fits = found.look(e, early) || fits
		}
	}
	if fits && (s.events >= firstEvents && s.mayMatch() || s.filter.Match(e, nil)) {
		s.end()
	}
	if early {
		s.noteNames(e)
	}
	if s.events == enough && s.prompt && !s.Over() {
		s.timer = time.AfterFunc(patience, s.Conclude)
	}
}

// mayMatch reports whether all the needs of some alternative are met.
func (s *Survey) mayMatch() bool {
	for _, needs := range s.alternatives {
		if !slices.ContainsFunc(needs, func(found *finding) bool { return !found.met() }) {
			return true
		}
	}
	return false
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
	if !s.Over() && s.events > 0 && !s.mayMatch() {
		unmet := slices.DeleteFunc(slices.Clone(s.found), (*finding).met)
		if worst := slices.MaxFunc(unmet, func(a, b *finding) int { return cmp.Compare(a.sign, b.sign) }); worst.sign != emptyArray {
			s.say(s.sentence(worst))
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
