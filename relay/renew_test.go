package relay_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/testing/natstest"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay"
)

// atHome is the configuration of a client that keeps what it learns in a home.
func atHome(b *tb.Bed, dir string) client.Config {
	cfg := b.Config(nil, "")
	cfg.Home = dir
	return cfg
}

func TestEveryProcessOfAFurtherRelayRenews(t *testing.T) {
	tb.Long(t)
	hub := tb.StartAtHome(t, tb.Loopback(), "", relay.New)
	late, url := hub.Issue("late", tb.Publish("quake"), tb.Renewing(time.Second, day)), natstest.Start(t, "jetstream {}").ClientURL()
	expired := time.After(2 * time.Second)
	edge := hub.Issue("edge", tb.Role(identity.RoleRelay), tb.Subscribe("*"))
	var processes []*tb.Bed
	for range 2 {
		dir := tb.MakeHome(t, edge)
		processes = append(processes, hub.Start(edge, tb.Memory(), "", func(cfg relay.Config) (*relay.Relay, error) {
			cfg.Home, cfg.Identity, cfg.NATS.URL, cfg.Peers, cfg.Dial = dir, nil, url, []string{"relay.test:7460"}, hub.Config(nil, "").Dial
			return relay.New(cfg)
		}))
	}
	<-expired
	for i, b := range processes {
		if got := b.Dial(late).Credential(); got.String() == late.Credential.String() {
			t.Errorf("process %d took the expired credential", i)
		}
	}
}

func TestRenewalInMidConnectionLosesNothing(t *testing.T) {
	onVirtualClock(t, "", func(t *testing.T, b *tb.Bed) {
		const life, events = 30 * time.Second, 6000
		sub, err := b.Dial(b.Issue("reader", tb.Subscribe("quake"), tb.Wide, tb.Renewing(life, day))).Subscribe(t.Context(), "quake", "")
		tb.Check(t, err)
		id := b.Issue("net", tb.Publish("quake"), tb.Rate(10, 10), tb.Renewing(life, day))
		pub := b.Dial(id)
		for _, e := range tb.Count(0, events) {
			_, err := pub.Send(t.Context(), "quake", e)
			tb.Check(t, err)
		}
		time.Sleep(18 * time.Second)
		early := pub.Credential()
		time.Sleep(4 * time.Second)
		if early != id.Credential || pub.Credential() == early {
			t.Fatal("the first renewal did not come at about two thirds of 30 s")
		}
		tb.Check(t, pub.Flush(t.Context()))
		tb.ExpectCount(t, sub, 0, events)
		if claims := pub.Credential().Claims(); claims.Expires.Sub(claims.IssuedAt) != life || b.Log() != "" {
			t.Fatalf("after ten minutes the life is %v, and the log:\n%s", claims.Expires.Sub(claims.IssuedAt), b.Log())
		}
	})
}

func TestAClientThatIdlesForThreeLifetimesPublishes(t *testing.T) {
	onVirtualClock(t, "", func(t *testing.T, b *tb.Bed) {
		id := b.Issue("net", tb.Publish("quake"), tb.Renewing(time.Hour, day))
		connected, dir := b.Dial(id), tb.MakeHome(t, id)
		time.Sleep(3 * time.Hour)
		sub := b.Watch("quake")
		tb.Check(t, connected.Publish(t.Context(), "quake", tb.Count(0, 1)[0]))
		tb.Check(t, tryPublish(t, atHome(b, dir), 1))
		tb.ExpectCount(t, sub, 0, 2)
		if h, _ := tb.OpenHome(t, dir); h.Credential().ValidAt(time.Now()) != nil {
			t.Fatal("the renewal was not saved in the home")
		}
	})
}

