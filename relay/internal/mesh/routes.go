package mesh

import (
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
)

const (
	maxEntryText  = 4 << 10
	maxFilterText = 16 << 20
	// maxOverflowed bounds the types that are sent whole because a neighbour's table is full.
	maxOverflowed = 4096
)

var errFilters = wire.Refuse(wire.TooLarge, "the neighbour has sent more filters than this relay takes, and gets the whole of their types; raise mesh.max_entries")

// receiveRoutes applies a neighbour's changes to what it asks and offers.
func (l *Link) receiveRoutes(now time.Time, body []byte) (reject *wire.Refusal) {
	n := l.node
	p, reject := l.openRoutes(body)
	if reject != nil {
		return reject
	}
	filters := make([]*filter.Filter, len(p.Leaves))
	for i, leaf := range p.Leaves {
		ok := len(leaf.Data) > 0 && len(leaf.Data) <= 1+maxEntryText
		if ok && leaf.Data[0] == wire.OpSet {
			var err error
			filters[i], err = filter.Parse(string(leaf.Data[1:]))
			ok = err == nil
		} else if ok && leaf.Data[0] != wire.OpWithdraw {
			ok = leaf.Data[0] <= wire.OpPublished && len(leaf.Data) == 1+len(adKey{})
		}
		if !ok {
			return l.malformed("a change of routes")
		}
	}
	l.reader.changes += len(p.Leaves)

	n.mu.Lock()
	defer n.mu.Unlock()
	l.changeFilters(now, p, filters)
	tree := treeKey{event.Family(p.Type), p.Stream}
	f := n.families[tree]
	for _, leaf := range p.Leaves {
		switch e := f.edgeOf(l); {
		case leaf.Data[0] == wire.OpRetract:
			f.withdraw(l, adKey(leaf.Data[1:]))
			delete(l.refusedAds, refusedKey{tree, adKey(leaf.Data[1:])})
		case leaf.Data[0] == wire.OpPublished:
			l.receivePublished(tree, adKey(leaf.Data[1:]))
		case leaf.Data[0] == wire.OpSet && e != nil && e.rounds.answered < e.rounds.abandoned:
			// The events that waited for this filter have gone without it.
			l.passOn(loss{eventType: p.Type, root: tree.root, reason: wire.SlowConsumer, relay: l.self})
		case leaf.Data[0] == wire.OpUncover && e != nil && e.sentAds.byKey[adKey(leaf.Data[1:])] != nil:
			f.uncover(now, adKey(leaf.Data[1:]))
		}
	}
	f.outdateSentFilters()
	n.wake()
	return nil
}

func (l *Link) openRoutes(body []byte) (_ *pla.Packet, reject *wire.Refusal) {
	r, p := &l.reader, new(pla.Packet)
	err := p.Parse(body)
	if err == nil && r.key == nil {
		r.key, err = pla.NewPublicKey(l.Credential().Key())
	}
	if err == nil {
		err = p.Verify(r.key)
	}
	if err != nil {
		return nil, l.Reject(wire.RefusePacket(err))
	}
	if p.Kind != pla.KindRoutes || p.Type == event.AnyType || p.Ingress != l.self || p.First != r.routes || len(p.Leaves) != p.Count {
		return nil, l.Reject(wire.Refuse(wire.Replay, "it sent a packet that is not the next change of routes on this link"))
	}
	r.routes += uint64(p.Count)
	return p, nil
}

// changeFilters applies the leaves that have filters, and those that withdraw one.
func (l *Link) changeFilters(now time.Time, p *pla.Packet, filters []*filter.Filter) {
	if !l.touches(p.Type) {
		l.Ignore(admission.NotCarried(p.Type), p.Type, 0)
		return
	}
	t, at, most := &l.filters, rootedType{p.Stream, p.Type}, l.node.setup.Gate.Policy().Mesh.MaxEntries
	for i, leaf := range p.Leaves {
		switch f := filters[i]; {
		case leaf.Data[0] == wire.OpWithdraw:
			if !t.remove(at, string(leaf.Data[1:])) && t.overflowed[at] > 0 {
				t.countOverflow(now, at, -1)
			}
		case f == nil:
		case t.count >= most || t.text >= maxFilterText:
			if t.overflowed[at] == 0 {
				l.Ignore(errFilters, p.Type, 0)
			}
			t.countOverflow(now, at, 1)
		case f.Cost() > eventAllowance:
			t.add(now, at, f.String(), nil) // it would also be slow to index and to pass on
		default:
			t.add(now, at, f.String(), f)
		}
	}
}
