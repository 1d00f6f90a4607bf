package mesh

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/outbox"
	"github.com/weir-relay/weir/relay/internal/topology"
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

// A ticket stands for one wait on a tree. Clearing it clears the tree's with lower numbers too.
type ticket struct {
	treeKey
	number uint64
}

// A waitQueue serves all the trees of a family, since a stream must keep its order when its root is replaced.
type waitQueue struct {
	cleared map[topology.RootTag]uint64 // belongs to Step

	mu      sync.RWMutex
	tickets map[ticketHolder]uint64
	holding map[*Source]bool // those with packets that are not yet sent
	packets []waitingPacket
	removed bool
}

type ticketHolder struct {
	source *Source // nil for the ticket that every source waits for
	root   topology.RootTag
}

type waitingPacket struct {
	root   topology.RootTag
	ticket uint64 // 0 if it only waits for its source's earlier packets
	source *Source
	burst  *admission.Burst
	frame  *outbox.Buffer
}

// queueWithTicket makes a source's packets wait, or all if s is nil, until a change has taken effect.
func (n *Node) queueWithTicket(c change, s *Source) {
	for queued := false; !queued; {
		found, _ := n.waiting.queues.LoadOrStore(c.family, &waitQueue{cleared: map[topology.RootTag]uint64{}, tickets: map[ticketHolder]uint64{}, holding: map[*Source]bool{}})
		q := found.(*waitQueue)
		q.mu.Lock() // so that tickets reach the barrier in their order
		if !q.removed {
			c.number = n.waiting.tickets.Add(1)
			q.tickets[ticketHolder{s, c.root}], queued = c.number, true
			n.queueChange(c)
		}
		q.mu.Unlock()
	}
}

// awaited returns the ticket that a source's packets under a root wait for, and whether they wait at all.
func (q *waitQueue) awaited(s *Source, root topology.RootTag) (number uint64, waits bool) {
	number = max(q.tickets[ticketHolder{nil, root}], q.tickets[ticketHolder{s, root}])
	return number, number > 0 || q.holding[s]
}

// hold reports whether it has kept the burst.
func (w *waitingPackets) hold(tree treeKey, s *Source, b *admission.Burst, frame *outbox.Buffer) bool {
	found, ok := w.queues.Load(tree.family)
	if !ok {
		return false
	}
	q := found.(*waitQueue)
	q.mu.RLock()
	_, waits := q.awaited(s, tree.root)
	q.mu.RUnlock()
	if !waits {
		return false
	}
	p := waitingPacket{root: tree.root, source: s, burst: new(b.Clone()), frame: frame}
	q.mu.Lock()
	defer q.mu.Unlock()
	p.ticket, waits = q.awaited(s, tree.root)
	if waits {
		frame.Retain()
		q.packets, q.holding[s] = append(q.packets, p), true
		w.charge(p, 1)
	}
	return waits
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
	q.cleared[t.root] = max(q.cleared[t.root], t.number)
	holding := map[*Source]bool{}
	backlog = n.sendCleared(q, backlog, holding)

	q.mu.Lock()
	defer q.mu.Unlock()
	q.packets, q.holding = slices.Concat(backlog, n.sendCleared(q, q.packets, holding)), holding
	maps.DeleteFunc(q.tickets, func(h ticketHolder, number uint64) bool { return number <= q.cleared[h.root] })
	if len(q.tickets) == 0 {
		q.removed = true
		n.waiting.queues.Delete(t.family)
	}
}

// sendCleared returns the packets that wait on, and adds their sources to holding.
func (n *Node) sendCleared(q *waitQueue, packets []waitingPacket, holding map[*Source]bool) []waitingPacket {
	return slices.DeleteFunc(packets, func(p waitingPacket) bool {
		if p.ticket > q.cleared[p.root] || holding[p.source] {
			holding[p.source] = true
			return false
		}
		n.forwardOwn(p.burst, p.frame)
		n.waiting.charge(p, -1)
		p.frame.Release()
		return true
	})
}
