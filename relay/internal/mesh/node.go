package mesh

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/lru"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/gossip"
	"github.com/weir-relay/weir/relay/internal/topology"
	"github.com/weir-relay/weir/secretfilters"
)

const (
	// tickEvery is how often a neighbour is told of changed subscriptions. Their timing
	// then shows nothing finer.
	tickEvery     = 200 * time.Millisecond
	maintainEvery = time.Second
	// retryAfter is how soon work that had to wait is tried again.
	retryAfter = 10 * time.Millisecond
)

// Setup is what a Node works with.
type Setup struct {
	Gate        *admission.Gate
	Lists       admission.Lists
	Notices     *gossip.Notices
	Types       Types
	Subscribers Subscribers
	Log         *slog.Logger
	// Trusted returns the types for which each root is now trusted. It may not block.
	Trusted func() map[identity.ID][]string
	// Seed must be secret, and decides every random choice.
	Seed [32]byte
}

// Subscribers are the relay's own, in all its processes.
type Subscribers interface {
	// Gap tells those of a type that they may have missed events.
	Gap(eventType string, cause *wire.Refusal)
	// ShareDigest gives the other processes an ingress's digest of its traffic in a family.
	ShareDigest(ingress identity.ID, family string, digest []byte)
}

// A Node is one relay's part in the mesh. It is safe for concurrent use.
type Node struct {
	setup   Setup
	self    atomic.Pointer[identity.Identity]
	trust   atomic.Uint64 // counts changes to the trusted roots
	due     chan struct{}
	cleared []ticket // whose packets Step sends once it has let go of the lock

	// The path of an event uses only these.
	inbox      atomic.Pointer[change] // clients' changes until the next step, the latest first
	waiting    waitingPackets
	arrivals   arrivals
	releases   releaseQueue
	losses     gapQueue // those that came by no link
	links      atomic.Pointer[[]*Link]
	familiesMu sync.RWMutex // is also held to change families

	mu                        sync.Mutex
	families                  map[treeKey]*family
	familiesBy                map[identity.ID]int // how many of them each creator has, also over former links
	states                    linkStates
	reached                   map[identity.ID][]string // trusted relays, with the types of the link toward each
	cutOff                    lru.Cache[identity.ID, struct{}]
	own                       ownState
	trusted                   trustedRoots
	deferred                  []*change // those under a root that other relays may have yet to trust
	subscriptions             subscriptions
	auditor                   auditor
	releasers                 map[identity.ID]*releaser
	penalties                 map[identity.ID]penalty
	serial                    uint64 // of the latest advertisement
	started                   time.Time
	nextTick, nextMaintenance time.Time
}

// New returns the node of the relay with the given key and credential.
func New(setup Setup, key ed25519.PrivateKey, cred *identity.Credential) *Node {
	n := &Node{
		setup: setup, due: make(chan struct{}, 1),
		families: map[treeKey]*family{}, familiesBy: map[identity.ID]int{}, penalties: map[identity.ID]penalty{},
		releases: releaseQueue{streams: map[treeKey]*releaseStream{}}, releasers: map[identity.ID]*releaser{},
		states:        linkStates{byRelay: map[identity.ID]*gossip.Notice{}, lastVia: map[identity.ID]identity.ID{}, graph: topology.NewGraph(nil)},
		subscriptions: subscriptions{byType: map[string]map[*admission.Claim]bool{}, levels: map[secretfilters.Level]*veiled{}},
	}
	n.cutOff = lru.New[identity.ID, struct{}](maxCutOff, nil)
	n.self.Store(&identity.Identity{Key: key, Credential: cred})
	n.links.Store(new([]*Link))
	n.trusted = trustedRoots{list: topology.TrustsOf(setup.Trusted()), added: map[topology.RootTag]time.Time{}}
	return n
}

// Renew replaces the relay's credential. If its key or grants are others, every link must end.
func (n *Node) Renew(key ed25519.PrivateKey, cred *identity.Credential) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.self.Swap(&identity.Identity{Key: key, Credential: cred}).Credential.Hash() != cred.Hash() {
		n.own.outdated = true
		n.wake()
	}
}

