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

	mu      sync.Mutex
	forming *group
}

type group struct {
	packets []*pla.Packet
	keys    []*pla.PublicKey
	results []error
	done    sync.WaitGroup
}

var batches = sync.Pool{New: func() any { return new(pla.Batch) }}

func (s *signatures) verify(now time.Time, p *pla.Packet, key *pla.PublicKey) error {
	if len(p.Bytes()) > smallPacket {
		return p.Verify(key)
	}
	if now.UnixNano() > s.busyUntil.Load() {
		s.busyUntil.Store(now.Add(busyGap).UnixNano())
		return p.Verify(key)
	}
	g, position := s.join(p, key)
	if position > 0 {
		g.done.Wait()
		return g.results[position]
	}
	runtime.Gosched()
	s.close(g)
	batch := batches.Get().(*pla.Batch)
	defer batches.Put(batch)
	for i, p := range g.packets {
		batch.Add(p, g.keys[i])
	}
	g.results = batch.Verify(nil)
	s.busyUntil.Store(now.Add(time.Duration(len(g.packets)) * busyGap).UnixNano())
	g.done.Done()
	return g.results[0]
}

func (s *signatures) join(p *pla.Packet, key *pla.PublicKey) (g *group, position int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.forming == nil || len(s.forming.packets) == maxGroup {
		s.forming = new(group)
		s.forming.done.Add(1)
	}
	g = s.forming
	g.packets, g.keys = append(g.packets, p), append(g.keys, key)
	return g, len(g.packets) - 1
}

func (s *signatures) close(g *group) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.forming == g {
		s.forming = nil
	}
}
