package mesh

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/topology"
)

// A loss is events that subscribers may have missed. It has no text of a publisher's or a neighbour's,
// so each relay words the gap for itself.
type loss struct {
	eventType string
	root      topology.RootTag // of their publishers, or zero if that is not known
	reason    wire.Reason
	relay     identity.ID // where it happened, or zero
	// local is the wording of one that relays further on see for themselves. It is not passed on.
	local string
	// heard says that a neighbour has told of it, which counts only over the tree.
	heard bool
}

// The wordings of local losses. They follow the name of a relay, as those of causes do.
const (
	moved       = "has new routes to other relays, and events that were on their way may be lost"
	cutOff      = "is out of reach, and events that are published there are missed until it is back; `weir peers` shows which link is down"
	back        = "is back in reach, and events that were published there meanwhile were missed"
	trustedLate = "has only now come to trust the root of some publishers, and their events until now were missed"
	releaseLost = "released held events, and some have not arrived; `weir peers` shows which links are down or drop events"
)

var causes = map[wire.Reason]string{
	wire.Schema:       "dropped events that do not fit its schema",
	wire.Listed:       "drops the events of a publisher that is listed there",
	wire.Revoked:      "drops the events of a publisher that is revoked there",
	wire.Untrusted:    "drops the events of a publisher or relay whose root it does not trust",
	wire.Expired:      "dropped events that were signed outside the life of their publisher's credential",
	wire.NotGranted:   "dropped events that their publisher or their link is not granted there",
	wire.BlackHole:    "refuses a publisher's advertisement as too broad, so its events have no route",
	wire.TooLarge:     "has no room for a publisher's advertisement, so its events have no route",
	wire.Stale:        "dropped events that were too old or dated ahead by its clock",
	wire.Replay:       "dropped events that came from the wrong side while routes were changing",
	wire.Rate:         "dropped events that were over a link's budget or their publisher's allowance",
	wire.SlowConsumer: "dropped events since a link was too slow",
	wire.Unavailable:  "could not pass on some events",
}

// NoteLoss has the subscribers of a type told, in every process and at other relays, that this relay has lost events.
func (n *Node) NoteLoss(eventType string, reason wire.Reason) {
	n.queueLoss(loss{eventType: eventType, reason: reason, relay: n.ID()})
}

func (n *Node) noteLocalLoss(eventType string, relay identity.ID, wording string) {
	n.queueLoss(loss{eventType: eventType, reason: wire.Unavailable, relay: relay, local: wording})
}

func (n *Node) queueLoss(lost loss) {
	if n.losses.add(lost, []string{event.Family(lost.eventType)}) {
		n.wake()
	}
}

// noteDrop notes that this relay has not taken events from the neighbour.
func (l *Link) noteDrop(root topology.RootTag, eventType string, reason wire.Reason) {
	l.queueLoss(loss{eventType: eventType, root: root, reason: reason, relay: l.self})
}

// queueLoss keeps to the types of the link, so that a neighbour disturbs no other type's subscribers.
func (l *Link) queueLoss(lost loss) {
	if causes[lost.reason] == "" {
		lost.reason = wire.Unavailable
	}
	for _, carried := range l.types {
		narrow := lost
		if event.Includes(lost.eventType, carried) {
			narrow.eventType = carried
		}
		if event.Related(carried, lost.eventType) && l.losses.add(narrow, l.types) {
			l.node.wake()
		}
	}
}

func (l *Link) receiveGap(gap *wire.Gap) {
	if gap.Type == event.AnyType || event.CheckType(gap.Type) == nil {
		l.queueLoss(loss{eventType: gap.Type, root: gap.Root, reason: gap.Cause.Reason, relay: gap.Relay, heard: true})
		return
	}
	// A queue that has overflowed knows only the family.
	for _, f := range l.node.families {
		if e := f.edgeOf(l); f.subject == gap.Subject && e != nil && e.mayBringEvents() {
			l.queueLoss(loss{eventType: f.name, root: f.root, reason: wire.SlowConsumer, relay: l.id, heard: true})
		}
	}
}

// reportLosses tells subscribers and neighbours of the losses that are due.
func (n *Node) reportLosses(now time.Time) {
	for _, lost := range n.losses.take(now) {
		n.setup.Subscribers.Gap(lost.eventType, n.causeOf(lost))
		for _, l := range n.allLinks() {
			l.passOn(lost) // which counts only where the link is on the tree
		}
	}
	for _, from := range n.allLinks() {
		for _, lost := range from.losses.take(now) {
			n.reportFrom(now, from, lost)
		}
	}
	for _, l := range n.allLinks() {
		// The link state goes first, by which the neighbour knows the tree.
		if !l.gaps.empty() && l.flush() {
			l.sendGaps(now)
		}
	}
}

