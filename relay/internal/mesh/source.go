package mesh

import (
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

// A Source is one client's connection, as the mesh sees it. Its methods never wait for the
// node's tables, whose size depends on other clients. Only Congested may run beside the others.
type Source struct {
	node *Node
	held atomic.Int64 // bytes
	// advertised has the families of each advertisement. One of every type gains them as it is used.
	advertised map[*admission.Claim]map[string]bool
	everyType  int
}

// An inbox holds clients' changes until the next step.
type inbox struct {
	mu      sync.Mutex
	changes []change
}

type change struct {
	claim *admission.Claim
	ends  bool

	// An advertisement's:
	family    string
	signed    *wire.Notice
	publisher *identity.Credential
	scope     *filter.Filter
	ticket    uint64
}

// NewSource returns a Source with no claims.
func (n *Node) NewSource() *Source { return &Source{node: n} }

// Open makes a Node a [broker.Sink] for clients. What comes over a link, the node forwards itself.
func (n *Node) Open(source broker.Source) broker.Feed {
	if source.Origin != broker.FromClient {
		return nil
	}
	return n.NewSource()
}

// Route starts a subscription, or starts or renews an advertisement.
func (s *Source) Route(c *admission.Claim) {
	switch families := s.advertised[c]; {
	case c.Kind == pla.KindSubscription:
		s.node.queueChange(change{claim: c})
	case families != nil:
		for family := range families {
			s.advertise(c, family)
		}
	default:
		if s.advertised == nil {
			s.advertised = map[*admission.Claim]map[string]bool{}
		}
		if s.advertised[c] = map[string]bool{}; c.Type == event.AnyType {
			s.everyType++
		} else {
			s.advertise(c, familyOf(c.Type))
		}
	}
}

// Unroute ends a claim.
func (s *Source) Unroute(c *admission.Claim) {
	if c.Kind == pla.KindSubscription {
		s.node.queueChange(change{claim: c, ends: true})
		return
	}
	for family := range s.advertised[c] {
		s.node.queueChange(change{claim: c, ends: true, family: family, signed: c.Signed})
	}
	if delete(s.advertised, c); c.Type == event.AnyType {
		s.everyType--
	}
}

func (s *Source) advertise(c *admission.Claim, family string) {
	n := s.node
	ad := change{claim: c, family: family, signed: c.Signed, publisher: c.Publisher, scope: admission.EffectiveFilter(c.Publisher, typeIn(family, c.Type), c.Filter)}
	// Tickets must reach the barrier in their order.
	n.inbox.mu.Lock()
	defer n.inbox.mu.Unlock()
	if !s.advertised[c][family] && len(n.allLinks()) > 0 {
		ad.ticket = n.dock.issue(family, s)
	}
	s.advertised[c][family] = true
	n.inbox.changes = append(n.inbox.changes, ad)
	n.wake()
}

// Publish sends admitted events, parsed from frame, toward other relays' subscribers.
func (s *Source) Publish(b *admission.Burst, frame *outbox.Buffer) {
	n, family := s.node, familyOf(b.Type)
	if s.everyType > 0 {
		for c, families := range s.advertised {
			if c.Type == event.AnyType && !families[family] && len(families) < maxFamilies {
				s.advertise(c, family)
			}
		}
	}
	if len(n.allLinks()) > 0 && !n.dock.hold(family, s, b) {
		n.forwardOwn(b, frame)
	}
}

// Congested reports whether so many of its packets are held that it should not be read.
func (s *Source) Congested() bool {
	held := s.held.Load()
	return held > maxHeldEach || held > 0 && s.node.dock.size.Load() > maxHeld
}

func (n *Node) queueChange(c change) {
	n.inbox.mu.Lock()
	defer n.inbox.mu.Unlock()
	n.inbox.changes = append(n.inbox.changes, c)
	n.wake()
}

func (n *Node) takeInbox(now time.Time) {
	n.inbox.mu.Lock()
	changes := n.inbox.changes
	n.inbox.changes = nil
	n.inbox.mu.Unlock()
	for _, c := range changes {
		switch {
		case c.family != "":
			n.changeOwn(now, &c)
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
		n.release(c.family, c.ticket)
		return
	}
	if c.ticket > 0 {
		f.barrier.wait(now, nil, c.ticket)
	}
	if c.signed == nil {
		return
	}
	key := keyOf(c.signed)
	if old := f.own[key]; !c.ends {
		f.own[key] = n.newAdvert(f, c.signed, c.publisher, c.scope, old)
		f.own[key].claim = c.claim
	} else if old != nil && old.claim == c.claim { // and not that of a newer connection
		if old.removeAt = now.Add(adLinger); len(f.own) > manyAds {
			old.removeAt = now.Add(briefLinger)
		}
	}
}

// holdAll keeps back all of a family's packets from this relay's publishers, until
// subscriptions have come over its new tree.
func (n *Node) holdAll(f *family) {
	if len(f.own) == 0 {
		return
	}
	n.inbox.mu.Lock()
	defer n.inbox.mu.Unlock()
	n.inbox.changes = append(n.inbox.changes, change{family: f.name, ticket: n.dock.issue(f.name, nil)})
	n.wake()
}
