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

const (
	// These are about what each event of a parsed packet takes beside its bytes, and each burst.
	leafOverhead, partOverhead = 192, 640
	// partsApart is how far back in a queue the last part of a packet is looked for.
	partsApart = 256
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
	size   int64 // of the memory that it does not share with an earlier part of its packet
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
	waits, earlier := q.awaited(s) > 0, q.earlierPart(s, b, frame)
	q.mu.RUnlock()
	if !waits {
		return false
	}
	p := waitingPacket{source: s, frame: frame}
	if earlier == nil {
		p.burst, p.size = new(b.Clone()), sizeOf(b, frame)
	} else {
		p.burst, p.size = new(*earlier), int64(partOverhead+leafOverhead*len(b.Admitted))
		p.burst.Admitted, p.burst.Positions, p.burst.Mark = slices.Clone(b.Admitted), slices.Clone(b.Positions), b.Mark
	}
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

// earlierPart returns a waiting part of b's packet, or nil. A packet can have as many parts as
// events, so they share one copy of its leaves and hashes.
func (q *waitQueue) earlierPart(s *Source, b *admission.Burst, frame *outbox.Buffer) *admission.Burst {
	if b.Positions[0] == 0 || q.awaited(s) == 0 {
		return nil
	}
	for _, p := range slices.Backward(q.packets[max(0, len(q.packets)-partsApart):]) {
		if p.frame == frame {
			return p.burst
		}
	}
	return nil
}

// sizeOf is about what a copy of b keeps in memory.
func sizeOf(b *admission.Burst, frame *outbox.Buffer) int64 {
	return int64(cap(frame.B) + leafOverhead*b.Count)
}

func (w *waitingPackets) charge(p waitingPacket, sign int64) {
	w.size.Add(sign * p.size)
	p.source.held.Add(sign * p.size)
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
