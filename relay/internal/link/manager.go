package link

import (
	"bytes"
	"context"
	"crypto/rand"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/lru"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/cluster"
	"github.com/weir-relay/weir/relay/internal/conn"
	"github.com/weir-relay/weir/relay/internal/durable"
	"github.com/weir-relay/weir/relay/internal/groups"
	"github.com/weir-relay/weir/relay/internal/issuance"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/overlay"
	"github.com/weir-relay/weir/relay/internal/replies"
	"github.com/weir-relay/weir/relay/internal/reports"
)

const (
	// raceWindow is how close in time two relays must dial each other to count as a race.
	raceWindow = 3 * time.Second
	// Each new link changes every tree, so one relay may link only this often.
	linkRate, linkBurst = 0.5, 10
	// remembered is how many former neighbours are kept in mind.
	remembered = 1024
)

var (
	errReplaced = wire.Defer(wire.Unavailable, 0, "a newer link between the two relays has taken this one's place")
	errTwice    = wire.Defer(wire.Unavailable, 0, "the two relays are already linked")
	errFlapping = wire.Defer(wire.Rate, 2*time.Second, "the link keeps ending and starting; check the network, and that no two relays share a home without --nats")
	errSelf     = wire.Refuse(wire.Invalid, "that is this relay itself, or another with its key; give each relay its own home (weir issue NAME --role relay)")
)

// Setup is what a Manager works with.
type Setup struct {
	Node      *mesh.Node
	Authority *authority.Authority
	Policy    *atomic.Pointer[policies.Policy]
	Lists     *lists.Manager
	Reporter  admission.Reporter
	Cluster   *cluster.Process
	Durable   *durable.Service
	Reports   *reports.Intake
	Replies   *replies.Service
	Groups    *groups.Service
	Issuance  *issuance.Service
	Broker    *broker.Broker
	Records   *records.DB
	Log       *slog.Logger

	Peers    []string // addresses to keep links to
	Join     []string // addresses at which to find a mesh
	Public   string   // this relay's, if its operator has given one
	LookupIP func(ctx context.Context, network, host string) ([]netip.Addr, error)
	Dial     func(ctx context.Context, network, address string) (net.Conn, error)
}

// A Manager owns a relay's links. It is safe for concurrent use.
type Manager struct {
	setup   Setup
	offer   wire.LinkOffer
	history lru.Shared[identity.ID, *neighbourHistory]
	changed chan struct{}
	running sync.WaitGroup // the connections

	peers        atomic.Pointer[[]*dialer]
	peersChanged chan struct{}
	joins        []*dialer
	contacts     *contacts
	answerers    *answerers
	// hosted says that a relay has joined through this one, and hostedOwn that one of our organisation has.
	hosted, hostedOwn atomic.Bool
	// These tell the chooser that the relay may have become a member, that it must judge the
	// members anew, and that those that were refused may no longer be.
	joined, rejudged, reloaded chan struct{}

	mu      sync.Mutex
	links   map[identity.ID]*link
	plan    overlay.Plan // the latest
	closing bool
}

// neighbourHistory is what is remembered of a neighbour. It belongs to the manager's lock.
type neighbourHistory struct {
	pace *rate.Limiter
	last *admin.Peer
}

// New returns a Manager with no links.
func New(setup Setup) *Manager {
	signal := func() chan struct{} { return make(chan struct{}, 1) }
	m := &Manager{
		setup: setup, links: map[identity.ID]*link{}, joins: dialersFor(setup.Join, overlay.Join, nil),
		changed: signal(), peersChanged: signal(), joined: signal(), rejudged: signal(), reloaded: signal(),
	}
	m.peers.Store(new(dialersFor(setup.Peers, overlay.Peer, nil)))
	m.contacts = loadContacts(setup.Records, m.joined)
	m.answerers = loadAnswerers(setup.Records)
	m.history = lru.NewShared[identity.ID, *neighbourHistory](remembered)
	m.offer = wire.LinkOffer{Version: wire.LinkVersion, Run: rand.Text()}
	if info, ok := debug.ReadBuildInfo(); ok {
		m.offer.Software = info.Main.Version
	}
	return m
}

// Run keeps the links until ctx ends. It then sends what is held and queued, within a few
// seconds, and returns once they are closed.
func (m *Manager) Run(ctx context.Context, listening net.Addr) {
	var work sync.WaitGroup
	defer work.Wait()
	stepping, stop := context.WithCancel(context.Background())
	defer stop()
	work.Go(func() { m.step(stepping) })
	work.Go(func() { m.keepPeers(ctx) })
	work.Go(func() { m.choose(ctx, listening) })
	work.Go(func() { m.contacts.keepSaved(ctx) })
	for _, d := range m.joins {
		work.Go(func() { m.keepJoined(ctx, d) })
	}
	m.followTrust(ctx)

	for end := time.Now().Add(conn.DrainTimeout); m.setup.Node.HasWaiting() && time.Now().Before(end); {
		time.Sleep(10 * time.Millisecond)
	}
	m.mu.Lock()
	m.closing = true
	m.mu.Unlock()
	m.Drop(conn.ErrShutdown)
	m.running.Wait()
}

