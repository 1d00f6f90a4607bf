package journal

import (
	"hash/maphash"
	"sync"

	"github.com/weir-relay/weir/event"
)

var familySeed = maphash.MakeSeed()

// A lastSeen tells when a log of all types has last taken each family, as far as this process has
// watched it. Families share its places, which can only make one seem to have come later.
type lastSeen struct {
	mu       sync.Mutex
	from, to int64 // it has seen every batch after the one stamp, up to the other
	stamps   [1 << 14]int64
}

func (s *lastSeen) of(eventType string) *int64 {
	return &s.stamps[maphash.String(familySeed, event.Family(eventType))%uint64(len(s.stamps))]
}

// note takes the type of one of a batch's packets. A nil lastSeen takes nothing.
func (s *lastSeen) note(b *Batch, eventType string) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.of(eventType)
	*last = max(*last, b.Stamp)
}

// pass comes after the types of a batch. whole says that all of those could be read.
func (s *lastSeen) pass(b *Batch, whole bool) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !whole:
		s.from = max(s.from, b.Stamp)
	case b.Previous > s.to:
		s.from = b.Previous
	}
	s.to = max(s.to, b.Stamp)
}

// QuietUntil returns a stamp up to which the log is known to have taken nothing of a type after another stamp.
func (l *Log) QuietUntil(eventType string, after int64) int64 {
	s, end := l.seen, l.End().Stamp
	if s == nil || eventType == event.AnyType {
		return after
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if after < s.from || after < *s.of(eventType) {
		return after
	}
	return max(after, min(s.to, end))
}
