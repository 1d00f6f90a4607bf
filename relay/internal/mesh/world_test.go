package mesh_test

import (
	"container/heap"
	"crypto/ed25519"
	"encoding/binary"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/floodwatch/ladder"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/gossip"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/monitor"
	"github.com/weir-relay/weir/relay/internal/outbox"
	"github.com/weir-relay/weir/relay/internal/topology"
	"github.com/weir-relay/weir/relay/internal/typeregistry"
)

// A world runs the nodes of many relays, with real packets and signatures, on a virtual clock.
type world struct {
	*rand.Rand
	t      testing.TB
	now    time.Time
	agenda agenda
	order  int

	root    ed25519.PrivateKey
	chains  map[string]*identity.Credential // all that were issued
	barred  map[identity.ID]*wire.Refusal
	policy  *policies.Policy
	relays  []*relay
	cables  []*cable
	posted  []*posted
	traffic map[wire.Kind]int // bytes
}

type relay struct {
	*identity.Identity
	node      *mesh.Node             // nil while it is down
	guests    map[identity.ID]string // the other roots that it trusts, each for one family
	stepAt    time.Time
	readers   []*reader
	writers   []*writer
	forwarded int     // events
	dropping  float64 // the share of others' packets that it does not pass on
	onForward func()  // if set, runs while it forwards its next packet
}

// A cable joins two relays while it is not cut and both run.
type cable struct {
	a, b  *relay
	delay time.Duration
	cut   bool
	ends  []*end
}

// An end is the Port of one direction.
type end struct {
	world      *world
	cable      *cable
	relay      *relay
	link       *mesh.Link
	far        *end
	introduced map[[32]byte]bool
	full       bool // it has no room for what is offered
	offered    [][]byte
	marking    wire.Mark // it adds this to what it delivers
}

// unlinked makes n relays, and starts none.
func unlinked(t testing.TB, seed uint64, n int) *world {
	w := &world{
		Rand: rand.New(rand.NewPCG(seed, uint64(n))), t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		chains: map[string]*identity.Credential{}, barred: map[identity.ID]*wire.Refusal{}, policy: policies.Default(), traffic: map[wire.Kind]int{},
	}
	w.root = ed25519.NewKeyFromSeed(new(w.seed())[:])
	for i := range n {
		w.relays = append(w.relays, &relay{Identity: w.issue(fmt.Sprint("relay-", i), identity.RoleRelay)})
	}
	return w
}

// newWorld lays a ring of n relays with n/2 random chords, and starts none.
func newWorld(t *testing.T, seed uint64, n int) *world {
	w := unlinked(t, seed, n)
	for i := 0; len(w.cables) < n+n/2; i++ {
		a, b := w.relays[i%n], w.relays[(i+1)%n]
		if i >= n {
			a, b = pick(w, w.relays), pick(w, w.relays)
		}
		if a != b && !slices.ContainsFunc(w.cables, func(c *cable) bool { return c.other(a) == b }) {
			w.cables = append(w.cables, &cable{a: a, b: b, delay: w.upTo(20*time.Millisecond) + time.Millisecond})
		}
	}
	return w
}

func (w *world) rootTag() topology.RootTag {
	return topology.TagOf(identity.IDOf(w.root.Public().(ed25519.PublicKey)))
}

func (w *world) seed() (seed [32]byte) {
	binary.BigEndian.PutUint64(seed[:], w.Uint64())
	return seed
}

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.Int64N(int64(d))) }

func pick[T any](w *world, from []T) T { return from[w.IntN(len(from))] }

func (w *world) issue(name string, roles ...identity.Role) *identity.Identity {
	key, all := ed25519.NewKeyFromSeed(new(w.seed())[:]), []identity.Grant{{Type: event.AnyType}}
	cred, err := identity.IssueFromRoot(w.root, key.Public().(ed25519.PublicKey), identity.Claims{
		Name: name, Roles: roles, Publish: all, Subscribe: all, IssuedAt: w.now, Expires: w.now.Add(24 * time.Hour),
	})
	testbed.Check(w.t, err)
	w.chains[cred.String()] = cred
	return &identity.Identity{Key: key, Credential: cred}
}

// Refuse stands in for every relay's lists.
func (w *world) Refuse(c *identity.Credential) *wire.Refusal { return w.barred[c.ID()] }

func (w *world) RefuseSigned(c *identity.Credential, _ time.Time) *wire.Refusal { return w.Refuse(c) }

func (w *world) Apply(time.Time, *wire.Notice, *identity.Credential) (bool, *wire.Refusal) {
	return true, nil
}

// noTypes is a type registry that stays empty.
type noTypes struct {
	mesh.Types
	gossip.Kind[string, *typeregistry.Entry]
}

func (none noTypes) Follow(neighbour identity.ID, wake chan<- struct{}) *gossip.Feed[string, *typeregistry.Entry] {
	return gossip.NewTable(none).Follow(neighbour, wake)
}

// start runs a relay with no memory.
func (w *world) start(r *relay) {
	policy := async.NewPointer(w.policy)
	gate := admission.NewGate(admission.Setup{Policy: policy, Ladder: ladder.New(policy), Reporter: monitor.New(slog.New(slog.DiscardHandler)), Lists: w})
	r.node = mesh.New(mesh.Setup{
		Gate: gate, Lists: w, Log: slog.New(slog.DiscardHandler), Seed: w.seed(),
		Notices: gossip.NewNotices(checker{w, r}), Types: noTypes{},
		Subscribers: r, Trusted: checker{w, r}.trusted,
	}, r.Key, r.Credential)
	r.stepAt = time.Time{}
	w.reconnect(r)
	w.rewire()
}

