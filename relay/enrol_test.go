package relay_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay"
)

const day = 24 * time.Hour

// onVirtualClock runs a test against a relay that has a home, and so an issuer.
func onVirtualClock(t *testing.T, policy string, test func(*testing.T, *tb.Bed)) {
	synctest.Test(t, func(t *testing.T) { test(t, tb.StartAtHome(t, tb.Memory(), policy, relay.NewWithoutStore)) })
}

// invite returns a token that gives a day's credential to publish quakes, and its id.
func invite(b *tb.Bed, name string, uses int) (admin.Token, string) {
	token := admin.Token{Address: "relay.test:7460"}
	rand.Read(token.Secret[:])
	made := tb.Call(b, admin.Invite, admin.Invitation{
		Terms:      admin.Terms{Name: name, Publish: []string{"quake"}, TTL: 86400, Renewable: 400 * 86400},
		SecretHash: token.SecretHash(), Uses: uses, Lasts: 3600,
	})[0]
	token.Root = made.Root
	return token, made.ID
}

func enrol(b *tb.Bed, token admin.Token, key ed25519.PrivateKey, from string) (*identity.Identity, error) {
	id, _, err := adminclient.Enroll(b.Reach(from), token, key, func(string) {})
	return id, err
}

func mustEnrol(t *testing.T, b *tb.Bed, token admin.Token) *identity.Identity {
	t.Helper()
	id, err := enrol(b, token, tb.NewKey(t), "")
	tb.Check(t, err)
	return id
}

// tryPublish connects, publishes one event and leaves.
func tryPublish(t *testing.T, cfg client.Config, n int) error {
	c, err := client.Dial(tb.Context(t), cfg)
	if err != nil {
		return err
	}
	defer c.Close()
	return c.Publish(tb.Context(t), "quake", tb.Count(n, n+1)[0])
}

func TestTwentyKeysRaceForOneToken(t *testing.T) {
	b := tb.StartAtHome(t, tb.Loopback(), "", relay.New)
	token, _ := invite(b, "sensor", 1)
	var (
		racing sync.WaitGroup
		winner atomic.Pointer[identity.Identity]
	)
	for range 20 {
		key, ctx := tb.NewKey(t), b.Reach("")
		racing.Go(func() {
			id, _, err := adminclient.Enroll(ctx, token, key, nil)
			if err == nil && winner.Swap(id) != nil || err != nil && !strings.Contains(err.Error(), "spent") {
				t.Errorf("a second winner, or %v", err)
			}
		})
	}
	racing.Wait()

	// Showing a credential from elsewhere does not give the token back.
	moonlighter := *winner.Load()
	team := b.Issue("team", tb.Role(identity.RoleIssuer), tb.Publish("quake"))
	var err error
	moonlighter.Credential, err = team.Issue(moonlighter.Credential.Key(), identity.Claims{Name: "other", Expires: time.Now().Add(9 * day)})
	tb.Check(t, err)
	b.Dial(&moonlighter).Close()

	// The winner may ask again, as after a lost reply, even of a restarted relay.
	b.Stop()
	b.Run("")
	again, err := enrol(b, token, winner.Load().Key, "")
	if tb.Check(t, err); again.Credential.Hash() != winner.Load().Credential.Hash() {
		t.Fatal("the same key got another credential")
	}
	_, err = enrol(b, token, tb.NewKey(t), "")
	wantRefusal(t, err, wire.Expired, "spent")
	tb.Check(t, tryPublish(t, b.Config(again, ""), 0))
	if log := b.Log(); strings.Contains(log, token.Encode()) || strings.Contains(log, fmt.Sprintf("%x", token.Secret)) {
		t.Fatal("the secret is in the log")
	}
}

