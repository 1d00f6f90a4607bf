package meshtest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
)

const briefLife = 15 * time.Second

var brief = tb.Renewing(briefLife, 24*time.Hour)

// briefRow starts relays with brief credentials, of which each dials the one before and the first dials the hub.
func (w *world) briefRow(names ...string) (row []*node) {
	peer := "relay"
	for _, name := range names {
		row = append(row, w.start(w.Issue(name, tb.Role(identity.RoleRelay), tb.Subscribe("*"), brief), "", peer))
		peer = name
	}
	settle()
	return row
}

// rotate replaces the issuer or the root in a relay's home, with an overlap of one brief life.
func (n *node) rotate(what func(*home.Home, home.Rotation) (*identity.Credential, error), stolen bool) {
	n.w.t.Helper()
	h, _ := tb.OpenHome(n.w.t, n.Home)
	_, err := what(h, home.Rotation{Overlap: briefLife, Now: time.Now(), Stolen: stolen})
	tb.Check(n.w.t, err)
	_, n.w.operator = tb.OpenHome(n.w.t, n.Home)
	ask(n, admin.Status, admin.None{})
}

// tryDial gives up on temporary refusals after a few seconds.
func tryDial(t *testing.T, cfg client.Config) error {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	c, err := client.Dial(ctx, cfg)
	if err == nil {
		t.Cleanup(func() { c.Close() })
	}
	return err
}

func TestARowOutlivesItsCredentialsItsIssuerAndItsRootWithAPartner(t *testing.T) {
	tb.Long(t)
	simulateAlone(t, func(t *testing.T, w *world) {
		partner := w.add("partner", "", []string{"c"}, func(open opener) *tb.Bed { return tb.StartAtHome(t, tb.Memory(), "", open) })
		hub := w.hub()
		tb.Call(partner.Bed, admin.TrustAdd, admin.Trusted{Name: "us", Key: hub.Identity.Roots.Keys()[0], Types: []string{"quake"}})
		ask(hub, admin.TrustAdd, admin.Trusted{Name: "them", Key: partner.Identity.Roots.Keys()[0], Types: []string{"quake"}})
		row := w.briefRow("a", "b", "c")
		p := row[1].publisher(tb.Publish("quake"), brief)
		readers := []*reader{
			w.read(row[2].Dial(w.Issue("reader", tb.Subscribe("quake"), tb.Wide, brief)), "quake", ""),
			w.read(partner.Dial(partner.Issue("reader", tb.Subscribe("quake"), tb.Wide)), "quake", ""),
		}
		settle()
		for i, rotate := range []func(*home.Home, home.Rotation) (*identity.Credential, error){(*home.Home).RotateIssuer, (*home.Home).RotateRoot} {
			p.pace(80*i, 80*i+20, briefLife/20)
			hub.rotate(rotate, false)
			p.pace(80*i+20, 80*i+80, briefLife/40)
		}
		settle()
		for _, r := range readers {
			r.want(span(0, 160)...)
		}
		if links := row[2].cableTo(row[1]).connections(); links != 1 || p.Credential().Root() != w.operator.Credential.Root() {
			t.Errorf("%d links were made, and the publisher is under the root %s", links, p.Credential().Root())
		}
		trusted := tb.Call(partner.Bed, admin.TrustList, admin.None{})
		if len(trusted) != 1 || trusted[0].Name != "us" || trusted[0].Root != w.operator.Credential.Root() {
			t.Errorf("the partner trusts %+v", trusted)
		}
		tb.Call(partner.Bed, admin.TrustRemove, admin.Target{Target: "us"})
		settle()
		if peer := tb.Call(partner.Bed, admin.Peers, admin.None{})[0]; peer.State != admin.PeerRefused {
			t.Errorf("after `trust remove` the link is %s", peer.State)
		}
	})
}

func TestRelaysAndClientsThatExpiredWhileTheIssuerWasDownRecover(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		hub := w.hub()
		row := w.briefRow("a", "b")
		lasting := w.relay("lasting", "", "relay")
		settle()
		hub.stop()
		settle()
		if warnings := ask(lasting, admin.Status, admin.None{})[0].Warnings; !strings.Contains(strings.Join(warnings, ""), "has the issuer is out of reach") {
			t.Errorf("the warnings are %q", warnings)
		}
		id := w.Issue("late", tb.Publish("quake"), brief)
		time.Sleep(briefLife + time.Second)
		row[1].restart()
		for _, n := range []*node{lasting, row[1]} {
			if err := tryDial(t, n.Config(id, "")); !errors.Is(err, client.ErrExpired) {
				t.Fatalf("at %s, with no issuer: %v", n.name, err)
			}
		}
		hub.restart()
		tb.Check(t, row[1].Dial(id).Publish(t.Context(), "quake", tb.Count(0, 1)[0]))
		wantCarried(row[1], lasting)
	})
}

func TestAClientThatOneRelayCannotRenewTriesTheNext(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		hub := w.hub()
		w.relay("edge", "")
		id := w.Issue("late", tb.Publish("quake"), brief)
		time.Sleep(briefLife + time.Second)
		dial := func(ctx context.Context, _, address string) (net.Conn, error) {
			return w.nodes[strings.TrimSuffix(address, ":1")].Network.Dial(ctx, "")
		}
		tb.Check(t, tryDial(t, client.Config{Identity: id, Relay: "edge:1," + hub.name + ":1", Dial: dial}))
		conn, err := adminclient.Dial(adminclient.WithDialer(t.Context(), dial), "edge:1,relay:1", nil, id)
		tb.Check(t, err)
		conn.Close()
	})
}

