package mesh

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

// Past these bytes of held packets, for one connection and in all, a publisher has to wait.
const (
	maxHeldEach = 8 << 20
	maxHeld     = 128 << 20
)

// waitingPackets are those of new advertisements, which wait until their subscriptions have come.
// So a publisher that sends one event and leaves still reaches other relays' subscribers.
type waitingPackets struct {
	size    atomic.Int64
	tickets atomic.Uint64
	queues  sync.Map // to a *waitQueue, from each family that has a ticket out
}

// A ticket stands for one wait in a family. Clearing it clears those with lower numbers too.
type ticket struct {
	family string
	number uint64
}

type waitQueue struct {
	mu      sync.RWMutex
	tickets map[*Source]uint64 // under nil, the one that every source waits for
	packets []waitingPacket
	removed bool
}

type waitingPacket struct {
	ticket uint64
	source *Source
	burst  *admission.Burst
	frame  *outbox.Buffer
}

// queueWithTicket makes a source's packets wait, or all if s is nil, until a change has taken effect.
func (n *Node) queueWithTicket(c change, s *Source) {
	for queued := false; !queued; {
		found, _ := n.waiting.queues.LoadOrStore(c.family, &waitQueue{tickets: map[*Source]uint64{}})
		q := found.(*waitQueue)
		q.mu.Lock() // so that tickets reach the barrier in their order
		if !q.removed {
			c.number = n.waiting.tickets.Add(1)
			q.tickets[s], queued = c.number, true
			n.queueChange(c)
		}
		q.mu.Unlock()
	}
}

// awaited returns the ticket that a source's packets wait for, or 0.
func (q *waitQueue) awaited(s *Source) uint64 { return max(q.tickets[nil], q.tickets[s]) }

// hold reports whether it has kept the burst.
func (w *waitingPackets) hold(family string, s *Source, b *admission.Burst, frame *outbox.Buffer) bool {
	found, ok := w.queues.Load(family)
	if !ok {
		return false
	}
	q := found.(*waitQueue)
	q.mu.RLock()
	waits := q.awaited(s) > 0
	q.mu.RUnlock()
	if !waits {
		return false
	}
	p := waitingPacket{source: s, burst: new(b.Clone()), frame: frame}
	q.mu.Lock()
	defer q.mu.Unlock()
	p.ticket = q.awaited(s)
	if p.ticket > 0 {
		frame.Retain()
		q.packets = append(q.packets, p)
		w.charge(p, 1)
	}
	return p.ticket > 0
}

func (w *waitingPackets) charge(p waitingPacket, sign int64) {
	size := sign * p.burst.CloneSize(p.frame.B)
	w.size.Add(size)
	p.source.held.Add(size)
}

// HasWaiting reports whether any packet is held back from other relays.
func (n *Node) HasWaiting() bool { return n.waiting.size.Load()+n.releases.size.Load() > 0 }

// release sends the packets of a ticket. Later packets of their streams must not overtake them, so
// those queue meanwhile. Only these few are sent under the lock, which ends the wait.
func (n *Node) release(t ticket) {
	found, ok := n.waiting.queues.Load(t.family)
	if !ok {
		return
	}
	q := found.(*waitQueue)
	q.mu.Lock()
	backlog := q.packets
	q.packets = nil
	q.mu.Unlock()
	backlog = n.sendCleared(backlog, t)

	q.mu.Lock()
	defer q.mu.Unlock()
	q.packets = slices.Concat(backlog, n.sendCleared(q.packets, t))
	maps.DeleteFunc(q.tickets, func(_ *Source, number uint64) bool { return number <= t.number })
	if len(q.tickets) == 0 {
		q.removed = true
		n.waiting.queues.Delete(t.family)
	}
}

// sendCleared returns the packets that wait on.
func (n *Node) sendCleared(packets []waitingPacket, t ticket) []waitingPacket {
	return slices.DeleteFunc(packets, func(p waitingPacket) bool {
		if p.ticket > t.number {
			return false
		}
		n.forwardOwn(p.burst, p.frame)
		n.waiting.charge(p, -1)
		p.frame.Release()
		return true
	})
}
