// Package link keeps a relay's connections to other relays: it dials them, does their
// I/O, and drives the mesh node that decides what they carry.
package link

import (
	"bytes"
	"context"
	"crypto/rand"
	"log/slog"
	"maps"
	"net"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/chore"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/cluster"
	"github.com/weir-relay/weir/relay/internal/conn"
	"github.com/weir-relay/weir/relay/internal/journal"
	"github.com/weir-relay/weir/relay/internal/mesh"
)

const (
	// crossing is how close in time two relays' calls to each other count as a race.
	crossing = 3 * time.Second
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

// Setup is what a Keeper works with.
type Setup struct {
	Node      *mesh.Node
	Authority *authority.Authority
	Policy    *atomic.Pointer[policies.Policy]
	Lists     *lists.Manager
	Reporter  admission.Reporter
	Cluster   *cluster.Process
	Journal   *journal.Journal
	Broker    *broker.Broker
	Log       *slog.Logger

	Peers []string // addresses to dial
	Dial  func(ctx context.Context, network, address string) (net.Conn, error)
}

// A Keeper owns a relay's links. It is safe for concurrent use.
type Keeper struct {
	setup   Setup
	offer   wire.LinkOffer
	seats   []*seat
	past    *lru.Cache[identity.ID, *history]
	changed chan struct{}
	running sync.WaitGroup // the connections

	mu      sync.Mutex
	conns   map[identity.ID]*link
	closing bool
}

// history is what is remembered of a neighbour. It belongs to the keeper's lock.
type history struct {
	pace *rate.Limiter
	last *admin.Peer
}

// New returns a Keeper with no links.
func New(setup Setup) *Keeper {
	k := &Keeper{setup: setup, conns: map[identity.ID]*link{}, changed: make(chan struct{}, 1)}
	k.past, _ = lru.New[identity.ID, *history](remembered) // fails only on a size below 1
	k.offer = wire.LinkOffer{Version: wire.LinkVersion, Run: rand.Text()}
	if info, ok := debug.ReadBuildInfo(); ok {
		k.offer.Software = info.Main.Version
	}
	for _, address := range slices.Compact(slices.Sorted(slices.Values(setup.Peers))) {
		k.seats = append(k.seats, &seat{address: address})
	}
	return k
}

// Run keeps the links until ctx ends. It then sends what is held and queued, within a few
// seconds, and returns once they are closed.
func (k *Keeper) Run(ctx context.Context) {
	var work sync.WaitGroup
	defer work.Wait()
	stepping, stop := context.WithCancel(context.Background())
	defer stop()
	work.Go(func() { k.step(stepping) })
	for _, s := range k.seats {
		work.Go(func() { k.keepDialling(ctx, s) })
	}
	k.followTrust(ctx)

	for end := time.Now().Add(conn.DrainTimeout); k.setup.Node.HasWaiting() && time.Now().Before(end); {
		time.Sleep(10 * time.Millisecond)
	}
	k.mu.Lock()
	k.closing = true
	k.mu.Unlock()
	k.Drop(conn.ErrShutdown)
	k.running.Wait()
}

// Drop ends every link.
func (k *Keeper) Drop(why *wire.Refusal) {
	for _, c := range k.all() {
		c.End(why)
	}
}

func (k *Keeper) step(ctx context.Context) {
	node := k.setup.Node
	for {
		began := time.Now()
		var due <-chan time.Time
		if next := node.Step(began); !next.IsZero() {
			due = time.After(time.Until(next))
		}
		// Changes that come in a rush then share a step, and leave the processor to events.
		if !chore.Sleep(ctx, max(time.Millisecond, time.Since(began))) {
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
func (k *Keeper) Recheck() {
	chore.Nudge(k.changed)
}

func (k *Keeper) followTrust(ctx context.Context) {
	trustChanged, listsChanged := k.setup.Authority.Watch(), k.setup.Lists.Watch()
	trust, policy := k.setup.Authority.Trust(), k.setup.Policy.Load()
	for {
		select {
		case <-ctx.Done():
			return
		case <-k.changed:
		case <-trustChanged:
		case <-listsChanged:
		}
		before, policyBefore := trust, policy
		trust, policy = k.setup.Authority.Trust(), k.setup.Policy.Load()
		k.setup.Node.Renew(trust.Key(), trust.Self)
		if policy != policyBefore || !slices.Equal(trust.Statements, before.Statements) {
			k.setup.Node.Reload(time.Now())
		}
		for _, c := range k.all() {
			c.poke()
		}
	}
}

// Busy reports whether the relay has links, or is looking for some.
func (k *Keeper) Busy() bool { return len(k.seats)+k.Len() > 0 }

// Len returns the number of links.
func (k *Keeper) Len() int { return len(k.all()) }

func (k *Keeper) all() []*link {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Collect(maps.Values(k.conns))
}

func (k *Keeper) find(id identity.ID) *link {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.conns[id]
}

// join starts a connection that has passed its handshake, in place of any to the same relay.
func (k *Keeper) join(c *link) *wire.Refusal {
	if r := k.setup.Cluster.Lead(); r != nil {
		return r
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	past, known := k.past.Get(c.id)
	if !known {
		past = &history{pace: rate.NewLimiter(linkRate, linkBurst)}
		k.past.Add(c.id, past)
	}
	old, most := k.conns[c.id], k.setup.Policy.Load().Mesh.Links
	switch {
	case k.closing:
		return conn.ErrShutdown
	case old != nil && old.prevails(c):
		return errTwice
	case old == nil && len(k.conns) >= most && !c.dialled:
		return wire.Defer(wire.Unavailable, time.Second, "the relay has its limit of %d links; raise mesh.links", most)
	case !past.pace.Allow():
		return errFlapping
	}
	k.conns[c.id] = c
	k.running.Go(func() {
		if old != nil {
			old.End(errReplaced)
			<-old.detached
		}
		c.run()
	})
	return nil
}

// prevails settles a race of two relays that dial each other, the same way at both: the call
// of the lower id stays. Any later call means that its maker has lost the link.
func (c *link) prevails(newer *link) bool {
	raced := c.dialled != newer.dialled && c.offer.Run == newer.offer.Run && time.Since(c.began) < crossing && c.Cause() == nil
	self := c.self.ID()
	return raced && c.dialled == (bytes.Compare(self[:], c.id[:]) < 0)
}

func (k *Keeper) leave(c *link, last *admin.Peer) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.conns[c.id] == c {
		delete(k.conns, c.id)
	}
	if past, known := k.past.Peek(c.id); known {
		past.last = last
	}
}
