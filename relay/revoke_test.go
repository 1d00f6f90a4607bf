package relay_test

import (
	"crypto/ed25519"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay"
)

func wantPublish(t *testing.T, b *tb.Bed, want error, ids ...*identity.Identity) {
	t.Helper()
	for _, id := range ids {
		if err := tryPublish(t, b.Config(id, ""), 0); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", id.Credential.Name(), err, want)
		}
	}
}

func TestRevocationCutsAtOnceAndReachesSubscribers(t *testing.T) {
	onVirtualClock(t, "", func(t *testing.T, b *tb.Bed) {
		fresh := tb.Renewing(day, 10*day)
		dir := tb.MakeHome(t, b.Issue("reader", tb.Subscribe("quake"), tb.Wide, fresh))
		sub, err := tb.Dial(t, atHome(b, dir)).Subscribe(t.Context(), "quake", "")
		tb.Check(t, err)
		spammer := b.Dial(b.Issue("spammer", tb.Publish("quake"), tb.Subscribe("quake"), fresh))
		own, err := spammer.Subscribe(t.Context(), "quake", "n = 9")
		tb.Check(t, err)
		tb.Check(t, spammer.Publish(t.Context(), "quake", tb.Count(0, 1)[0]))
		m, err := sub.Next(t.Context())
		tb.Check(t, err)
		line, err := m.MarshalJSON()
		tb.Check(t, err)
		tb.Check(t, spammer.Publish(t.Context(), "quake", tb.Count(1, 2)[0]))

		began := time.Now()
		tb.Call(b, admin.Revoke, admin.Target{Target: "spammer"})
		if _, err := own.Next(t.Context()); !errors.Is(err, client.ErrRevoked) || time.Since(began) != 0 {
			t.Fatalf("the live connection got %v after %v", err, time.Since(began))
		}
		synctest.Wait()
		if _, err := sub.Next(t.Context()); !errors.Is(err, client.ErrGap) || !errors.Is(err, client.ErrRevoked) {
			t.Fatalf("an unread event of the revoked publisher gave %v", err)
		}
		verifier, err := client.OpenVerifier(dir)
		tb.Check(t, err)
		if _, err := verifier.Verify(line); !errors.Is(err, client.ErrRevoked) {
			t.Fatalf("offline, its earlier event gave %v", err)
		}
	})
}

func TestRevocationsCoverAllBelowAndSurviveARestart(t *testing.T) {
	b := tb.StartAtHome(t, tb.Loopback(), "", relay.New)
	fresh := tb.Renewing(day, 10*day)
	token, id := invite(b, "fleet", 3)
	first, second := mustEnrol(t, b, token), mustEnrol(t, b, token)
	team := b.Issue("team", tb.Role(identity.RoleIssuer), tb.Publish("quake"), fresh)
	member, bystander := b.Below(team).Issue("member", tb.Publish("quake"), fresh), b.Issue("bystander", tb.Publish("quake"), fresh)
	wantPublish(t, b, nil, b.Below(team).Issue(id, tb.Publish("quake"), fresh)) // a namesake cannot shield the invite
	if done := tb.Call(b, admin.Revoke, admin.Target{Target: id})[0]; done.Kind != "invite" || done.Holders != 2 {
		t.Errorf("got %+v", done)
	}
	tb.Call(b, admin.Revoke, admin.Target{Target: team.Credential.ID().String()})
	b.Stop()
	b.Run("")
	wantPublish(t, b, client.ErrRevoked, first, second, member)
	wantPublish(t, b, nil, bystander)
	_, err := enrol(b, token, tb.NewKey(t), "")
	wantRefusal(t, err, wire.Revoked, "token")
}

// Revocations come from the relay's own store and have no due date, so a relay that
// hears of none for months locks nobody out, and still refuses the revoked.
func TestRevocationsNeverGoOverdue(t *testing.T) {
	tb.Long(t)
	onVirtualClock(t, "", func(t *testing.T, b *tb.Bed) {
		honest, revoked := b.Issue("honest", tb.Publish("quake"), tb.Renewing(day, 400*day)), b.Issue("revoked", tb.Publish("quake"), tb.Renewing(day, 400*day))
		tb.Call(b, admin.Revoke, admin.Target{Target: revoked.Credential.ID().String()})
		time.Sleep(200 * day)
		wantPublish(t, b, nil, honest)
		wantPublish(t, b, client.ErrRevoked, revoked)
	})
}