// reportFrom tells of a loss on the way from a neighbour, here and on the other sides of its tree.
func (n *Node) reportFrom(now time.Time, from *Link, lost loss) {
	family, missed := event.Family(lost.eventType), false
	if family == event.AnyType {
		family = topology.Control
	}
	for _, root := range n.rootsOf(from, lost) {
		neighbours := n.treeOf(now, treeKey{family, root}).Neighbours
		if lost.heard && !slices.Contains(neighbours, from.id) {
			continue
		}
		// The subscribers here miss nothing of a root that is not trusted here.
		missed = missed || root == topology.RootTag{} || n.trusted.list.Include(root, family)
		lost.root = root
		for _, l := range n.allLinks() {
			if l.id != from.id && slices.Contains(neighbours, l.id) {
				l.passOn(lost)
			}
		}
	}
	if missed {
		n.setup.Subscribers.Gap(lost.eventType, n.causeOf(lost))
	}
}

// rootsOf returns the roots whose trees a loss is told on. One that a neighbour has told of keeps
// to its tree, or it could go round a cycle.
func (n *Node) rootsOf(from *Link, lost loss) (roots []topology.RootTag) {
	if lost.root == (topology.RootTag{}) && !lost.heard {
		for key, f := range n.families {
			if key.family == event.Family(lost.eventType) && f.edgeOf(from) != nil && f.edgeOf(from).mayBringEvents() {
				roots = append(roots, key.root)
			}
		}
	}
	if len(roots) == 0 {
		return []topology.RootTag{lost.root}
	}
	return roots
}

// treeOf also works for a family that is not routed here, as when all its advertisements are refused.
func (n *Node) treeOf(now time.Time, key treeKey) *topology.Tree {
	if f := n.families[key]; f != nil {
		return f.tree()
	}
	return n.states.graph.TreeUnder(now, n.ID(), key.family, key.root, nil)
}

func (l *Link) passOn(lost loss) {
	if lost.local == "" && l.touches(lost.eventType) {
		lost.heard = false
		l.gaps.add(lost, l.types)
	}
}

func (l *Link) sendGaps(now time.Time) {
	for _, lost := range l.gaps.take(now) {
		gap := wire.Gap{Subject: subjectOf(event.Family(lost.eventType)), Type: lost.eventType, Root: lost.root, Relay: lost.relay, Cause: wire.Refusal{Reason: lost.reason}}
		l.port.Control(wire.AppendMessage(nil, wire.KindGap, &gap))
	}
}

func (n *Node) causeOf(lost loss) *wire.Refusal {
	wording := cmp.Or(lost.local, causes[lost.reason]+"; `weir peers` there shows more")
	cause := wire.Refuse(lost.reason, "%s %s", n.nameOf(lost.relay), wording)
	cause.Temporary = slices.Contains([]wire.Reason{wire.Rate, wire.SlowConsumer, wire.Unavailable}, lost.reason)
	return cause
}

// nameOf gives the start of a relay's id too, since many have one name.
func (n *Node) nameOf(relay identity.ID) string {
	switch state := n.states.byRelay[relay]; {
	case relay == identity.ID{}:
		return "a relay"
	case state == nil || state.Name == "":
		return fmt.Sprintf("the relay %s", relay)
	default:
		return fmt.Sprintf("the relay %.64q (%.8s)", state.Name, relay)
	}
}

// maxCutOff bounds the relays whose return is awaited.
const maxCutOff = 4096

// reviewReach tells of each trusted relay that has gone out of reach, whether or not it has advertised
// anything: a publisher may start there meanwhile. Its return is told too, for subscribers that came later.
func (n *Node) reviewReach() {
	reached := map[identity.ID][]string{}
	for _, l := range n.allLinks() {
		for id, state := range n.states.byRelay {
			// One whose root was replaced can say so before this relay has heard of the successor.
			if (state.Root != (identity.ID{}) || n.reached[id] != nil) && n.states.reach.RoutesVia(l.id, id) {
				reached[id] = l.types
			}
		}
	}
	tell := func(id identity.ID, types []string, wording string) {
		for _, name := range types {
			n.noteLocalLoss(name, id, wording)
		}
	}
	for id, types := range n.reached {
		if _, still := reached[id]; !still {
			n.cutOff.Add(id, struct{}{})
			tell(id, types, cutOff)
		}
	}
	for id, types := range reached {
		if n.cutOff.Remove(id) {
			tell(id, types, back)
		}
	}
	n.reached = reached
}
