package mesh

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

const (
	// adLinger is how long an advertisement outlasts its claim, so that its last events are
	// through, and a publisher that keeps coming back changes no tables.
	adLinger = 30 * time.Second
	// In a family with more than manyAds, one stays only for briefLinger.
	manyAds     = 256
	briefLinger = 2 * time.Second
)

// A Source is one client's connection or the review queue, as the mesh sees it. It is safe for concurrent use. Its
// methods never wait for the node's tables, whose size depends on other clients.
type Source struct {
	node      *Node
	held      atomic.Int64 // bytes
	everyType atomic.Int32 // advertisements of every type
	releases  atomic.Bool  // it has released events

	mu  sync.Mutex
	ads map[*admission.Claim]*sourceAd
}

// A sourceAd is an advertisement as it was last routed, since a renewal changes its claim.
type sourceAd struct {
	change
	families map[string]bool // one of every type gains them as it is used
}

// A change starts or ends a claim, or has only a ticket.
type change struct {
	claim *admission.Claim
	ends  bool
	// An advertisement's:
	ticket
	signed    *wire.Notice
	publisher *identity.Credential
	scope     *filter.Filter

	previous *change // in the inbox
}

// NewSource returns a Source with no claims.
func (n *Node) NewSource() *Source { return &Source{node: n, ads: map[*admission.Claim]*sourceAd{}} }

// Open makes a Node a [broker.Sink] for clients and releases. What comes over a link, the node forwards itself.
func (n *Node) Open(source broker.Source) broker.Feed {
	if source.Origin != broker.FromClient && source.Origin != broker.FromReview {
		return nil
	}
	return n.NewSource()
}

// Route starts a subscription, or starts or renews an advertisement.
func (s *Source) Route(c *admission.Claim) {
	if c.Kind == pla.KindSubscription {
		s.node.queueChange(change{claim: c})
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	ad, renews := s.ads[c]
	if !renews {
		ad = &sourceAd{families: map[string]bool{}}
		s.ads[c] = ad
	}
	ad.change = change{claim: c, signed: c.Signed, publisher: c.Publisher, scope: c.Filter}
	switch {
	case renews:
		for family := range ad.families {
			s.advertise(ad, family)
		}
	case c.Type == event.AnyType:
		s.everyType.Add(1)
	default:
		s.advertise(ad, event.Family(c.Type))
	}
}

// Unroute ends a claim.
func (s *Source) Unroute(c *admission.Claim) {
	if c.Kind == pla.KindSubscription {
		s.node.queueChange(change{claim: c, ends: true})
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	ad := s.ads[c]
	if ad == nil {
		return
	}
	for family := range ad.families {
		s.node.queueChange(change{claim: c, ends: true, ticket: ticket{family: family}, signed: ad.signed})
	}
	delete(s.ads, c)
	if c.Type == event.AnyType {
		s.everyType.Add(-1)
	}
}

// advertise needs s.mu.
func (s *Source) advertise(ad *sourceAd, family string) {
	c := ad.change
	c.family, c.scope = family, admission.EffectiveFilter(c.publisher, typeIn(family, c.claim.Type), c.scope)
	if !ad.families[family] && s.node.Linked() {
		s.node.queueWithTicket(c, s)
	} else {
		s.node.queueChange(c)
	}
	ad.families[family] = true
}

// Publish sends admitted events, parsed from frame, toward other relays' subscribers.
func (s *Source) Publish(b *admission.Burst, frame *outbox.Buffer) {
	n, family := s.node, event.Family(b.Type)
	if b.Mark.Released() {
		s.releases.Store(true)
		n.queueRelease(b, frame)
		return
	}
	if s.everyType.Load() > 0 {
		s.advertiseUse(family)
	}
	if n.Linked() && !n.waiting.hold(family, s, b, frame) {
		n.forwardOwn(b, frame)
	}
}

// advertiseUse extends the advertisements of every type to a family.
func (s *Source) advertiseUse(family string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c, ad := range s.ads {
		if c.Type == event.AnyType && !ad.families[family] && len(ad.families) < maxFamilies {
			s.advertise(ad, family)
		}
	}
}

// Congested reports whether so many of its packets are held that it should not be read.
func (s *Source) Congested() bool {
	if s.releases.Load() {
		return s.node.releases.size.Load() > releasesAhead
	}
	held := s.held.Load()
	return held > maxHeldEach || held > 0 && s.node.waiting.size.Load() > maxHeld
}

// queueChange takes no lock, since a packet can cause a change.
func (n *Node) queueChange(c change) {
	for queued := false; !queued; {
		c.previous = n.inbox.Load()
		queued = n.inbox.CompareAndSwap(c.previous, &c)
	}
	n.wake()
}

func (n *Node) takeInbox(now time.Time) {
	var changes []*change
	for c := n.inbox.Swap(nil); c != nil; c = c.previous {
		changes = append(changes, c)
	}
	for _, c := range slices.Backward(changes) {
		switch {
		case c.family != "":
			n.changeOwn(now, c)
		case c.ends:
			n.subscriptions.remove(c.claim)
		default:
			n.subscribe(c.claim)
		}
	}
}

func (n *Node) changeOwn(now time.Time, c *change) {
	f := n.obtainFamily(now, c.family, identity.ID{}, maxFamilies)
	if f == nil {
		n.setup.Log.Warn("the publishers here use too many families of types, and other relays do not hear of this one", "family", c.family, "limit", maxFamilies)
		n.cleared = append(n.cleared, c.ticket)
		return
	}
	if c.number > 0 {
		f.barrier.wait(now, nil, c.number)
	}
	if c.signed == nil {
		return
	}
	key := keyOf(c.signed)
	if old := f.own[key]; !c.ends {
		f.own[key] = n.newAdvert(f, c.signed, c.publisher, c.scope, old)
		f.own[key].claim = c.claim
	} else if old != nil && old.claim == c.claim { // and not that of a newer connection
		old.removeAt = now.Add(adLinger)
		if len(f.own) > manyAds {
			old.removeAt = now.Add(briefLinger)
		}
	}
}

// holdAll keeps back all of a family's packets from this relay's publishers, until
// subscriptions have come over its new tree.
func (n *Node) holdAll(f *family) {
	if len(f.own) > 0 {
		n.queueWithTicket(change{ticket: ticket{family: f.name}}, nil)
	}
}