func rotate(t *testing.T, b *tb.Bed, old *identity.Identity, key ed25519.PrivateKey) (*identity.Identity, error) {
	issued, err := tb.CallAs(b, old, admin.Rotate, admin.Rotation{
		Key: key.Public().(ed25519.PublicKey), Proof: ed25519.Sign(key, admin.RotationMessage(old.Credential.ID())), Overlap: 600,
	})
	if err != nil {
		return nil, err
	}
	cred, err := old.Roots.Verify(issued[0].Credential)
	tb.Check(t, err)
	return &identity.Identity{Key: key, Credential: cred, Roots: old.Roots}, nil
}

func TestAHoldersKeyRotatesWithAnOverlap(t *testing.T) {
	onVirtualClock(t, "", func(t *testing.T, b *tb.Bed) {
		old, key := b.Issue("net", tb.Publish("quake"), tb.Renewing(day, 10*day)), tb.NewKey(t)
		_, err := tb.CallAs(b, old, admin.Rotate, admin.Rotation{Key: key.Public().(ed25519.PublicKey), Proof: make([]byte, 64)})
		wantRefusal(t, err, wire.Invalid, "did not sign")
		_, err = rotate(t, b, old, key)
		tb.Check(t, err)
		next, err := rotate(t, b, old, key) // as after a lost reply
		tb.Check(t, err)
		_, err = rotate(t, b, old, tb.NewKey(t))
		wantRefusal(t, err, wire.Revoked, "already been replaced")
		_, err = rotate(t, b, next, tb.NewKey(t))
		wantRefusal(t, err, wire.Rate, "once an hour")

		wantPublish(t, b, nil, old, next)
		live := b.Dial(old)
		time.Sleep(10*time.Minute + time.Second)
		if err := live.Publish(t.Context(), "quake", tb.Count(0, 1)[0]); !errors.Is(err, client.ErrRevoked) {
			t.Errorf("the old key, after the overlap: %v", err)
		}
		time.Sleep(2 * day)
		wantPublish(t, b, nil, next)
		tb.Call(b, admin.Revoke, admin.Target{Target: old.Credential.ID().String()})
		wantPublish(t, b, client.ErrRevoked, old, next)
	})
}

func TestNewTermsHoldForBothKeysOfARotation(t *testing.T) {
	onVirtualClock(t, "", func(t *testing.T, b *tb.Bed) {
		old := b.Issue("net", tb.Publish("quake"), tb.Renewing(day, 10*day))
		wantPublish(t, b, nil, old)
		tb.Call(b, admin.Grant, admin.Amendment{Target: "net", Terms: admin.Terms{Rate: 70}, Named: []string{"rate"}})
		next, err := rotate(t, b, old, tb.NewKey(t))
		tb.Check(t, err)
		tb.Call(b, admin.Grant, admin.Amendment{Target: "net", Terms: admin.Terms{Burst: 9}, Named: []string{"burst"}})
		for _, id := range []*identity.Identity{old, next} {
			if got := b.Dial(id).Credential().Allowance(); got.Events != 70 || got.Burst != 9 {
				t.Errorf("the allowance is %+v", got)
			}
		}
		time.Sleep(10*time.Minute + time.Second)
		wantPublish(t, b, client.ErrRevoked, old)
	})
}

func TestRotationGainsNothing(t *testing.T) {
	tb.Long(t)
	onVirtualClock(t, "", func(t *testing.T, b *tb.Bed) {
		first := b.Issue("net", tb.Publish("quake"), tb.Renewing(100*day, 50*day))
		time.Sleep(45 * day)
		key := tb.NewKey(t)
		proof := ed25519.Sign(key, admin.RotationMessage(first.Credential.ID()))
		_, err := tb.CallAs(b, first, admin.Rotate, admin.Rotation{Key: key.Public().(ed25519.PublicKey), Proof: proof, Overlap: 86400})
		tb.Check(t, err)
		second, err := rotate(t, b, first, key)
		tb.Check(t, err)
		time.Sleep(2 * time.Hour)
		_, err = rotate(t, b, second, tb.NewKey(t))
		if wantRefusal(t, err, wire.Rate, "stopped working"); strings.Count(b.Log(), "reason=rotate") != 1 {
			t.Errorf("a repeated call was audited again:\n%s", b.Log())
		}

		// Once the first key is forgotten it can be taken up again, which makes a circle.
		time.Sleep(90 * day)
		third, err := rotate(t, b, second, first.Key)
		tb.Check(t, err)
		tb.Call(b, admin.Revoke, admin.Target{Target: "net"})
		wantPublish(t, b, client.ErrRevoked, second, third)
	})
}

