package gossip_test

import (
	"crypto/ed25519"
	"slices"
	"testing"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

func TestTrustReachesOurRelaysThroughAPartner(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		ours, theirs, third := found(t), found(t), found(t)
		far, guest := ours.branch("far"), third.Issue("guest")
		federate(ours, theirs)
		call(ours, admin.TrustAdd, admin.Trusted{Name: "third", Key: third.rootKey(), Types: []string{"tide"}})
		spread(ours, theirs, far)
		far.restart()
		far.want("clean", guest, theirs.self())
		theirs.want("untrusted", guest)
		if list := call(far, admin.TrustList, admin.None{}); len(list) != 2 {
			t.Errorf("got %+v", list)
		}
		clients, _ := identity.NewRoots(ours.rootKey()).With(time.Now(), far.authority.Trust().Statements)
		must(clients.Verify(guest.Credential.String()))
		if _, r := try(far, far.operator, admin.TrustRemove, admin.Target{Target: "third"}); r == nil || r.Reason != wire.NotGranted {
			t.Errorf("removing at a relay with no issuer gave %v", r)
		}

		before := ours.notices()
		call(ours, admin.TrustRemove, admin.Target{Target: "third"})
		spread(ours, theirs, far)
		far.restart()
		for _, old := range before {
			far.hear(old)
		}
		far.want("untrusted", guest)
		far.want("clean", theirs.self())
	})
}

func (n *node) issuer() *identity.Identity {
	h, _ := tb.OpenHome(n.t, n.dir)
	return must(h.Issuer())
}

func (n *node) rotate(rotate func(*home.Home, home.Rotation) (*identity.Credential, error), r home.Rotation) {
	h, _ := tb.OpenHome(n.t, n.dir)
	r.Now = time.Now()
	must(rotate(h, r))
	n.Organisation = n.Below(n.issuer())
	_, n.operator = tb.OpenHome(n.t, n.dir)
	n.restart()
}

func TestOnlyTheCurrentIssuerNamesRoots(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		ours, elsewhere := found(t), tb.NewOrganisation(t).Issue("elsewhere")
		branch, old, holder := ours.branch("branch"), ours.issuer(), ours.Issue("holder")
		vouch := must(old.Vouch(elsewhere.Roots.Keys()[0], "", []string{"*"}, true, time.Now().Add(90*day)))
		body := marshal(t, authority.TrustBundle{Statements: []string{vouch}})
		for _, by := range []*identity.Identity{ours.self(), ours.operator} {
			branch.wantRejected(sign(t, by, pla.KindTrust, pla.StreamID{}, body), wire.NotGranted)
		}
		branch.hear(sign(t, ours.self(), pla.KindTrust, pla.StreamID{1}, body))
		branch.want("untrusted", elsewhere)

		// Whoever has the old issuer's key signs the highest number that there is.
		outbid := must(wire.SignNotice(old.Key, old.Credential, pla.Header{Kind: pla.KindTrust, Type: "*", First: 1<<63 - 1, Time: time.Now(), Expiry: time.Now().Add(day)}, body))
		branch.hear(outbid)
		branch.want("clean", elsewhere)
		ours.rotate((*home.Home).RotateIssuer, home.Rotation{Overlap: time.Hour})
		spread(ours, branch)
		branch.restart()
		branch.hear(outbid)
		branch.want("untrusted", elsewhere)
		branch.want("clean", holder)
		time.Sleep(time.Hour)
		branch.want("revoked", holder)
	})
}

func TestAnAdminsOldKeyEndsAtOurOtherRelays(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		ours, key := found(t), tb.NewKey(t)
		branch, old := ours.branch("branch"), ours.operator
		call(ours, admin.Rotate, admin.Rotation{Key: key.Public().(ed25519.PublicKey), Proof: ed25519.Sign(key, admin.RotationMessage(old.Credential.ID())), Overlap: 60})
		spread(ours, branch)
		branch.want("clean", old)
		time.Sleep(time.Minute)
		branch.want("revoked", old)
	})
}

func TestAStolenIssuerIsRevokedEverywhere(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		ours, theirs := found(t), found(t)
		federate(ours, theirs)
		minted, branch := ours.Issue("minted"), ours.branch("branch")
		ours.rotate((*home.Home).RotateIssuer, home.Rotation{Stolen: true})
		spread(branch, ours, theirs)
		for _, n := range []*node{branch, theirs} {
			n.want("revoked", minted)
			n.want("clean", ours.self())
		}
	})
}

func TestANewRootReachesOurRelays(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		ours := found(t)
		near, far, asleep := ours.branch("near", tb.Renewing(day, 9*day)), ours.branch("far"), ours.branch("asleep")
		ours.rotate((*home.Home).RotateRoot, home.Rotation{Overlap: day})
		newcomer := ours.Issue("newcomer", tb.Renewing(day, 0))
		spread(ours, near, far)
		asleep.want("untrusted", newcomer)
		asleep.authority.LearnSuccessions(time.Now(), far.authority.Trust().Statements)

		known, r := ours.authority.Authenticate(time.Now(), near.self().Credential, false)
		if r != nil {
			t.Fatal(r)
		}
		tb.Check(t, near.authority.Adopt(time.Now(), known.Credential.String()))
		for _, n := range []*node{near, far, asleep} {
			n.restart()
			n.want("clean", newcomer)
		}
		if near.self().Credential.Root() != newcomer.Credential.Root() {
			t.Error("the renewed relay is still under the old root")
		}
	})
}

func TestARelayAdoptsOnlyItsOwnRenewal(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		ours, theirs := found(t), found(t)
		branch := ours.branch("branch", tb.Renewing(day, 9*day))
		federate(ours, theirs)
		spread(ours, branch)
		first := branch.self().Credential
		time.Sleep(20 * time.Hour)

		claims := first.Claims()
		claims.IssuedAt, claims.Expires = time.Now(), time.Now().Add(9*day)
		team := ours.Issue("team", tb.Role(identity.RoleIssuer), tb.Role(identity.RoleRelay))
		for name, cred := range map[string]*identity.Credential{
			"a delegate's": must(team.Issue(first.Key(), claims)),
			"a partner's":  must(theirs.issuer().Issue(first.Key(), claims)),
			"another key":  must(ours.issuer().Issue(tb.NewKey(t).Public().(ed25519.PublicKey), claims)),
		} {
			if branch.authority.Adopt(time.Now(), cred.String()) == nil {
				t.Errorf("adopted %s", name)
			}
		}
		known, _ := ours.authority.Authenticate(time.Now(), first, false)
		for _, cred := range []*identity.Credential{known.Credential, first} {
			tb.Check(t, branch.authority.Adopt(time.Now(), cred.String()))
		}
		time.Sleep(20 * time.Hour)
		branch.restart()

		// As `weir renew` does, beside the running relay.
		known, _ = ours.authority.Authenticate(time.Now(), branch.self().Credential, false)
		h, _ := tb.OpenHome(t, branch.dir)
		tb.Check(t, h.SaveCredential(known.Credential))
		if self := branch.authority.Refresh(time.Now()).Self; !self.Expires().After(time.Now().Add(23*time.Hour)) || !slices.Equal(self.Key(), first.Key()) {
			t.Errorf("the relay's credential ends at %v", self.Expires())
		}
	})
}
