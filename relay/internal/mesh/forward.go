package mesh

import (
	"sync"
	"time"

	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

// scratch is the space for forwarding one packet.
type scratch struct {
	indexes   filter.Indexes[*entry]
	hits      []*entry
	positions []int
	packet    []byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// forwardOwn forwards a packet from one of this relay's publishers.
func (n *Node) forwardOwn(b *admission.Burst, frame *outbox.Buffer) {
	n.forward(b, frame, nil)
	// With every relay a neighbour, there is none between that could drop.
	if f := n.lookUp(familyOf(b.Type)); f != nil && f.tree().Depth > 1 {
		f.sampler.offer(b, n.setup.Gate.Policy().Mesh.AuditEvents)
	}
}

// forward sends each neighbour, other than from, the admitted events that it has asked for.
func (n *Node) forward(b *admission.Burst, frame *outbox.Buffer, from *Link) {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	for _, l := range n.allLinks() {
		if l == from || !s.choose(l, b) {
			continue
		}
		d := outbox.Delivery{Subject: subjectOf(familyOf(b.Type)), Publisher: b.Publisher, Packet: b.Bytes(), Buffer: frame, Events: len(s.positions)}
		if len(s.positions) < len(b.Leaves) {
			s.packet = b.AppendSubset(s.packet[:0], s.positions)
			d.Buffer = buffered(s.packet)
			d.Packet = d.Buffer.B
		}
		l.counters.countSent(d.Events, l.port.Deliver(&d))
		if d.Buffer != frame {
			d.Buffer.Release()
		}
	}
}

// choose finds the positions of the events for a link, and reports whether there are any.
func (s *scratch) choose(l *Link, b *admission.Burst) bool {
	l.demand.mu.RLock()
	defer l.demand.mu.RUnlock()
	if s.indexes = l.demand.filters.For(s.indexes[:0], b.Type); len(s.indexes) == 0 || l.id == b.Ingress {
		return false
	}
	cargo, carried := l.Carries(b.Type)
	if !carried {
		return false
	}
	s.positions = s.positions[:0]
	by := b.Publisher.Signer()
	for i, e := range b.Admitted {
		if s.hits = s.indexes.Match(s.hits[:0], e, by); len(s.hits) > 0 && cargo.Allows(e, by) {
			s.positions = append(s.positions, b.Positions[i])
		}
	}
	return len(s.positions) > 0
}

func (l *Link) receiveEvents(now time.Time, frame *outbox.Buffer) (reject *wire.Refusal) {
	r := &l.reader
	if len(frame.B) < len(pla.StreamID{}) {
		return l.malformed("a deliver frame")
	}
	if err := r.burst.Parse(frame.B[len(pla.StreamID{}):]); err != nil {
		return l.Reject(wire.RefusePacket(err))
	}
	r.frame = frame
	return l.Transit(now, &r.burst, transitLink{l})
}

// transitLink is a link as the admission chain sees it.
type transitLink struct{ *Link }

func (c transitLink) Publisher(hash [32]byte) *identity.Credential {
	cred := c.reader.publishers.get(hash, c.node.trust.Load(), c.node.setup.Verify)
	if cred == nil {
		c.counters.requestCredential(hash)
	}
	return cred
}

func (c transitLink) OnReversePath(now time.Time, h *pla.Header) bool {
	f := c.node.lookUp(familyOf(h.Type))
	if f == nil {
		return false
	}
	t := f.trees.Load()
	return t.current.RoutesVia(c.id, h.Ingress) || now.Sub(t.changed) < handover && t.former.RoutesVia(c.id, h.Ingress)
}

func (c transitLink) Arrived(now time.Time, b *admission.Burst) {
	if c.id != b.Ingress {
		c.node.ledger.note(now, &b.Packet)
	}
}

func (c transitLink) Forward(b *admission.Burst) {
	c.counters.received.Add(int64(len(b.Admitted)))
	c.node.forward(b, c.reader.frame, c.Link)
	c.port.Publish(b, c.reader.frame)
}