// Drop ends every link.
func (m *Manager) Drop(why *wire.Refusal) {
	for _, l := range m.all() {
		l.End(why)
	}
}

func (m *Manager) step(ctx context.Context) {
	node := m.setup.Node
	for {
		began := time.Now()
		var due <-chan time.Time
		if next := node.Step(began); !next.IsZero() {
			due = time.After(time.Until(next))
		}
		// Changes that come in a rush then share a step, and leave the processor to events.
		if !async.Sleep(ctx, max(time.Millisecond, time.Since(began))) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-node.Due():
		case <-due:
		}
	}
}

// Recheck has every link judged again, since the policy has changed, or a blacklist may have.
func (m *Manager) Recheck() { async.Wake(m.changed) }

func (m *Manager) followTrust(ctx context.Context) {
	trustChanged, listsChanged := m.setup.Authority.Watch(), m.setup.Lists.Watch()
	trust, policy := m.setup.Authority.Trust(), m.setup.Policy.Load()
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.changed:
		case <-trustChanged:
		case <-listsChanged:
		}
		before, policyBefore := trust, policy
		trust, policy = m.setup.Authority.Trust(), m.setup.Policy.Load()
		m.setup.Node.Renew(trust.Key(), trust.Self)
		if policy != policyBefore || !slices.Equal(trust.Statements, before.Statements) {
			m.setup.Node.Reload(time.Now())
			async.Wake(m.reloaded)
		}
		async.Wake(m.rejudged)
		for _, l := range m.all() {
			l.recheck()
		}
	}
}

// Busy reports whether the relay has links, or is looking for some.
func (m *Manager) Busy() bool { return len(*m.peers.Load())+m.Len() > 0 || m.dials() }

// Len returns the number of links.
func (m *Manager) Len() int { return len(m.all()) }

func (m *Manager) all() []*link {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.links))
}

func (m *Manager) find(id identity.ID) *link {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.links[id]
}

// join starts a connection that has passed its handshake, in place of any to the same relay.
func (m *Manager) join(l *link) *wire.Refusal {
	if r := m.setup.Cluster.Lead(); r != nil {
		return r
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	old, most := m.links[l.id], m.setup.Policy.Load().Mesh.Links
	displaced, full := m.makeRoom(l)
	switch {
	case m.closing:
		return conn.ErrShutdown
	case old != nil && old.winsRace(l):
		return errTwice
	case full != nil:
		return full
	case old == nil && displaced == nil && len(m.links) >= most && !l.dialled:
		r := wire.Defer(wire.Unavailable, time.Second, "the relay has its limit of %d links; raise mesh.links", most)
		m.setup.Reporter.Report(admission.Report{Refusal: r, Addr: conn.AddrOf(l.Raw())})
		return r
	case !m.historyOf(l.id).pace.Allow():
		return errFlapping
	}
	m.links[l.id] = l
	m.noteJoin(l)
	if !l.dialled {
		m.hurryDialers()
	}
	if displaced != nil {
		displaced.End(errDisplaced)
	}
	m.running.Go(func() {
		if displaced != nil {
			<-displaced.detached
		}
		if old != nil {
			old.End(errReplaced)
			<-old.detached
		}
		m.setSpare(l, l.dialled && l.purpose.Temporary())
		l.run()
	})
	return nil
}

// winsRace settles a race of two relays that dial each other, the same way at both: the link
// that the lower id has dialled stays. A relay that dials any later has lost the link.
func (l *link) winsRace(newer *link) bool {
	raced := l.dialled != newer.dialled && l.offer.Run == newer.offer.Run && time.Since(l.began) < raceWindow && l.Cause() == nil
	self := l.self.ID()
	return raced && l.dialled == (bytes.Compare(self[:], l.id[:]) < 0)
}

func (m *Manager) leave(l *link, last *admin.Peer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.links[l.id] == l {
		delete(m.links, l.id)
		m.setup.Node.SetSpare(l.id, false)
	}
	if l.wasLetGo() {
		last = nil // nothing is amiss
	}
	if past, known := m.history.Peek(l.id); known {
		past.last = last
	}
}

// historyOf needs m.mu.
func (m *Manager) historyOf(id identity.ID) *neighbourHistory {
	past, known := m.history.Get(id)
	if !known {
		past = &neighbourHistory{pace: rate.NewLimiter(linkRate, linkBurst)}
		m.history.Add(id, past)
	}
	return past
}

// noteRefused remembers a link that has ended before it began, and reports whether the reason is new.
func (m *Manager) noteRefused(l *link) bool {
	last := l.describeEnded()
	m.mu.Lock()
	defer m.mu.Unlock()
	past := m.historyOf(l.id)
	news := past.last == nil || past.last.Why != last.Why
	past.last = last
	return news
}
