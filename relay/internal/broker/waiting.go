package broker

import (
	"github.com/weir-relay/weir/internal/wire"
)

// This file keeps a subscription's events while the gate judges whether it is a black hole.

var errUnjudged = wire.Defer(wire.Unavailable, 0, "the subscription ended while events waited for its filter to be judged")

// A waitingMatch is a [Match] that outlasts its publisher's call.
type waitingMatch struct {
	*packet
	found
}

// wait reports whether it has kept a match. If there is no room, all that waits goes unjudged,
// so that an honest subscriber loses nothing. It needs s.mu.
func (s *subscription) wait(m *Match) bool {
	t, p := s.feed.table, m.matcher.keep(m.Burst, m.frame)
	if !t.quota.Allows(s.waitingBytes + p.size) {
		s.EndProbation()
		s.flush()
		return false
	}
	if len(s.waiting) == 0 {
		t.busy.Add(1)
		t.running.Go(s.awaitJudgement)
	}
	p.frame.Retain()
	t.quota.Charge(p.size)
	s.waitingBytes += p.size
	s.waiting = append(s.waiting, waitingMatch{p, found{s, m.Events, *m.leaves}})
	return true
}

func (s *subscription) awaitJudgement() {
	defer s.feed.table.busy.Add(-1)
	for again := true; again; {
		s.AwaitJudgement(s.feed.table.open)
		s.mu.Lock()
		again = len(s.waiting) > 0 && s.MustWait(0, 0) // for what has come meanwhile
		if !again {
			s.flush()
		}
		s.mu.Unlock()
	}
}

// flush hands over what waits, or drops it if the subscription has ended. It needs s.mu.
func (s *subscription) flush() {
	m := matchers.Get().(*matcher)
	defer matchers.Put(m)
	for i := range s.waiting {
		w := &s.waiting[i]
		s.handOver(m.matchOf(&w.found, &w.Burst, w.frame))
		m.reset()
		w.frame.Release()
	}
	s.feed.table.quota.Charge(-s.waitingBytes)
	s.waiting, s.waitingBytes = nil, 0
}