func (w *world) stop(r *relay) {
	r.node = nil
	w.rewire()
}

// rewire brings links up and down. What was on its way over one is lost.
func (w *world) rewire() {
	for _, c := range w.cables {
		switch whole := !c.cut && c.a.node != nil && c.b.node != nil; {
		case whole && c.ends == nil:
			for _, r := range []*relay{c.a, c.b} {
				e := &end{world: w, cable: c, relay: r, introduced: map[[32]byte]bool{}}
				e.link, c.ends = r.node.Attach(w.now, netip.IPv6Loopback(), c.other(r).Credential, e), append(c.ends, e)
				w.tend(r)
			}
			c.ends[0].far, c.ends[1].far = c.ends[1], c.ends[0]
		case !whole && c.ends != nil:
			for _, e := range c.ends {
				e.link.Detach()
				e.link = nil
				w.tend(e.relay)
			}
			c.ends = nil
		}
	}
}

func (c *cable) other(r *relay) *relay {
	switch r {
	case c.a:
		return c.b
	case c.b:
		return c.a
	default:
		return nil
	}
}

// tend steps a relay soon if its node has work.
func (w *world) tend(r *relay) {
	if r.node == nil {
		return
	}
	select {
	case <-r.node.Due():
		w.stepAt(r, w.now.Add(2*time.Millisecond))
	default:
	}
}

func (w *world) stepAt(r *relay, at time.Time) {
	if at.IsZero() || !r.stepAt.IsZero() && !at.Before(r.stepAt) {
		return
	}
	r.stepAt = at
	w.after(at.Sub(w.now), func() {
		if r.node != nil && r.stepAt.Equal(at) {
			r.stepAt = time.Time{}
			w.stepAt(r, r.node.Step(w.now))
			w.tend(r)
		}
	})
}

func (e *end) Congested() bool           { return false }
func (e *end) CanOffer(int) bool         { return !e.full }
func (e *end) Reintroduce(hash [32]byte) { delete(e.introduced, hash) }

func (e *end) Offer(frame []byte) bool {
	if !e.full {
		e.offered = append(e.offered, frame)
		e.Control(frame)
	}
	return !e.full
}

func (e *end) Control(frame []byte) {
	w, kind, body := e.world, wire.Kind(frame[0]), slices.Clone(frame[wire.HeaderSize:])
	w.traffic[kind] += len(frame)
	w.after(e.cable.delay, func() {
		if e.far.link == nil {
			return
		}
		if pause, reject := e.far.receive(kind, body); reject != nil || pause > 0 {
			w.t.Fatalf("an honest relay is paused for %v, or blamed: %v", pause, reject)
		}
		w.tend(e.far.relay)
	})
}

func (e *end) receive(kind wire.Kind, body []byte) (pause time.Duration, reject *wire.Refusal) {
	if kind != wire.KindDeliver && kind != wire.KindMarked {
		return e.link.Receive(e.world.now, kind, body)
	}
	frame := outbox.BufferOf(body)
	defer frame.Release()
	return 0, e.link.ReceiveEvents(e.world.now, kind, []*outbox.Buffer{frame})
}

func (e *end) Publish(b *admission.Burst, _ *outbox.Buffer) { e.relay.deliver(e.world, b) }
func (e *end) Receive(*mesh.Datagram)                       {}

func (e *end) Deliver(d *outbox.Delivery) bool {
	if during := e.relay.onForward; during != nil {
		e.relay.onForward = nil
		during()
	}
	e.relay.forwarded += d.Events
	if e.relay.dropping > 0 && e.world.Float64() < e.relay.dropping {
		return true
	}
	if !e.introduced[d.Publisher.Hash()] {
		e.introduced[d.Publisher.Hash()] = true
		e.Control(wire.AppendFrame(nil, wire.KindCredential, []byte(d.Publisher.String())))
	}
	e.Control(wire.AppendDelivery(nil, d.Mark|e.marking, d.Subject, d.Packet))
	return true
}

// reachable returns the running relays that have a path from one, which avoids another.
func (w *world) reachable(from, avoid *relay) map[*relay]bool {
	seen := map[*relay]bool{from: true}
	for queue := []*relay{from}; len(queue) > 0; queue = queue[1:] {
		for _, c := range w.cables {
			if r := c.other(queue[0]); r != nil && r != avoid && c.ends != nil && !seen[r] {
				seen[r], queue = true, append(queue, r)
			}
		}
	}
	return seen
}

func (w *world) after(d time.Duration, f func()) {
	w.order++
	heap.Push(&w.agenda, happening{w.now.Add(d), w.order, f})
}

// run lets time pass.
func (w *world) run(d time.Duration) {
	end := w.now.Add(d)
	for len(w.agenda) > 0 && !w.agenda[0].at.After(end) {
		next := heap.Pop(&w.agenda).(happening)
		w.now = next.at
		next.do()
	}
	w.now = end
}

type happening struct {
	at    time.Time
	order int
	do    func()
}

type agenda []happening

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(h any)   { *a = append(*a, h.(happening)) }

func (a agenda) Less(i, j int) bool {
	return a[i].at.Before(a[j].at) || a[i].at.Equal(a[j].at) && a[i].order < a[j].order
}

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