func TestRevokingAReplacedIssuerRevokesAllBelowIt(t *testing.T) {
	onVirtualClock(t, "", func(t *testing.T, b *tb.Bed) {
		token, _ := invite(b, "net", 1)
		holder := mustEnrol(t, b, token)
		h, _ := tb.OpenHome(t, b.Home)
		_, err := h.RotateIssuer(home.Rotation{Overlap: day, Now: time.Now()})
		tb.Check(t, err)
		tb.Call(b, admin.Revoke, admin.Target{Target: holder.Credential.Signer().IssuerID})
		wantPublish(t, b, client.ErrRevoked, holder)
	})
}

func TestADelegatesKeyRotatesAndItsHoldersFollow(t *testing.T) {
	onVirtualClock(t, "", func(t *testing.T, b *tb.Bed) {
		fresh := tb.Renewing(day, 10*day)
		team := b.Issue("team", tb.Role(identity.RoleIssuer), tb.Publish("quake"), fresh)
		h, _ := tb.OpenHome(t, b.Home)
		tb.Check(t, h.RecordIssued(team.Credential))
		member := b.Below(team).Issue("member", tb.Publish("quake"), fresh)
		wantPublish(t, b, nil, member)
		next, err := rotate(t, b, team, tb.NewKey(t))
		tb.Check(t, err)
		time.Sleep(time.Hour)
		if issuer := b.Dial(member).Credential().Signer().IssuerID; issuer != next.Credential.ID().String() {
			t.Errorf("the member is under %s", issuer)
		}
		wantPublish(t, b, client.ErrRevoked, b.Below(team).Issue("late", tb.Publish("quake"), fresh))
	})
}

func TestRecoveryFromAStolenIssuerKey(t *testing.T) {
	onVirtualClock(t, "", func(t *testing.T, b *tb.Bed) {
		fresh := tb.Renewing(day, 10*day)
		h, oldOperator := tb.OpenHome(t, b.Home)
		token, _ := invite(b, "fleet", 3)
		enrolled := mustEnrol(t, b, token)
		issued, team := b.Issue("issued", tb.Publish("quake: n = 0"), fresh), b.Issue("team", tb.Role(identity.RoleIssuer), tb.Publish("quake"), fresh)
		tb.Check(t, errors.Join(h.RecordIssued(issued.Credential), h.RecordIssued(team.Credential)))
		member, live := b.Below(team).Issue("member", tb.Publish("quake"), fresh), b.Dial(enrolled)

		promoted := mustEnrol(t, b, token)
		tb.Call(b, admin.Grant, admin.Amendment{Target: promoted.Credential.ID().String(), Terms: admin.Terms{Roles: []identity.Role{identity.RoleAdmin}}, Named: []string{"roles"}})

		// The thief has the issuer's key, and also the key of one honest home.
		stolen, err := h.Issuer()
		tb.Check(t, err)
		minted := b.Issue("minted", tb.Publish("quake"), fresh)
		steps := minted.Credential.Steps()[:1]
		steps[0].Key = issued.Credential.Key()
		widened := *issued
		widened.Credential, err = stolen.Reissue(steps)
		tb.Check(t, err)
		planted := &identity.Identity{Key: tb.NewKey(t), Roots: stolen.Roots}
		steps[0].Key = planted.Key.Public().(ed25519.PublicKey)
		planted.Credential, err = stolen.Reissue(append(steps, team.Credential.Steps()[0]))
		tb.Check(t, err)
		wantPublish(t, b, nil, minted, &widened, planted)

		// As an admin of its own making, it invites itself and trusts a root of its own.
		steps[0].Key, steps[0].Roles = issued.Credential.Key(), []identity.Role{identity.RoleAdmin}
		usurper, elsewhere := *issued, tb.NewOrganisation(t).Issue("elsewhere", tb.Publish("quake"))
		usurper.Credential, err = stolen.Reissue(steps)
		tb.Check(t, err)
		backDoor := token
		backDoor.Secret[0]++
		_, err = tb.CallAs(b, &usurper, admin.Invite, admin.Invitation{
			Terms: admin.Terms{Name: "mole", Publish: []string{"*"}, TTL: 86400, Renewable: 864000}, SecretHash: backDoor.SecretHash(), Uses: 1, Lasts: 60,
		})
		tb.Check(t, err)
		_, err = tb.CallAs(b, &usurper, admin.TrustAdd, admin.Trusted{Key: elsewhere.Roots.Keys()[0], Types: []string{"*"}})
		tb.Check(t, err)
		mole := mustEnrol(t, b, backDoor)
		elsewhere.Roots = identity.NewRoots(elsewhere.Roots.Keys()[0], stolen.Roots.Keys()[0])
		wantPublish(t, b, nil, mole, elsewhere)

		_, err = h.RotateIssuer(home.Rotation{Stolen: true, Now: time.Now()})
		tb.Check(t, err)
		tb.Call(b, admin.Status, admin.None{})
		wantPublish(t, b, client.ErrRevoked, minted, planted, mole, oldOperator, promoted)
		wantPublish(t, b, client.ErrUntrusted, elsewhere)
		wantPublish(t, b, nil, enrolled, issued, member)
		if err := tryPublish(t, b.Config(&widened, ""), 1); !errors.Is(err, client.ErrNotGranted) {
			t.Errorf("the forged grant of an honest key gave %v", err)
		}
		tb.Check(t, live.Publish(t.Context(), "quake", tb.Count(0, 1)[0]))
		_, err = enrol(b, token, tb.NewKey(t), "")
		wantRefusal(t, err, wire.Revoked, "cancelled")
	})
}