// Reload applies a new policy or new trusted roots, and has the neighbours send again
// what the old ones may have refused.
func (n *Node) Reload(now time.Time) {
	n.trust.Add(1)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.readTrust(now)
	for _, l := range n.allLinks() {
		l.level, l.resendDue = l.ApplyPolicy(now), true
	}
	n.subscriptions.outdated, n.nextMaintenance = true, time.Time{}
	n.outdateSentFilters(event.AnyType)
	n.wake()
}

// Due gets a value when [Node.Step] has new work.
func (n *Node) Due() <-chan struct{} { return n.due }

func (n *Node) wake() { async.Wake(n.due) }

func (n *Node) allLinks() []*Link { return *n.links.Load() }

// Linked reports whether the node has any link.
func (n *Node) Linked() bool { return len(n.allLinks()) > 0 }

// ID returns the relay's.
func (n *Node) ID() identity.ID { return n.self.Load().Credential.ID() }

// Step sends what has become due. It returns when to call it next if nothing happens
// before, or zero if nothing then needs doing. One goroutine at a time may call it.
func (n *Node) Step(now time.Time) (next time.Time) {
	next = n.step(now)
	for _, t := range n.cleared {
		n.release(t)
	}
	n.cleared = nil
	return next
}

func (n *Node) step(now time.Time) (next time.Time) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.started = cmp.Or(n.started, now)
	n.takeInbox(now)
	tick := !now.Before(n.nextTick)
	if tick {
		n.nextTick = now.Add(tickEvery)
		n.tickVeils(now)
		n.raiseAlarms(now)
	}
	if !now.Before(n.nextMaintenance) {
		n.nextMaintenance = now.Add(maintainEvery)
		n.maintain(now)
	}
	n.announceLinkState(now)
	reach := n.states.reach
	n.updateGraph(now, tick)
	if n.states.reach != reach {
		n.reviewReach()
	}
	settled := !n.own.outdated && !n.states.changed
	// The order matters: whoever reads a sync has the link state and advertisements
	// that came before it, and whoever reads its answer has the subscriptions.
	n.flush()
	postponed := false
	for _, f := range n.sortedFamilies() {
		postponed = f.sendAds(now) || postponed
		if tick {
			n.sendFilters(now, f)
			f.sendPublished(now)
		}
		if settled {
			n.synchronise(now, f, tick)
		}
	}
	n.reportLosses(now)
	releasing := n.sendReleases(now)
	stalled := n.flush()
	for _, l := range n.allLinks() {
		l.sendTypes(now)
	}
	switch {
	case stalled || postponed || releasing || !settled:
		return now.Add(retryAfter)
	case n.Linked() || !n.losses.empty():
		return n.nextTick
	default:
		return time.Time{}
	}
}

func (n *Node) sortedFamilies() []*family {
	return slices.SortedFunc(maps.Values(n.families), func(a, b *family) int {
		return cmp.Or(strings.Compare(a.name, b.name), bytes.Compare(a.root[:], b.root[:]))
	})
}

// flush reports whether a link still has something to send.
func (n *Node) flush() (stalled bool) {
	for _, l := range n.allLinks() {
		stalled = !l.flush() || stalled
	}
	return stalled
}

func (n *Node) maintain(now time.Time) {
	n.setup.Notices.Maintain(now)
	n.reviewReleases(now)
	for _, l := range n.allLinks() {
		if shed := l.report(); shed {
			l.shed = now
		}
		l.reviewRefused()
		l.requestResend(now)
		l.filters.costly.Clear()
	}
	for id, p := range n.penalties {
		if !now.Before(p.until) {
			delete(n.penalties, id)
			n.own.outdated = true
		}
	}
	for _, f := range n.sortedFamilies() {
		f.reviewActivity()
		n.reviewAds(now, f)
		n.sendAudit(now, f)
		f.forgetAudits(now)
		n.removeIfIdle(now, f)
	}
}
