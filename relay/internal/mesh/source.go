package mesh

import (
	"maps"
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
	"github.com/weir-relay/weir/relay/internal/topology"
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
	held      atomic.Int64                     // bytes
	everyType atomic.Int32                     // advertisements of every type
	root      atomic.Pointer[topology.RootTag] // if set, every advertisement is on the trees of this root
	releases  atomic.Bool                      // it has released events

	mu  sync.Mutex
	ads map[*admission.Claim]*sourceAd
}

// A sourceAd is an advertisement as it was last routed, since a renewal changes its claim.
type sourceAd struct {
	change
	trees map[treeKey]bool // it gains them as it is used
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
		ad = &sourceAd{trees: map[treeKey]bool{}}
		s.ads[c] = ad
	}
	ad.change = change{claim: c, signed: c.Signed, publisher: c.Publisher, scope: c.Filter}
	root := topology.TagOf(c.Publisher.Root())
	if !s.isUnder(root) {
		s.root.Store(nil)
	}
	switch {
	case renews:
		for _, tree := range slices.Collect(maps.Keys(ad.trees)) {
			if tree.root != root {
				s.end(ad, tree)
			}
			s.advertise(ad, treeKey{tree.family, root})
		}
	case c.Type == event.AnyType:
		s.everyType.Add(1)
	default:
		s.advertise(ad, treeKey{event.Family(c.Type), root})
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
	for tree := range ad.trees {
		s.end(ad, tree)
	}
	delete(s.ads, c)
	if c.Type == event.AnyType {
		s.everyType.Add(-1)
	}
}

func (s *Source) isUnder(root topology.RootTag) bool {
	last := s.root.Load()
	return last != nil && *last == root
}

// end needs s.mu.
func (s *Source) end(ad *sourceAd, tree treeKey) {
	s.node.queueChange(change{claim: ad.claim, ends: true, ticket: ticket{treeKey: tree}, signed: ad.signed})
	delete(ad.trees, tree)
}

// advertise needs s.mu.
func (s *Source) advertise(ad *sourceAd, tree treeKey) {
	c := ad.change
	c.treeKey, c.scope = tree, admission.EffectiveFilter(c.publisher, typeIn(tree.family, c.claim.Type), c.scope)
	if !ad.trees[tree] && s.node.Linked() {
		s.node.queueWithTicket(c, s)
	} else {
		s.node.queueChange(c)
	}
	ad.trees[tree] = true
}

// Publish sends admitted events, parsed from frame, toward other relays' subscribers.
func (s *Source) Publish(b *admission.Burst, frame *outbox.Buffer) {
	n, tree := s.node, treeKeyOf(b)
	if b.Mark.Released() {
		s.releases.Store(true)
		n.queueRelease(b, frame)
		return
	}
	if s.everyType.Load() > 0 || !s.isUnder(tree.root) {
		s.advertiseUse(tree)
	}
	if n.Linked() && !n.waiting.hold(tree, s, b, frame) {
		n.forwardOwn(b, frame)
	}
}

// advertiseUse extends the advertisements of every type to a tree's family, and all to its root. A client
// whose root is replaced signs its events under the new one at once, and its advertisements only when they are due.
func (s *Source) advertiseUse(used treeKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c, ad := range s.ads {
		tree := treeKey{typeIn(used.family, event.Family(c.Type)), used.root}
		if !ad.trees[tree] && len(ad.trees) < maxFamilies {
			s.advertise(ad, tree)
		}
	}
	if !s.isUnder(used.root) {
		s.root.Store(new(used.root))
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
	slices.Reverse(changes)
	changes, n.deferred = append(n.deferred, changes...), nil
	for _, c := range changes {
		switch {
		case c.family != "" && n.Linked() && n.trusts(now, c.treeKey) && n.trusted.addedWithin(now, c.root, convergence):
			// Other relays are learning of the root too, and its tree would leave them out.
			n.deferred = append(n.deferred, c)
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
	f := n.obtainFamily(now, c.treeKey, identity.ID{}, maxFamilies)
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
		n.queueWithTicket(change{ticket: ticket{treeKey: f.key()}}, nil)
	}
}
