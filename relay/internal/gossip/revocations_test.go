package gossip_test

import (
	"crypto/ed25519"
	"encoding/binary"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

func revocation(t *testing.T, by *identity.Identity, subject byte, entries ...string) *wire.Notice {
	return sign(t, by, pla.KindRevocation, pla.StreamID{subject}, marshal(t, admin.Revocation{Revoked: entries}))
}

func invited(label string) tb.Option { return func(c *identity.Claims) { c.Invite = label } }

func TestARevocationCrossesAPartnerAndOutlastsARestart(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		ours, theirs := found(t), found(t)
		far, spammer, honest := ours.branch("far"), ours.Issue("spammer"), ours.Issue("honest")
		federate(ours, theirs)
		call(ours, admin.Revoke, admin.Target{Target: idOf(spammer)})
		spread(ours, theirs, far)
		for _, n := range []*node{theirs, far} {
			n.restart()
			n.want("revoked", spammer)
			n.want("clean", honest)
			// What a client is told has the same effect there.
			trust := n.authority.Trust()
			cred, err := trust.Roots.Verify(spammer.Credential.String())
			if tb.Check(t, err); (identity.Revocations{}).With(trust.Log...).Check(cred) == nil || len(trust.Log[0]) > 80 {
				t.Errorf("clients are told %q", trust.Log)
			}
		}
		if under := call(theirs, admin.Why, admin.Target{Target: idOf(spammer)})[0].RevokedUnder; len(under) != 1 || under[0] != spammer.Credential.Root() {
			t.Errorf("why names the roots %v", under)
		}
		if h, _ := tb.OpenHome(t, far.dir); !must(h.Revoked()).Has(idOf(spammer)) {
			t.Error("the home has no copy for weir verify")
		}
	})
}

func must[Value any](v Value, err error) Value {
	if err != nil {
		panic(err)
	}
	return v
}

func TestAPartnerRevokesOnlyItsOwn(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		ours, theirs, third := found(t), found(t), found(t)
		federate(ours, theirs)
		federate(ours, third)
		own, other, guest := ours.Issue("own", invited("open")), third.Issue("other", invited("open")), theirs.Issue("guest", invited("open"))
		self := ours.self().Credential
		pass, _ := ours.offer(revocation(t, theirs.operator, 1, "invite:open", idOf(own), idOf(other),
			self.ID().String(), self.Signer().IssuerID, self.Root().String(), other.Credential.Root().String()))
		if !pass {
			t.Fatal("the partner's revocation was not passed on")
		}
		ours.want("revoked", guest)
		ours.want("clean", own, other, ours.self(), theirs.Issue("member"))
		trust := ours.authority.Trust()
		for _, id := range []*identity.Identity{own, other, ours.self()} {
			tb.Check(t, identity.Revocations{}.With(trust.Log...).Check(must(trust.Roots.Verify(id.Credential.String()))))
		}
		if len(trust.Revocations()) > 0 {
			t.Errorf("our issuer would sign %q", trust.Revocations())
		}
	})
}

func TestOnlyAnAdminRevokes(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		ours, theirs := found(t), found(t)
		federate(ours, theirs)
		victim, branch := ours.Issue("victim"), ours.branch("branch")
		team := ours.Issue("team", tb.Role(identity.RoleIssuer))
		for _, by := range []*identity.Identity{branch.self(), theirs.self(), team} {
			ours.wantRejected(revocation(t, by, 1, idOf(victim)), wire.NotGranted)
			theirs.wantRejected(revocation(t, by, 1, idOf(victim)), wire.NotGranted)
		}
		ours.wantRejected(revocation(t, ours.operator, 1, "not an id"), wire.Malformed)
		ours.wantRejected(sign(t, ours.operator, pla.KindRevocation, pla.StreamID{}, []byte("[")), wire.Malformed)

		backdated := revocation(t, ours.Issue("temp", tb.Role(identity.RoleAdmin), tb.Lasting(time.Hour)), 1, idOf(victim))
		rules := sign(t, ours.Issue("former", tb.Role(identity.RoleRelay), tb.Lasting(time.Hour)), pla.KindRetention, pla.StreamID{}, []byte("{}"))
		time.Sleep(2 * time.Hour)
		ours.wantIgnored(backdated)
		ours.wantIgnored(rules)

		// No admin takes the organisation down with one notice.
		self := ours.self().Credential
		fatal := revocation(t, ours.operator, 2, self.Root().String(), self.Signer().IssuerID, idOf(ours.operator))
		for _, n := range []*node{ours, branch} {
			n.hear(fatal)
			n.want("clean", victim, ours.operator)
		}
	})
}