func TestTokensThatDoNotWork(t *testing.T) {
	onVirtualClock(t, "", func(t *testing.T, b *tb.Bed) {
		cancelled, id := invite(b, "a", 1)
		tb.Call(b, admin.CancelInvite, admin.Target{Target: id})
		lapsed, _ := invite(b, "b", 1)
		time.Sleep(time.Hour)
		fleet, _ := invite(b, "c", 2)
		if first, second := mustEnrol(t, b, fleet), mustEnrol(t, b, fleet); first.Credential.Name()+second.Credential.Name() != "c-1c-2" {
			t.Errorf("the fleet's names are %s and %s", first.Credential.Name(), second.Credential.Name())
		}
		unknown, elsewhere, open := fleet, fleet, fleet
		unknown.Secret[0]++
		elsewhere.Root[0]++
		open.Secret = [16]byte{}
		for _, c := range []struct {
			token  admin.Token
			reason wire.Reason
			says   string
		}{
			{cancelled, wire.Revoked, "cancelled"}, {lapsed, wire.Expired, "expired at"}, {fleet, wire.Expired, "spent"},
			{unknown, wire.Untrusted, "does not know"}, {elsewhere, wire.Untrusted, "not shown the token"}, {open, wire.NotGranted, "strangers"},
		} {
			_, err := enrol(b, c.token, tb.NewKey(t), "")
			wantRefusal(t, err, c.reason, c.says)
		}
	})
}

func TestEnrolmentHasItsOwnRateLimit(t *testing.T) {
	onVirtualClock(t, "[enrolment]\nburst = 3", func(t *testing.T, b *tb.Bed) {
		token, _ := invite(b, "fleet", 10)
		guess := token
		guess.Secret[0]++
		for _, want := range []wire.Reason{wire.Untrusted, wire.Untrusted, wire.Untrusted, wire.Rate} {
			_, err := enrol(b, guess, tb.NewKey(t), "192.0.2.1")
			wantRefusal(t, err, want, "")
		}
		mustEnrol(t, b, token)
	})
}

func TestOnlyAnAdminAdministers(t *testing.T) {
	b := tb.StartAtHome(t, tb.Loopback(), "", relay.New)
	plain, deputy := b.Issue("plain", tb.Renewing(day, day)), b.Issue("deputy", tb.Role(identity.RoleAdmin), tb.Renewing(day, day))
	_, err := tb.CallAs(b, plain, admin.Revoke, admin.Target{Target: "operator"})
	wantRefusal(t, err, wire.NotGranted, "not an admin")
	_, err = tb.CallAs(b, deputy, admin.Revoke, admin.Target{Target: "plain", Reason: "left the team"})
	tb.Check(t, err)
	for target, says := range map[string]string{"deputy": "admin who asks", "nobody": "knows no", b.Identity.Credential.Signer().IssuerID: "relay itself"} {
		_, err = tb.CallAs(b, deputy, admin.Revoke, admin.Target{Target: target})
		wantRefusal(t, err, wire.Invalid, says)
	}
	b.Stop()
	b.Run("")
	log := tb.Call(b, admin.Audit, admin.AuditQuery{Last: 10})
	if len(log) != 1 || log[0].By != deputy.Credential.ID() || log[0].Action != "revoke" || !strings.Contains(log[0].Detail, "left the team") {
		t.Fatalf("the audit log is %+v", log)
	}
	if _, err := relay.New(relay.Config{Home: b.Home}); err == nil {
		t.Fatal("a second relay opened the same home")
	}
}

func TestASponsorsBudgetStopsAThousandFreshIdentities(t *testing.T) {
	tb.Long(t)
	onVirtualClock(t, "", func(t *testing.T, b *tb.Bed) {
		sponsor := func(name string) *tb.Organisation {
			return b.Below(b.Issue(name, tb.Role(identity.RoleIssuer), tb.Publish("quake"), tb.Rate(0.001, 10), tb.Renewing(day, 0)))
		}
		mill, other := sponsor("mill"), sponsor("other")
		for range 1000 {
			r := b.Raw(mill.Issue("fresh", tb.Publish("quake"), tb.Renewing(day, 0)), "quake")
			r.Publish(r.Header("quake"), tb.Count(0, 1)...)
			r.NetConn().Close()
		}
		if n := b.Metric("weir_admitted_events_total"); n != 10 {
			t.Fatalf("%d events were admitted, want the sponsor's burst of 10", n)
		}
		tb.Check(t, tryPublish(t, b.Config(other.Issue("honest", tb.Publish("quake"), tb.Renewing(day, 0)), ""), 0))
	})
}

