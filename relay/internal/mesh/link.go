package mesh

import (
	"net/netip"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/outbox"
	"github.com/weir-relay/weir/relay/internal/topology"
	"github.com/weir-relay/weir/secretfilters"
)

// A Port is a link's connection. None of its methods may block, or call back into the node.
type Port interface {
	// Publish and Receive take what has come for this relay: admitted events, parsed from frame, and datagrams.
	Publish(b *admission.Burst, frame *outbox.Buffer)
	Receive(*Datagram)

	// The rest send to the neighbour, as [outbox.Outbox] does.
	Control(frame []byte)
	Congested() bool
	Deliver(*outbox.Delivery) bool
	// Offer queues a frame among the deliveries, or reports false if there is no room.
	Offer(frame []byte) bool
	CanOffer(size int) bool
	// Reintroduce has a credential sent again before the next delivery that names it.
	Reintroduce(credential [32]byte)
}

// A Link is a connection to a neighbour.
type Link struct {
	*admission.Neighbour
	node     *Node
	port     Port
	id, self identity.ID // of the two ends
	types    []string    // that both ends are granted

	filters  neighbourFilters
	counters counters
	reader   reader
	losses   gapQueue // of events from the neighbour
	gaps     gapQueue // that it is to be told of

	// The rest belongs to the node's lock.
	outgoing
	level       secretfilters.Level
	receivedAds int // advertisements held from it
	refusedAds  map[refusedKey]refusedAd
	filterSets  int       // types that it is asked for, in all families
	shed        time.Time // when its events were last over a budget
	resendDue   bool
	resendPace  *rate.Limiter
}

// Attach starts a link to a relay whose key and credential have been verified. The node
// may have only one link to it.
func (n *Node) Attach(now time.Time, addr netip.Addr, cred *identity.Credential, port Port) *Link {
	l := &Link{
		node: n, port: port, id: cred.ID(), self: n.ID(), types: SharedTypes(n.self.Load().Credential, cred),
		filters:    neighbourFilters{byRoot: map[topology.RootTag]*filterTable{}, overflowed: map[rootedType]int{}},
		counters:   counters{weRefused: map[wire.Reason]wire.Tally{}, unknownCredentials: map[[32]byte]bool{}},
		reader:     reader{publishers: newPublishers()},
		outgoing:   outgoing{noticeFeed: n.setup.Notices.Follow(cred.ID(), n.due), typeFeed: n.setup.Types.Follow(cred.ID(), n.due), typePace: rate.NewLimiter(typeRate, typeBurst)},
		refusedAds: map[refusedKey]refusedAd{},
		resendPace: rate.NewLimiter(rate.Every(resendEvery), resendBurst),
	}
	l.Neighbour = n.setup.Gate.Neighbour(addr, cred, l)
	l.level = l.ApplyPolicy(now)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.links.Store(new(append(slices.Clone(n.allLinks()), l)))
	for _, f := range n.families {
		f.addEdge(l)
	}
	// A link can be replaced so quickly that the graph stays the same.
	n.own.outdated, n.states.changed = true, true
	n.wake()
	return l
}

// Detach ends a link. No call of [Link.Receive] may be under way, or follow.
func (l *Link) Detach() {
	n := l.node
	n.mu.Lock()
	defer n.mu.Unlock()
	n.links.Store(new(slices.DeleteFunc(slices.Clone(n.allLinks()), func(other *Link) bool { return other == l })))
	l.noticeFeed.Close()
	l.typeFeed.Close()
	for _, lost := range l.losses.drain() {
		n.reportFrom(n.nextTick, l, lost)
	}
	for _, f := range n.families {
		if e := f.edgeOf(l); e != nil {
			if e.onTree {
				n.holdAll(f)
			}
			f.removeEdge(e)
		}
	}
	n.own.outdated = true
	n.wake()
}

// SharedTypes returns the broadest types that two relays are both granted.
func SharedTypes(a, b *identity.Credential) []string {
	types := slices.DeleteFunc(slices.Concat(a.Types(), b.Types()), func(name string) bool {
		_, shared := admission.SharedGrantOf(a, b, name)
		return !shared
	})
	slices.Sort(types)
	return slices.Compact(types)
}

// Carries reports whether both ends are granted a type, and how much of it.
func (l *Link) Carries(eventType string) (admission.SharedGrant, bool) {
	return admission.SharedGrantOf(l.node.self.Load().Credential, l.Credential(), eventType)
}

func (l *Link) carriesWhole(family string) bool {
	grant, ok := l.Carries(family)
	return ok && grant.Whole()
}

// touches reports whether the link carries a type, or one below it.
func (l *Link) touches(eventType string) bool {
	return slices.ContainsFunc(l.types, func(carried string) bool { return event.Related(carried, eventType) })
}

// describe returns the link as this end's link state has it.
func (l *Link) describe() topology.Link {
	d := topology.Link{Peer: l.id, Cost: 1 + l.node.penalties[l.id].alarms*alarmCost}
	for _, name := range l.types {
		family := event.Family(name)
		if l.carriesWhole(family) {
			d.Whole = append(d.Whole, family)
		} else if !slices.Contains(d.Partly, family) {
			d.Partly = append(d.Partly, family)
		}
	}
	return d
}