func TestARelayTwoLinksAwayEnrolsAndLearnsNoSecret(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		hub := w.hub()
		row := w.briefRow("a", "b")
		token := admin.Token{Address: "relay.test:7460", Root: hub.Identity.Credential.Root()}
		rand.Read(token.Secret[:])
		ask(hub, admin.Invite, admin.Invitation{Terms: admin.Terms{Name: "buoy", Publish: []string{"quake"}, TTL: 60}, SecretHash: token.SecretHash(), Uses: 1, Lasts: 60})
		if _, err := row[1].Greet(w.operator, "", wire.Hello{Time: time.Now(), Enrol: &wire.Enrolment{Secret: token.Secret[:]}}); err == nil {
			t.Fatal("a bare secret was passed on")
		}
		id, _, err := adminclient.Enroll(row[1].Reach(""), token, tb.NewKey(t), func(string) {})
		tb.Check(t, err)
		tb.Check(t, row[1].Dial(id).Publish(t.Context(), "quake", tb.Count(0, 1)[0]))
		if _, _, err := adminclient.Enroll(row[1].Reach(""), token, tb.NewKey(t), func(string) {}); err == nil || !strings.Contains(err.Error(), "spent") {
			t.Errorf("the second use: %v", err)
		}
		sent := row[1].cableTo(row[0]).carried("b", wire.KindDatagram)
		if len(sent) < 2 || slices.ContainsFunc(sent, func(f frame) bool { return bytes.Contains(f.body, []byte(`"secret"`)) }) {
			t.Errorf("of %d datagrams, none may have a secret", len(sent))
		}
	})
}

func TestAStolenIssuersHoldersMoveOverAtAnyDistanceAndItsThiefsDoNot(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		hub := w.hub()
		row := w.briefRow("a", "b")
		honest, thief := w.Issue("honest", tb.Publish("quake"), brief), w.Issue("thief", tb.Publish("quake"), brief)
		h, _ := tb.OpenHome(t, hub.Home)
		for _, id := range []*identity.Identity{row[0].Identity, row[1].Identity, honest} {
			tb.Check(t, h.RecordIssued(id.Credential))
		}
		connected := row[1].Dial(honest)
		hub.rotate((*home.Home).RotateIssuer, true)
		w.mu.Lock()
		hub.Identity, _ = h.RelayIdentity() // for the cables
		w.mu.Unlock()
		time.Sleep(10 * time.Second)
		tb.Check(t, connected.Publish(tb.Context(t), "quake", tb.Count(0, 1)[0]))
		if err := tryDial(t, row[1].Config(thief, "")); !errors.Is(err, client.ErrRevoked) {
			t.Errorf("the thief's: %v", err)
		}
	})
}

func TestNewTermsHoldAtOnceAtAFarRelay(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		hub := w.hub()
		w.relay("a", "", "relay")
		far := w.relay("far", "", "a")
		id := w.Issue("buoy", tb.Publish("quake"), tb.Rate(10, 10), tb.Renewing(time.Hour, time.Hour))
		tb.Check(t, hub.Dial(id).Close())
		settle()
		c := far.Dial(id)
		grant := func(term string, terms admin.Terms) {
			ask(hub, admin.Grant, admin.Amendment{Target: "buoy", Terms: terms, Named: []string{term}})
			time.Sleep(2 * time.Second)
		}
		grant("rate", admin.Terms{Rate: 500})
		if got := c.Credential(); got.Allowance().Events != 500 || got.Allowance().Burst != 500 || got.ID() != id.Credential.ID() {
			t.Fatalf("the allowance is %+v", got.Allowance())
		}
		grant("publish", admin.Terms{Publish: []string{"tide"}})
		for name, c := range map[string]*client.Client{"the live connection": c, "one with the first credential": far.Dial(id)} {
			tb.Check(t, c.Publish(t.Context(), "tide", tb.Count(0, 1)[0]))
			if err := c.Publish(t.Context(), "quake", tb.Count(0, 1)[0]); !errors.Is(err, client.ErrNotGranted) || c.Credential().Allowance().Events != 500 {
				t.Errorf("%s: %v, with %+v", name, err, c.Credential().Allowance())
			}
		}
		hub.stop()
		far.restart()
		settle()
		if err := tryDial(t, far.Config(id, "")); err == nil || !strings.Contains(err.Error(), "terms of") {
			t.Errorf("with the old terms and no issuer: %v", err)
		}
	})
}

func TestADurableReaderGoesOnWhenTheRootsChange(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		hub := w.hub()
		hub.Reload(retainQuakes)
		edge := w.storing("edge", "", "relay")
		sub, err := edge.Dial(w.party("reader", tb.Subscribe("quake"), tb.Wide)).Follow(tb.Context(t), "quake", "", client.From{})
		tb.Check(t, err)
		settle()
		p := hub.publisher()
		p.post("quake", tb.Count(0, 1)...)
		tb.ExpectCount(t, sub, 0, 1)
		ask(hub, admin.TrustAdd, admin.Trusted{Key: tb.NewOrganisation(t).Issuer().Roots.Keys()[0], Types: []string{"tide"}})
		settle()
		p.post("quake", tb.Count(1, 2)...)
		tb.ExpectCount(t, sub, 1, 2)
	})
}