func TestTheSDKWaitsOutAGreylist(t *testing.T) {
	onVirtualClock(t, "[greylist]\nmode = \"enforce\"\ndelay = \"40s\"", func(t *testing.T, b *tb.Bed) {
		cfg, told := b.Config(b.Issue("new", tb.Publish("quake"), tb.Renewing(day, 0)), ""), false
		cfg.Notify = func(err error) { told = told || errors.Is(err, client.ErrGreylisted) }
		for _, wait := range []time.Duration{40 * time.Second, 0} {
			began := time.Now()
			if tb.Check(t, tryPublish(t, cfg, 0)); time.Since(began).Truncate(time.Second) != wait || !told {
				t.Fatalf("it took %v, want %v", time.Since(began), wait)
			}
		}
		if b.Refusals(policies.Enforce, "greylisted") != 1 {
			t.Fatal("the client did not wait as long as it was told to")
		}
	})
}

const openPolicy = `
[enrolment]
open = true
publish = ["quake: n < 100"]
difficulty = 4
per_prefix = 20
burst = 1000
probation = "2d"
probation_events = 1
events = 100
`

func TestOpenEnrolmentGetsHarderWithDemandAndIsCappedByNetwork(t *testing.T) {
	onVirtualClock(t, openPolicy, func(t *testing.T, b *tb.Bed) {
		token := admin.Token{Address: "relay.test:7460", Root: b.Identity.Credential.Root()}
		var asked []string
		try := func(from string) error {
			_, _, err := adminclient.Enroll(b.Reach(from), token, tb.NewKey(t), func(text string) { asked = append(asked, text) })
			return err
		}
		for n := range 40 {
			tb.Check(t, try(fmt.Sprintf("192.0.%d.%d", 2+n/20, n)))
		}
		wantRefusal(t, try("192.0.2.99"), wire.Rate, "tomorrow")
		time.Sleep(day)
		tb.Check(t, try("192.0.2.99"))
		for n, bits := range map[int]string{0: " 4 bits", 15: " 4 bits", 16: " 5 bits", 32: " 6 bits", 40: " 4 bits"} {
			if !strings.HasSuffix(asked[n], bits) {
				t.Errorf("enrolment %d: %s, want%s", n, asked[n], bits)
			}
		}
	})
}

func TestWorkMustBeDoneAndForThisKey(t *testing.T) {
	onVirtualClock(t, strings.Replace(openPolicy, "difficulty = 4", "difficulty = 24", 1), func(t *testing.T, b *tb.Bed) {
		ask := func(id *identity.Identity, work *wire.Work) *wire.Work {
			_, err := b.Greet(id, "", wire.Hello{Time: time.Now(), Enrol: &wire.Enrolment{Work: work}})
			wantRefusal(t, err, wire.Rate, "proof of work")
			r, _ := errors.AsType[*wire.Refusal](err)
			return r.Work
		}
		id := &identity.Identity{Key: tb.NewKey(t)}
		work := ask(id, nil)
		ask(id, work)
		ask(id, &wire.Work{Challenge: work.Challenge, Bits: 0})

		b.Reload(strings.Replace(openPolicy, "difficulty = 4", "difficulty = 0", 1))
		easy := ask(id, nil)
		ask(&identity.Identity{Key: tb.NewKey(t)}, easy)
		_, err := b.Greet(id, "", wire.Hello{Time: time.Now(), Enrol: &wire.Enrolment{Work: easy}})
		tb.Check(t, err)
	})
}

func TestAGuestsAllowanceGrowsWithCleanAge(t *testing.T) {
	onVirtualClock(t, openPolicy, func(t *testing.T, b *tb.Bed) {
		guest := mustEnrol(t, b, admin.Token{Address: "relay.test:7460", Root: b.Identity.Credential.Root()})
		visit := func(after time.Duration, n int, want float64) {
			t.Helper()
			time.Sleep(after)
			c := b.Dial(guest)
			defer c.Close()
			if err := c.Publish(t.Context(), "quake", tb.Count(n, n+1)[0]); (err == nil) != (n < 100) {
				t.Fatal(err)
			}
			if got := c.Credential().Allowance().Events; got < want*0.9 || got > want*1.1 {
				t.Fatalf("the allowance is %v, want %v", got, want)
			}
		}
		visit(0, 0, 1)
		visit(day, 0, 10)
		visit(5*day, 100, 100)
		visit(time.Hour, 0, 1.1)
	})
}
