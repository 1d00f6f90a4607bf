package admission

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/pla"
)

const (
	// A packet above smallPacket bytes is checked alone: its hashes cost more than
	// its signature, and would hold up the others.
	smallPacket = 4 << 10
	// busyGap is how long each small packet makes it likely that others are waiting.
	busyGap = 250 * time.Microsecond
	// maxGroup is where a larger batch stops being cheaper for each signature.
	maxGroup = 32
)

// signatures checks the small packets of many connections together. The first to
// come lets the other readers that are ready run, then checks all that joined it.
// No packet waits for one that has not arrived, and a quiet relay does not yield.
type signatures struct {
	busyUntil atomic.Int64 // in Unix nanoseconds

	forming atomic.Pointer[member] // the last to join the group that is forming, or nil
}

// A member is one packet in a group. Members join without a lock, since all tenants share the group.
type member struct {
	packet *pla.Packet
	key    *pla.PublicKey
	result error

	position        int
	first, previous *member
	done            sync.WaitGroup // only that of the first is used
}

var batches = sync.Pool{New: func() any { return new(pla.Batch) }}

func (s *signatures) verify(now time.Time, p *pla.Packet, key *pla.PublicKey) error {
	// A reply comes right behind its request, which is no sign that others are waiting.
	if len(p.Bytes()) > smallPacket || p.Kind == pla.KindReply {
		return p.Verify(key)
	}
	if now.UnixNano() > s.busyUntil.Load() {
		s.busyUntil.Store(now.Add(busyGap).UnixNano())
		return p.Verify(key)
	}
	m := &member{packet: p, key: key}
	m.done.Add(1)
	last := s.join(m)
	if m.position == 0 {
		runtime.Gosched()
		last = s.close(m)
	}
	if last != nil {
		s.verifyGroup(now, last)
	}
	m.first.done.Wait()
	return m.result
}

// join returns m if it has filled its group, and so must verify it.
func (s *signatures) join(m *member) (last *member) {
	for {
		m.position, m.first, m.previous = 0, m, s.forming.Load()
		if m.previous != nil {
			m.position, m.first = m.previous.position+1, m.previous.first
		}
		if m.position+1 < maxGroup && s.forming.CompareAndSwap(m.previous, m) {
			return nil
		}
		if m.position+1 == maxGroup && s.forming.CompareAndSwap(m.previous, nil) {
			return m
		}
	}
}

// close returns the last member of first's group, or nil if that one has filled it.
func (s *signatures) close(first *member) (last *member) {
	for {
		last = s.forming.Load()
		if last == nil || last.first != first {
			return nil
		}
		if s.forming.CompareAndSwap(last, nil) {
			return last
		}
	}
}

func (s *signatures) verifyGroup(now time.Time, last *member) {
	batch := batches.Get().(*pla.Batch)
	defer batches.Put(batch)
	for m := last; m != nil; m = m.previous {
		batch.Add(m.packet, m.key)
	}
	results := batch.Verify(make([]error, 0, maxGroup))
	for m := last; m != nil; m = m.previous {
		m.result = results[last.position-m.position]
	}
	s.busyUntil.Store(now.Add(time.Duration(len(results)) * busyGap).UnixNano())
	last.first.done.Done()
}
