package meshtest

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay"
)

// A joiner is a relay whose dials are noted. An address leads to the relay that is named as its host.
type joiner struct {
	*node
	relay *relay.Relay

	mu       sync.Mutex
	dialled  []string
	resolves []string // what every name resolves to
}

func at(name string) string { return name + ":7460" }

// joiner starts a relay with the addresses in cfg. With no identity, it is the first of a new organisation.
func (w *world) joiner(name string, id *identity.Identity, policy string, addresses relay.Config) *joiner {
	j := &joiner{node: &node{w: w, name: name, policy: policy}}
	open := func(cfg relay.Config) (_ *relay.Relay, err error) {
		cfg.Public, cfg.Join, cfg.Peers, cfg.Dial, cfg.LookupIP = addresses.Public, addresses.Join, addresses.Peers, j.dial, j.lookUp
		j.relay, err = relay.New(cfg)
		return j.relay, err
	}
	w.mu.Lock() // a dial waits for this, and so for the bed
	defer w.mu.Unlock()
	if id == nil {
		j.Bed = tb.StartAtHome(w.t, tb.Memory(), policy, open)
	} else {
		j.Bed = w.Start(id, tb.Memory(), policy, open)
	}
	w.nodes[name] = j.node
	return j
}

func (j *joiner) dial(ctx context.Context, network, address string) (net.Conn, error) {
	j.mu.Lock()
	j.dialled = append(j.dialled, address)
	j.mu.Unlock()
	return j.call(ctx, network, strings.TrimSuffix(address, at("")))
}

func (j *joiner) lookUp(context.Context, string, string) (addrs []netip.Addr, _ error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, text := range j.resolves {
		addrs = append(addrs, netip.MustParseAddr(text))
	}
	return addrs, nil
}

func (j *joiner) resolveTo(addrs ...string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.resolves, j.dialled = addrs, nil
}

func (j *joiner) wantDialled(want ...string) {
	j.w.t.Helper()
	j.mu.Lock()
	defer j.mu.Unlock()
	if got := slices.Compact(slices.Sorted(slices.Values(j.dialled))); !slices.Equal(got, want) {
		j.w.t.Fatalf("%s has dialled %v, want %v", j.name, got, want)
	}
}

func TestRelaysJoinThroughOneWithLittleRoomAndOnlyAPeer(t *testing.T) {
	tb.Long(t)
	simulate(t, func(t *testing.T, w *world) {
		lone := w.joiner("lone", w.relayID("lone", "tide"), "", relay.Config{Public: at("lone")})
		first := w.joiner("first", w.relayID("first", "tide"), "mesh.links = 4", relay.Config{Public: at("first"), Peers: []string{at("lone")}})
		// They have no type in common with the first. Two cannot be dialled, and one of those does not know it.
		var joiners []*joiner
		for i, public := range []string{"", at("nowhere"), at("r2"), at("r3"), at("r4"), at("r5")} {
			name := fmt.Sprint("r", i)
			joiners = append(joiners, w.joiner(name, w.relayID(name, "quake"), "", relay.Config{Public: public, Join: []string{at("first")}}))
		}
		time.Sleep(90 * time.Second)
		first.wantDialled(at("lone"))
		lone.wantDialled()
		if peers := ask(lone.node, admin.Peers, admin.None{}); len(peers) != 1 || peers[0].Purpose != "their peer" {
			t.Errorf("a relay that has joined nothing has the links %+v", peers)
		}
		var readers []*reader
		for _, j := range joiners {
			readers = append(readers, j.subscribe("quake", ""))
		}
		joiners[0].publisher().post("quake", tb.Count(0, 1)...)
		settle()
		for i, r := range readers {
			if got, _ := r.take(); !slices.Equal(got, []int{0}) {
				t.Errorf("r%d got %v, and has the links %+v", i, got, ask(joiners[i].node, admin.Peers, admin.None{}))
			}
			r.Close()
		}
		for _, j := range joiners[2:5] {
			j.stop()
		}
		first.stop()
		time.Sleep(20 * time.Second)
		wantCarried(joiners[0].node, joiners[1].node)
	})
}

func TestAPartnersAddressIsDialledOnlyIfItIsPublic(t *testing.T) {
	tb.Long(t)
	simulateAlone(t, func(t *testing.T, w *world) {
		theirs := w.joiner("theirs", nil, "", relay.Config{Public: at("partner.example")})
		ours := w.joiner("ours", nil, "", relay.Config{Join: []string{at("theirs")}})
		other := w.joiner("203.0.113.9", ours.Issue("other", tb.Role(identity.RoleRelay), tb.Subscribe("quake")), "", relay.Config{Join: []string{at("nowhere")}})
		ours.trust(theirs.node)
		theirs.trust(ours.node)
		time.Sleep(5 * time.Second)

		ours.resolveTo("10.0.0.1", "127.0.0.1", "169.254.0.9", "100.64.0.1", "0.0.0.0", "::1", "fe80::1", "fd00::1", "::ffff:192.168.0.1", "64:ff9b::a00:1", "2002:a00:1::")
		ours.cableTo(theirs.node).cut()
		time.Sleep(20 * time.Second)
		ours.wantDialled(at("theirs"))
		if count := strings.Count(ours.Log(), "mesh.dial_private"); count != 1 {
			t.Errorf("the operator is told %d times: %s", count, ours.Log())
		}

		ours.resolveTo("10.0.0.1", "203.0.113.9")
		ours.Reload("")
		time.Sleep(35 * time.Second)
		ours.wantDialled(at("203.0.113.9"), at("theirs"))
		if ours.cableTo(other.node).connections() == 0 || strings.Contains(other.Log(), "msg=linked") {
			t.Errorf("want a call, and no link to a relay that has not signed the address: %s", other.Log())
		}

		ours.Reload("mesh.dial_private = true")
		ours.resolveTo()
		time.Sleep(35 * time.Second)
		ours.wantDialled(at("partner.example"), at("theirs"))
	})
}

func TestAFormerPeersLinkEndsWithNoLoss(t *testing.T) {
	tb.Long(t)
	simulate(t, func(_ *testing.T, w *world) {
		a := w.joiner("a", w.relayID("a"), "", relay.Config{Peers: []string{at("b")}})
		b, _ := w.relay("b", ""), w.relay("c", "", "a", "b")
		settle()
		reader, writer := b.subscribe("quake", ""), a.publisher(tb.Publish("quake"), tb.Wide)
		writer.pace(0, 10, beat)
		a.relay.SetPeers(nil)
		writer.pace(10, 200, 20*time.Millisecond)
		settle()
		reader.want(span(0, 200)...)
		if peers := ask(a.node, admin.Peers, admin.None{}); len(peers) != 1 || peers[0].Name != "c" {
			w.t.Errorf("the links are %+v", peers)
		}
	})
}