func TestAnAdminsRevocationSpreadsFromARelayWithNoIssuer(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		first := found(t)
		branch, old, key := first.branch("branch"), first.Issue("spammer", tb.Renewing(100*day, 100*day)), tb.NewKey(t)
		issued, _ := try(first, old, admin.Rotate, admin.Rotation{Key: key.Public().(ed25519.PublicKey), Proof: ed25519.Sign(key, admin.RotationMessage(old.Credential.ID()))})
		next := &identity.Identity{Credential: must(old.Roots.Verify(issued[0].Credential))}

		temp := first.Issue("temp", tb.Role(identity.RoleAdmin), tb.Lasting(day))
		signed := revocation(t, temp, 1, idOf(old))
		if _, r := try(branch, first.operator, admin.Announce, admin.Announcement{Credential: signed.Chain, Packet: signed.Packet}); r == nil {
			t.Error("one admin announced another's notice")
		}
		if _, r := try(branch, temp, admin.Announce, admin.Announcement{Credential: signed.Chain, Packet: signed.Packet}); r != nil {
			t.Fatal(r)
		}
		branch.restart()
		spread(branch, first)
		branch.want("revoked", old, next)

		// The issuer carries on when the admin's credential has ended, and for as long as it takes.
		time.Sleep(95 * day)
		late := first.branch("late")
		spread(first, late)
		late.want("revoked", old, next)
	})
}

func TestRevocationsMergeByUnion(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		ours := found(t)
		first, second := ours.Issue("first"), ours.Issue("second")
		older := revocation(t, ours.operator, 1, idOf(first))
		time.Sleep(time.Second)
		ours.hear(revocation(t, ours.operator, 1, idOf(second)))
		ours.hear(older)
		ours.want("revoked", first, second)
	})
}

func TestManyRevocationsAreNotSentAgainAndTakeOnlyTheirOwnRoom(t *testing.T) {
	tb.Long(t)
	onVirtualClock(t, func(t *testing.T) {
		ours, theirs := found(t), found(t)
		entries := make([]string, 99_999)
		for i := range entries {
			var id identity.ID
			binary.BigEndian.PutUint32(id[:], uint32(i+1))
			entries[i] = id.String()
		}
		tb.Check(t, theirs.disk.Put("revocation.many", fmt.Appendf(nil, `{"entries":%s}`, marshal(t, entries))))
		theirs.restart()
		federate(ours, theirs)
		spread(theirs, ours)

		last, beyond, own := theirs.Issue("last"), theirs.Issue("beyond"), ours.Issue("own")
		before := theirs.notices()
		call(theirs, admin.Revoke, admin.Target{Target: idOf(last)})
		spread(theirs, ours)
		announced := slices.DeleteFunc(theirs.notices(), func(n *wire.Notice) bool { return slices.Contains(before, n) })
		if len(announced) != 1 || len(announced[0].Packet) > 64<<10 {
			t.Errorf("one more revocation took %d notices", len(announced))
		}
		ours.hear(revocation(t, theirs.operator, 1, idOf(beyond)))
		call(ours, admin.Revoke, admin.Target{Target: idOf(own)})
		told := slices.Sorted(slices.Values(ours.authority.Trust().Log))
		ours.restart()
		ours.want("revoked", last, own)
		ours.want("clean", beyond)
		if again := slices.Sorted(slices.Values(ours.authority.Trust().Log)); len(told) != 4001 || !slices.Equal(told, again) {
			t.Errorf("clients were told %d, and %d after a restart", len(told), len(again))
		}
	})
}
