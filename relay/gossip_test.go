package relay_test

import (
	"bytes"
	"compress/flate"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay"
)

// An ally is a relay in a row, with the home of its organisation's operator.
type ally struct {
	*tb.Bed
	t    *testing.T
	site string
}

// startAlly starts a relay that dials peer, if that is not nil. It is a new organisation's, or else one
// of the organisation of, with no issuer.
func startAlly(t *testing.T, of, peer *ally) *ally {
	var id *identity.Identity
	a, dir := &ally{t: t}, ""
	if of != nil {
		id = of.Issue("branch", tb.Role(identity.RoleRelay), tb.Publish("*"), tb.Subscribe("*"), tb.Renewing(time.Hour, day))
		h, _ := tb.OpenHome(t, of.site)
		tb.Check(t, h.RecordIssued(id.Credential))
		dir = tb.MakeHome(t, id)
	}
	a.Bed = tb.StartAtHome(t, tb.Memory(), "[connections]\nkeepalive = \"1m\"", func(cfg relay.Config) (*relay.Relay, error) {
		if of != nil {
			cfg.Home = dir
		}
		if peer != nil {
			cfg.Peers, cfg.Dial = []string{"peer.test:7460"}, func(ctx context.Context, _, _ string) (net.Conn, error) { return peer.Network.Dial(ctx, "") }
		}
		return relay.NewWithoutStore(cfg)
	})
	if a.site = a.Home; of != nil {
		a.Organisation, a.Identity, a.Home, a.site = of.Organisation, id, dir, of.site
	}
	return a
}

func order[Request, Item any](a *ally, method admin.Method[Request, Item], request Request) []Item {
	a.t.Helper()
	_, operator := tb.OpenHome(a.t, a.site)
	items, err := tb.CallAs(a.Bed, operator, method, request)
	tb.Check(a.t, err)
	return items
}

func (a *ally) trust(other *ally) {
	order(a, admin.TrustAdd, admin.Trusted{Name: "partner", Key: other.Identity.Roots.Keys()[0], Types: []string{"quake"}})
}

func (a *ally) revoke(target string) admin.Revoked {
	a.t.Helper()
	_, operator := tb.OpenHome(a.t, a.site)
	conn, err := adminclient.Dial(a.Reach(""), "relay.test:7460", nil, operator)
	tb.Check(a.t, err)
	defer conn.Close()
	done, err := adminclient.RevokeEverywhere(a.Reach(""), conn, admin.Target{Target: target})
	tb.Check(a.t, err)
	return done
}

func (a *ally) why(id *identity.Identity) admin.Explanation {
	a.t.Helper()
	return order(a, admin.Why, admin.Target{Target: id.Credential.ID().String()})[0]
}

func (a *ally) wantLinks(want int) {
	a.t.Helper()
	peers, up := order(a, admin.Peers, admin.None{}), 0
	for _, p := range peers {
		if p.State == admin.PeerUp {
			up++
		}
	}
	if up != want {
		a.t.Fatalf("want %d links, got %+v", want, peers)
	}
}

// visiting returns id as it is once it has heard of the other organisation's root.
func visiting(id *identity.Identity, at *ally) *identity.Identity {
	return &identity.Identity{Key: id.Key, Credential: id.Credential, Roots: identity.NewRoots(id.Roots.Keys()[0], at.Identity.Roots.Keys()[0])}
}

func letLink() { time.Sleep(10 * time.Second) }

func TestARevocationCrossesFiveHopsFromARelayWithNoIssuer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		row := []*ally{startAlly(t, nil, nil)}
		for range 5 {
			row = append(row, startAlly(t, row[0], row[len(row)-1]))
		}
		letLink()
		first, last := row[0], row[5]
		spammer, reader := first.Issue("spammer", tb.Publish("quake"), tb.Subscribe("quake")), tb.MakeHome(t, first.Issue("reader"))
		tb.Dial(t, atHome(row[2].Bed, reader))
		last.Dial(spammer)
		live, err := first.Dial(spammer).Subscribe(t.Context(), "quake", "n = 9")
		tb.Check(t, err)

		began := time.Now()
		if done := last.revoke("spammer"); !done.Spreads || done.SpreadsUntil.IsZero() {
			t.Errorf("got %+v", done)
		}
		if _, err := live.Next(tb.Context(t)); !errors.Is(err, client.ErrRevoked) || time.Since(began) > 2*time.Second {
			t.Fatalf("five hops away, the live connection got %v after %v", err, time.Since(began))
		}
		synctest.Wait()
		h, _ := tb.OpenHome(t, reader)
		if revoked, err := h.Revoked(); err != nil || revoked.Check(spammer.Credential) == nil {
			t.Errorf("a client on the way was not told (%v)", err)
		}
	})
}

func TestTwoOrganisationsDefendEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours := startAlly(t, nil, nil)
		edge := startAlly(t, ours, ours)
		theirs := startAlly(t, nil, edge)
		letLink()
		theirs.wantLinks(0)
		ours.trust(theirs)
		theirs.trust(ours)
		letLink()
		edge.wantLinks(2)

		sub := edge.Watch("quake")
		guest, flooder := theirs.Issue("guest", tb.Publish("quake")), theirs.Issue("flooder", tb.Publish("quake"), tb.Rate(10, 10))
		own := visiting(ours.Issue("own", tb.Publish("quake")), theirs)
		wantPublish(t, theirs.Bed, nil, guest)
		tb.ExpectCount(t, sub, 0, 1)

		conn := theirs.Raw(flooder, "quake")
		for h := conn.Header("quake"); h.First < 100; h.First += 10 {
			conn.Publish(h, tb.Count(0, 10)...)
		}
		theirs.revoke("guest")
		theirs.revoke(own.Credential.ID().String())
		time.Sleep(time.Second)
		wantPublish(t, ours.Bed, client.ErrRevoked, visiting(guest, ours))
		wantPublish(t, ours.Bed, client.ErrListed, visiting(flooder, ours))
		wantPublish(t, ours.Bed, nil, own)
		if f := ours.why(flooder).Findings; len(f) != 1 || f[0].From != theirs.Identity.Credential.ID() || !f[0].Proven {
			t.Errorf("got %+v", f)
		}
		order(theirs, admin.Unban, admin.ListRequest{Target: "flooder"})
		time.Sleep(time.Second)
		wantPublish(t, ours.Bed, nil, visiting(flooder, ours))

		order(ours, admin.TrustRemove, admin.Target{Target: "partner"})
		letLink()
		edge.wantLinks(1)
	})
}

// whisper links to a as the relay id, and sends one notice.
func (a *ally) whisper(id *identity.Identity, kind pla.Kind, body []byte) {
	hello, now := rawclient.Hello(id), time.Now()
	hello.Link = &wire.LinkOffer{Version: wire.LinkVersion, Run: "run"}
	conn, err := a.Greet(id, "", hello)
	tb.Check(a.t, err)
	defer conn.NetConn().Close()
	n, err := wire.SignNotice(id.Key, id.Credential, pla.Header{Kind: kind, Type: "*", First: 1, Time: now, Expiry: now.Add(day)}, body)
	tb.Check(a.t, err)
	noFamily := []byte{0}
	conn.Send(wire.AppendFrame(nil, wire.KindNotice, binary.AppendUvarint(noFamily, uint64(len(n.Chain))), []byte(n.Chain), n.Packet))
	time.Sleep(time.Second)
}

func TestAHostileRelayRevokesTrustsAndListsNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := startAlly(t, nil, nil)
		edge := startAlly(t, first, first)
		letLink()
		victim := first.Issue("victim", tb.Publish("quake"))
		id := victim.Credential.ID()
		forged := bytes.NewBufferString(`{"flood":{}}` + "\n")
		w, _ := flate.NewWriter(forged, flate.BestSpeed)
		fmt.Fprintf(w, `{"evidence":1,"publisher":%q,"events":1000000,"credential":%q}`, id, victim.Credential)
		tb.Check(t, w.Close())

		for _, c := range []struct {
			kind     pla.Kind
			body     string
			standing string
		}{
			{pla.KindRevocation, fmt.Sprintf(`{"revoked":[%q]}`, id), "listed"},
			{pla.KindTrust, fmt.Sprintf(`{"retired":[{"id":%q,"until":"1999-01-01T00:00:00Z"}]}`, id), "listed"},
			{pla.KindListing, forged.String(), "listed"},
			{pla.KindListing, fmt.Sprintf(`{"opinions":[{"key":%q}]}`, id), "clean"}, // it may think so
		} {
			hostile := first.Issue("hostile", tb.Role(identity.RoleRelay), tb.Publish("*"), tb.Subscribe("*"))
			edge.whisper(hostile, c.kind, []byte(c.body))
			if d := edge.why(hostile); d.Standing != c.standing || len(d.Findings) > 0 && strings.Contains(d.Findings[0].Reason, "cannot be read") {
				t.Errorf("after %.40q its relay is %s: %+v", c.body, d.Standing, d.Findings)
			}
			wantPublish(t, edge.Bed, nil, victim)
			wantPublish(t, first.Bed, nil, victim)
			first.wantLinks(1)
		}
	})
}

func TestARelayWithNoIssuerLivesThroughRenewalsAndRotations(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := startAlly(t, nil, nil)
		edge := startAlly(t, first, first)
		time.Sleep(2 * time.Hour)
		for n, rotate := range []func(*home.Home) (*identity.Credential, error){
			func(h *home.Home) (*identity.Credential, error) {
				return h.RotateIssuer(home.Rotation{Overlap: time.Minute, Now: time.Now()})
			},
			func(h *home.Home) (*identity.Credential, error) {
				return h.RotateRoot(home.Rotation{Overlap: time.Minute, Now: time.Now()})
			},
			func(h *home.Home) (*identity.Credential, error) {
				edge.Stop()
				defer edge.Run("")
				return h.RotateRoot(home.Rotation{Overlap: time.Minute, Now: time.Now()})
			},
			func(h *home.Home) (*identity.Credential, error) {
				return h.RotateIssuer(home.Rotation{Stolen: true, Now: time.Now()})
			},
		} {
			h, old := tb.OpenHome(t, first.Home)
			issuer, err := rotate(h)
			tb.Check(t, err)
			order(first, admin.Status, admin.None{})
			time.Sleep(2 * time.Minute)
			edge.wantLinks(1)
			if _, saved := tb.OpenHome(t, edge.Home); saved.Credential.Signer().IssuerID != issuer.ID().String() || saved.Credential.Root() != issuer.Root() {
				t.Fatalf("rotation %d did not reach the relay's home", n)
			}
			switch c, err := client.Dial(tb.Context(t), edge.Config(old, "")); {
			case n == 3 && errors.Is(err, client.ErrRevoked): // its key lay beside the stolen one
			case n == 3 || err != nil:
				t.Fatalf("after rotation %d the operator's old credential gives %v", n, err)
			case c.Close() != nil || !strings.HasSuffix(c.Credential().String(), issuer.String()):
				t.Errorf("after rotation %d the operator's old credential works there, and is not renewed", n)
			}
		}
	})
}
