package mesh

import (
	"fmt"
	"sync"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/outbox"
	"github.com/weir-relay/weir/relay/internal/topology"
)

// The work, as [filter.Filter.Cost], that one neighbour's filters may cause for a packet. Past it
// the neighbour is sent events unfiltered, which it must match against its subscriptions anyway.
const packetAllowance, eventAllowance = 1024, 256

// A matcher is the scratch space for forwarding one packet.
type matcher struct {
	indexes    filter.Indexes[*entry]
	candidates []*entry
	positions  []int
	packet     []byte
	allowance  int
}

var matchers = sync.Pool{New: func() any { return new(matcher) }}

// forwardOwn forwards a packet from one of this relay's publishers.
func (n *Node) forwardOwn(b *admission.Burst, frame *outbox.Buffer) {
	n.forward(b, frame, nil)
	f := n.lookUp(treeKeyOf(b))
	if f == nil {
		n.NoteLoss(b.Type, wire.TooLarge) // there was no room for its family
		return
	}
	f.activity.note(b)
	// With every relay a neighbour, there is none between that could drop.
	if f.tree().Depth > 1 {
		f.sampler.offer(b, n.setup.Gate.Policy().Mesh.AuditEvents)
	}
}

// forward sends each neighbour, other than from, the admitted events that it has asked for.
func (n *Node) forward(b *admission.Burst, frame *outbox.Buffer, from *Link) {
	m := matchers.Get().(*matcher)
	defer matchers.Put(m)
	for _, l := range n.allLinks() {
		if l == from || !m.choose(l, b) {
			continue
		}
		d := outbox.Delivery{Subject: subjectOf(event.Family(b.Type)), Publisher: b.Publisher, Packet: b.Bytes(), Buffer: frame, Events: len(m.positions), Mark: b.Mark}
		if len(m.positions) < len(b.Leaves) {
			m.packet = b.AppendSubset(m.packet[:0], m.positions)
			d.Buffer = outbox.BufferOf(m.packet)
			d.Packet = d.Buffer.B
		}
		l.counters.countSent(d.Events, l.port.Deliver(&d))
		if d.Buffer != frame {
			d.Buffer.Release()
		}
	}
}

// choose finds the positions of the events for a link, and reports whether there are any.
func (m *matcher) choose(l *Link, b *admission.Burst) bool {
	table := l.filters.under(topology.TagOf(b.Publisher.Root()))
	if table == nil {
		return false
	}
	table.mu.RLock()
	defer table.mu.RUnlock()
	m.indexes = table.index.For(m.indexes[:0], b.Type)
	if len(m.indexes) == 0 || l.id == b.Ingress {
		return false
	}
	grant, carried := l.Carries(b.Type)
	if !carried {
		return false
	}
	family, by := event.Family(b.Type), b.Publisher.Signer()
	_, costly := l.filters.costly.Load(family)
	m.positions, m.allowance = m.positions[:0], packetAllowance+eventAllowance*len(b.Admitted)
	for i, e := range b.Admitted {
		if (costly || m.allowance < 0 || m.mayWant(e, b.Publisher.PortableSigner())) && grant.Allows(e, by) {
			m.positions = append(m.positions, b.Positions[i])
		}
	}
	if m.allowance < 0 {
		l.filters.costly.Store(family, true)
	}
	return len(m.positions) > 0
}

// mayWant reports whether an event matches a filter, or the allowance runs out before that is known.
func (m *matcher) mayWant(e event.Event, by *filter.Signer) bool {
	m.candidates = m.indexes.Candidates(m.candidates[:0], e, by)
	m.allowance -= len(m.candidates)
	for _, c := range m.candidates {
		m.allowance -= c.cost + c.searchCost*(len(e.Bytes())/filter.SearchLength)
		if m.allowance < 0 || c.filter.Match(e, by) {
			return true
		}
	}
	return false
}

// ReceiveEvents is [Link.Receive] for deliver frames, or marked frames, that have arrived together.
func (l *Link) ReceiveEvents(now time.Time, kind wire.Kind, frames []*outbox.Buffer) (reject *wire.Refusal) {
	r, parsed := &l.reader, 0
	var err error
	for _, frame := range frames {
		err = parseDelivery(&r.bursts[parsed], kind, frame.B)
		if err != nil {
			break
		}
		parsed++
	}
	r.frames = frames
	reject = l.Transit(now, r.bursts[:parsed], transitLink{l})
	if reject == nil && err != nil {
		return l.Reject(wire.RefusePacket(err))
	}
	return reject
}

var errMark = fmt.Errorf("%w: its mark names no suspicion, or claims a release that its ingress has not signed", pla.ErrMalformed)

func parseDelivery(b *admission.Burst, kind wire.Kind, body []byte) error {
	_, b.Mark, body = wire.CutMark(kind, body)
	if kind == wire.KindMarked && (b.Mark.Suspicion() == 0 || b.Mark.Released()) {
		return errMark
	}
	return b.Parse(body[min(len(pla.StreamID{}), len(body)):])
}

// transitLink is a link as the admission chain sees it.
type transitLink struct{ *Link }

func (l transitLink) Publisher(hash [32]byte) *identity.Credential {
	cred := l.reader.publishers.get(hash, l.node.trust.Load(), l.node.setup.Notices.Verify)
	if cred == nil {
		l.counters.requestCredential(hash)
	}
	return cred
}

func (l transitLink) OnReversePath(now time.Time, b *admission.Burst) bool {
	return l.node.lookUp(treeKeyOf(b)).comesBy(now, l.id, b.Ingress)
}

// comesBy reports whether an ingress's events come by way of a neighbour, or did a moment ago. f may be nil.
func (f *family) comesBy(now time.Time, neighbour, ingress identity.ID) bool {
	if f == nil {
		return false
	}
	t := f.trees.Load()
	return t.current.RoutesVia(neighbour, ingress) || now.Sub(t.changed) < handover && t.former.RoutesVia(neighbour, ingress)
}

func (l transitLink) Arrived(now time.Time, b *admission.Burst) {
	if l.id != b.Ingress {
		l.node.arrivals.note(now, &b.Packet, b.Mark)
	}
}

func (l transitLink) Forward(position int) {
	b, frame := &l.reader.bursts[position], l.reader.frames[position]
	l.counters.received.Add(int64(len(b.Admitted)))
	l.node.forward(b, frame, l.Link)
	l.port.Publish(b, frame)
}
