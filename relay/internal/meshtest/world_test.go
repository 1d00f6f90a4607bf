package meshtest

import (
	"context"
	"net"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay"
)

// A world is one organisation's relays, which know each other by name.
type world struct {
	*tb.Organisation
	t        *testing.T
	operator *identity.Identity
	honest   []*identity.Identity
	running  sync.WaitGroup

	mu     sync.Mutex
	nodes  map[string]*node
	cables map[[2]string]*cable
}

type node struct {
	*tb.Bed
	w       *world
	name    string
	policy  string
	stopped bool
}

// simulate runs a test beside the others, on a virtual clock.
func simulate(t *testing.T, test func(*testing.T, *world)) {
	t.Parallel()
	simulateAlone(t, test)
}

// simulateAlone is for relays with stores, since all NATS servers of a process share one goroutine.
func simulateAlone(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) { test(t, newWorld(t)) })
}

func newWorld(t *testing.T) *world {
	w := &world{Organisation: tb.NewOrganisation(t), t: t, nodes: map[string]*node{}, cables: map[[2]string]*cable{}}
	w.operator = w.Issue("operator", tb.Role(identity.RoleAdmin))
	t.Cleanup(func() {
		for _, c := range w.cables {
			c.cut()
		}
		w.running.Wait()
	})
	return w
}

// settle gives links, trees and subscriptions time to come about.
func settle() { time.Sleep(3 * time.Second) }

// party issues an identity that must never be punished.
func (w *world) party(name string, options ...tb.Option) *identity.Identity {
	id := w.Issue(name, options...)
	w.honest = append(w.honest, id)
	return id
}

func (w *world) relayID(name string, grants ...string) *identity.Identity {
	options := []tb.Option{tb.Role(identity.RoleRelay)}
	if len(grants) == 0 {
		grants = []string{"*"}
	}
	for _, g := range grants {
		options = append(options, tb.Publish(g), tb.Subscribe(g))
	}
	return w.Issue(name, options...)
}

// relay starts an honest relay that is granted every type, and dials peers.
func (w *world) relay(name, policy string, peers ...string) *node {
	return w.start(w.relayID(name), policy, peers...)
}

func (w *world) start(id *identity.Identity, policy string, peers ...string) *node {
	return w.add(id.Credential.Name(), policy, peers, func(open opener) *tb.Bed { return w.Start(id, tb.Memory(), policy, open) })
}

type opener = func(relay.Config) (*relay.Relay, error)

func (w *world) add(name, policy string, peers []string, run func(opener) *tb.Bed) *node {
	n := &node{w: w, name: name, policy: policy}
	n.Bed = run(func(cfg relay.Config) (*relay.Relay, error) {
		cfg.Peers, cfg.Dial = peers, n.call
		return relay.New(cfg)
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	w.nodes[name], w.honest = n, append(w.honest, n.Identity)
	return n
}

// row starts relays named a, b, c and so on, of which each dials the one before.
func (w *world) row(policies ...string) (row []*node) {
	var peers []string
	for i, policy := range policies {
		row = append(row, w.relay(string(rune('a'+i)), policy, peers...))
		peers = []string{row[i].name}
	}
	settle()
	return row
}

func (n *node) call(ctx context.Context, _, name string) (net.Conn, error) {
	time.Sleep(latency) // so that two calls can cross
	n.w.mu.Lock()
	callee := n.w.nodes[name]
	n.w.mu.Unlock()
	if callee == nil {
		return nil, syscall.ECONNREFUSED
	}
	return n.cableTo(callee).connect(ctx, &n.w.running, n, callee)
}

func (n *node) cableTo(other *node) *cable {
	n.w.mu.Lock()
	defer n.w.mu.Unlock()
	key := [2]string{min(n.name, other.name), max(n.name, other.name)}
	if n.w.cables[key] == nil {
		n.w.cables[key] = new(cable)
	}
	return n.w.cables[key]
}

func (n *node) id() identity.ID { return n.Identity.Credential.ID() }

func (n *node) stop() {
	n.Stop()
	n.stopped = true
}

func (n *node) restart() {
	n.Stop()
	n.Run(n.policy)
	n.stopped = false
}

func ask[Request, Item any](n *node, method admin.Method[Request, Item], request Request) []Item {
	n.w.t.Helper()
	items, err := tb.CallAs(n.Bed, n.w.operator, method, request)
	tb.Check(n.w.t, err)
	return items
}

func targetOf(id *identity.Identity) admin.Target {
	return admin.Target{Target: id.Credential.ID().String()}
}

func (n *node) why(id *identity.Identity) admin.Explanation {
	return ask(n, admin.Why, targetOf(id))[0]
}

func (n *node) revoke(id *identity.Identity) {
	n.w.t.Helper()
	conn, err := adminclient.Dial(n.Reach(""), "relay.test:7460", nil, n.w.operator)
	tb.Check(n.w.t, err)
	defer conn.Close()
	_, err = adminclient.RevokeEverywhere(n.Reach(""), conn, targetOf(id))
	tb.Check(n.w.t, err)
}

// peer returns what `weir peers` shows under a name, or else at that address.
func (n *node) peer(name string) admin.Peer {
	n.w.t.Helper()
	peers := ask(n, admin.Peers, admin.None{})
	i := slices.IndexFunc(peers, func(p admin.Peer) bool { return p.Name == name || p.Address == name })
	if i < 0 {
		n.w.t.Fatalf("%s has no peer %s among %+v", n.name, name, peers)
	}
	return peers[i]
}

func (n *node) wantPeer(name, state, why string) {
	n.w.t.Helper()
	if p := n.peer(name); p.State != state || !strings.Contains(p.Why, why) {
		n.w.t.Fatalf("%s has %s as %s (%s), want %s (%s)", n.name, name, p.State, p.Why, state, why)
	}
}

// routes returns the lines of `weir routes` for one neighbour, as "TYPE: FILTER".
func (n *node) routes(from string) (lines []string) {
	for _, r := range ask(n, admin.Routes, admin.None{}) {
		if r.Name == from {
			lines = append(lines, r.Type+": "+r.Filter)
		}
	}
	return lines
}

func wantTally(t *testing.T, tallies []wire.Tally, reason wire.Reason, text string) wire.Tally {
	t.Helper()
	i := slices.IndexFunc(tallies, func(t wire.Tally) bool { return t.Reason == reason && strings.Contains(t.Message, text) })
	if i < 0 {
		t.Fatalf("no refusal as %s (%s) among %+v", reason, text, tallies)
	}
	return tallies[i]
}

// wantNobodyPunished fails if a relay lists an honest party or has it on the ladder, or has
// refused one for any reason but those excused.
func (w *world) wantNobodyPunished(excused ...string) {
	w.t.Helper()
	for _, n := range w.nodes {
		if n.stopped {
			continue
		}
		ctx := n.Reach("")
		conn, err := adminclient.Dial(ctx, "relay.test:7460", nil, w.operator)
		tb.Check(w.t, err)
		for _, id := range w.honest {
			items, err := adminclient.Do(ctx, conn, admin.Why, targetOf(id))
			tb.Check(w.t, err)
			d := items[0]
			if d.Standing != "clean" || d.Verdict != nil || slices.ContainsFunc(d.Refusals, func(r admin.Refused) bool { return !slices.Contains(excused, r.Reason) }) {
				w.t.Errorf("at %s, %s is %s: %+v %+v %+v", n.name, id.Credential.Name(), d.Standing, d.Verdict, d.Findings, d.Refusals)
			}
		}
		conn.Close()
	}
}