func TestTheIssuerAndTheRootRotateUnderLiveTraffic(t *testing.T) {
	onVirtualClock(t, "", func(t *testing.T, b *tb.Bed) {
		fresh := tb.Renewing(30*day, 400*day)
		token, _ := invite(b, "asleep", 1)
		asleep, fixed := tb.MakeHome(t, mustEnrol(t, b, token)), b.Issue("fixed", tb.Publish("quake"), tb.Renewing(30*day, 0))
		reader, pub := b.Dial(b.Issue("reader", tb.Subscribe("quake"), tb.Wide, fresh)), b.Dial(fixed)
		sub, err := reader.Subscribe(t.Context(), "quake", "")
		tb.Check(t, err)
		oldIssuers := b.Issue("late", tb.Publish("quake"), fresh)
		for n, rotate := range []func(*home.Home, home.Rotation) (*identity.Credential, error){(*home.Home).RotateIssuer, (*home.Home).RotateRoot} {
			h, _ := tb.OpenHome(t, b.Home)
			issuer, err := rotate(h, home.Rotation{Overlap: time.Hour, Now: time.Now()})
			tb.Check(t, err)
			time.Sleep(2 * time.Hour)
			tb.Check(t, pub.Publish(t.Context(), "quake", tb.Count(n, n+1)[0]))
			if tb.ExpectCount(t, sub, n, n+1); pub.Credential().Root() != issuer.Root() || pub.Credential().Signer().IssuerID != issuer.ID().String() {
				t.Fatalf("rotation %d did not reach the live publisher", n)
			}
		}
		tb.Check(t, tryPublish(t, atHome(b, asleep), 2))
		tb.ExpectCount(t, sub, 2, 3)
		wantPublish(t, b, client.ErrRevoked, oldIssuers)
	})
}

func TestAnotherRootIsTrustedForNamedTypesUntilRemoved(t *testing.T) {
	tb.Long(t)
	onVirtualClock(t, "[connections]\nkeepalive = \"1h\"", func(t *testing.T, b *tb.Bed) {
		sub, other := b.Watch("*"), tb.NewOrganisation(t)
		guest := other.Issue("guest", tb.Publish("*"), tb.Role(identity.RoleAdmin), tb.Lasting(500*day))
		otherRoot := guest.Roots.Keys()[0]
		guest.Roots = identity.NewRoots(otherRoot, b.Identity.Roots.Keys()[0])
		wantPublish(t, b, client.ErrUntrusted, guest)

		tb.Call(b, admin.TrustAdd, admin.Trusted{Name: "partner", Key: otherRoot, Types: []string{"quake"}})
		pub := b.Dial(guest)
		for n := range 2 {
			tb.Check(t, pub.Publish(t.Context(), "quake", tb.Count(n, n+1)[0]))
			tb.ExpectCount(t, sub, n, n+1)
			time.Sleep(time.Duration(1-n) * 95 * day) // longer than one vouch lasts
		}
		if err := pub.Publish(t.Context(), "flight", tb.Count(0, 1)[0]); !errors.Is(err, client.ErrNotGranted) {
			t.Errorf("a type that was not named gave %v", err)
		}
		_, err := tb.CallAs(b, guest, admin.Status, admin.None{})
		wantRefusal(t, err, wire.NotGranted, "not an admin")

		tb.Call(b, admin.TrustRemove, admin.Target{Target: "partner"})
		if err := pub.Publish(t.Context(), "quake", tb.Count(0, 1)[0]); !errors.Is(err, client.ErrUntrusted) {
			t.Errorf("after the trust was removed: %v", err)
		}
	})
}