func TestRenewalAfterTheIssuerWasDownUnlessRevokedOrOver(t *testing.T) {
	onVirtualClock(t, "", func(t *testing.T, b *tb.Bed) {
		issue := func(name string, renewable time.Duration) *identity.Identity {
			return b.Issue(name, tb.Publish("quake"), tb.Renewing(time.Minute, renewable))
		}
		waiting, revoked, over, extended := b.Dial(issue("waiting", day)), issue("revoked", day), issue("over", 2*time.Minute), issue("extended", 0)
		b.Stop()
		time.Sleep(3 * time.Minute)
		b.Run("")
		tb.Call(b, admin.Revoke, admin.Target{Target: revoked.Credential.ID().String()})
		tb.Check(t, waiting.Publish(t.Context(), "quake", tb.Count(0, 1)[0]))
		for id, want := range map[*identity.Identity]error{revoked: client.ErrRevoked, over: client.ErrExpired, extended: client.ErrExpired} {
			if err := tryPublish(t, b.Config(id, ""), 0); !errors.Is(err, want) {
				t.Errorf("%s: got %v, want %v", id.Credential.Name(), err, want)
			}
		}
		h, _ := tb.OpenHome(t, b.Home)
		tb.Check(t, h.RecordIssued(extended.Credential))
		tb.Call(b, admin.Extend, admin.Extension{Target: "extended", Renewable: 3600})
		tb.Check(t, tryPublish(t, b.Config(extended, ""), 0))
	})
}

func TestADelegatesHoldersAreRenewedWithoutItsKeyAndStayBelowIt(t *testing.T) {
	onVirtualClock(t, "", func(t *testing.T, b *tb.Bed) {
		team := b.Issue("team", tb.Role(identity.RoleIssuer), tb.Publish("quake: n < 5"), tb.Renewing(day, 30*day))
		cfg := b.Config(b.Below(team).Issue("member", tb.Publish("quake"), tb.Renewing(time.Hour, 100*day)), "")
		time.Sleep(10 * day)
		sub, err := b.Dial(b.Issue("reader", tb.Subscribe("quake"))).Subscribe(t.Context(), "quake", "$issuer = '"+team.Credential.ID().String()+"'")
		tb.Check(t, err)
		tb.Check(t, tryPublish(t, cfg, 4))
		tb.ExpectCount(t, sub, 4, 5)
		if err := tryPublish(t, cfg, 5); !errors.Is(err, client.ErrNotGranted) {
			t.Fatalf("outside the team's grant: %v", err)
		}
		tb.Call(b, admin.Revoke, admin.Target{Target: team.Credential.ID().String()})
		if err := tryPublish(t, cfg, 0); !errors.Is(err, client.ErrRevoked) {
			t.Fatalf("below a revoked issuer: %v", err)
		}
	})
}

func TestAYearWithNoHumanStep(t *testing.T) {
	tb.Long(t)
	onVirtualClock(t, "", func(t *testing.T, b *tb.Bed) {
		token, _ := invite(b, "rare", 1)
		publisher := atHome(b, tb.MakeHome(t, mustEnrol(t, b, token)))
		for n, pause := range []time.Duration{0, 3 * day, 100 * day, 12 * time.Hour, 262 * day} {
			time.Sleep(pause)
			operator := tb.Dial(t, atHome(b, b.Home))
			sub, err := operator.Subscribe(t.Context(), "quake", "")
			tb.Check(t, err)
			tb.Check(t, tryPublish(t, publisher, n))
			tb.ExpectCount(t, sub, n, n+1)
			operator.Close()
		}
		if log := b.Log(); strings.Contains(log, "level=WARN") || strings.Contains(log, "level=ERROR") {
			t.Fatalf("the log:\n%s", log)
		}
	})
}

// The relay's and the operator's credentials last two years, and the issuer's ten.
func TestARelayRenewsItselfOrWarnsForWeeks(t *testing.T) {
	tb.Long(t)
	for name, rootAtHand := range map[string]bool{"with the root": true, "with the root offline": false} {
		t.Run(name, func(t *testing.T) {
			onVirtualClock(t, "", func(t *testing.T, b *tb.Bed) {
				if !rootAtHand {
					tb.Check(t, os.RemoveAll(filepath.Join(b.Home, "root")))
				}
				end := time.Now().AddDate(10, 0, -2)
				b.Stop()
				time.Sleep(time.Until(end) - 60*day)
				b.Run("")
				time.Sleep(59 * day)
				tb.Check(t, tryPublish(t, atHome(b, b.Home), 0))
				if warnings := strings.Count(b.Log(), "weir rotate issuer"); rootAtHand && warnings > 0 || !rootAtHand && warnings < 40 {
					t.Fatalf("%d warnings", warnings)
				}
				if time.Sleep(600 * day); rootAtHand {
					time.Sleep(200 * day)
					tb.Check(t, tryPublish(t, atHome(b, b.Home), 0))
				}
			})
		})
	}
}
