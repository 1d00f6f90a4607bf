package gossip_test

import (
	"crypto/ed25519"
	"fmt"
	"testing"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/records"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

// backUp returns a function that takes the relay back to its present store.
func (n *node) backUp() (restore func()) {
	n.notices()
	saved := must(n.disk.All())
	time.Sleep(time.Minute)
	return func() { n.restore(saved) }
}

func (n *node) restore(saved []records.Record) {
	n.stop()
	time.Sleep(time.Minute)
	n.disk = new(records.Memory)
	for _, r := range saved {
		tb.Check(n.t, n.disk.Put(r.Key, r.Value))
	}
	tb.Check(n.t, n.disk.Put("restored", fmt.Append(nil, time.Now().UnixNano())))
	n.restart()
	time.Sleep(time.Minute)
}

// link has the restored relay speak first. Its neighbour sends what it held when the link began.
func link(restored, neighbour *node) {
	feed := neighbour.Notices.Follow(restored.self().Credential.ID(), make(chan struct{}, 1))
	defer feed.Close()
	for _, notice := range restored.notices() {
		neighbour.hear(notice)
	}
	for notice, ok := feed.Next(); ok; notice, ok = feed.Next() {
		restored.hear(notice.Notice)
	}
	spread(restored, neighbour)
}

func (n *node) order(method admin.Method[admin.ListRequest, admin.ListResult], id *identity.Identity) {
	call(n, method, admin.ListRequest{Target: idOf(id)})
}

func (n *node) trustNew(name string) (guest *identity.Identity) {
	guest = tb.NewOrganisation(n.t).Issue(name)
	call(n, admin.TrustAdd, admin.Trusted{Name: name, Key: guest.Roots.Keys()[0], Types: []string{"quake"}})
	return guest
}

func TestARestoredRelayRelearnsWhatItDecidedAfterTheBackup(t *testing.T) {
	for _, way := range []string{"restored", "store lost", "changed before it links"} {
		t.Run(way, func(t *testing.T) {
			onVirtualClock(t, func(t *testing.T) {
				ours := found(t)
				branch := ours.branch("branch")
				branch.reload(trusting(ours))
				early, late := ours.Issue("revoked early"), ours.Issue("revoked late")
				stays, unbanned, banned := ours.Issue("stays banned"), ours.Issue("unbanned"), ours.Issue("banned late")
				pardoned, flooder := ours.Issue("pardoned", tb.Rate(1, 5)), ours.Issue("flooder", tb.Rate(1, 5))
				kept, removed, rotated := ours.trustNew("kept"), ours.trustNew("removed"), ours.Issue("rotated", tb.Role(identity.RoleAdmin))
				call(ours, admin.Revoke, admin.Target{Target: idOf(early)})
				ours.order(admin.Ban, stays)
				ours.order(admin.Ban, unbanned)
				ours.catch(pardoned)
				slowed := ours.Issue("slowed")
				restore, old := ours.backUp(), ours.notices()

				call(ours, admin.Revoke, admin.Target{Target: idOf(late)})
				call(ours, admin.TrustRemove, admin.Target{Target: "removed"})
				added, key := ours.trustNew("added"), tb.NewKey(t)
				rotation := admin.Rotation{Key: key.Public().(ed25519.PublicKey), Proof: ed25519.Sign(key, admin.RotationMessage(rotated.Credential.ID()))}
				if _, r := try(ours, rotated, admin.Rotate, rotation); r != nil {
					t.Fatal(r)
				}
				call(ours, admin.Grant, admin.Amendment{Target: idOf(slowed), Terms: admin.Terms{Rate: 1}, Named: []string{"rate"}})
				ours.order(admin.Unban, unbanned)
				ours.order(admin.Ban, banned)
				spread(ours, branch)
				branch.restart()
				ours.order(admin.Unban, pardoned)
				ours.catch(flooder)
				spread(ours, branch)

				if restore(); way == "store lost" {
					ours.restore(nil)
				}
				if way == "changed before it links" {
					kept = ours.trustNew("since")
					ours.order(admin.Unban, stays)
					stays = ours.Issue("banned since")
					ours.order(admin.Ban, stays)
					old = append(old, ours.notices()...)
					ours.restart()
				} else {
					for _, notice := range ours.notices() {
						branch.hear(notice)
					}
					branch.want("untrusted", removed)
					branch.want("clean", added, unbanned, pardoned)
				}
				link(ours, branch)
				ours.restart()
				for _, notice := range old {
					ours.hear(notice)
				}
				newcomer := ours.branch("newcomer")
				newcomer.reload(trusting(ours))
				spread(newcomer, ours)
				spread(ours, branch)
				for _, n := range []*node{ours, branch, newcomer} {
					n.want("revoked", early, late, rotated)
					n.want("untrusted", removed)
					n.want("clean", kept, added, unbanned, pardoned)
					n.want("listed", stays, banned)
					if !n.authority.Trust().Outdated(slowed.Credential) {
						t.Error("a change of terms is lost")
					}
				}
				branch.want("listed", flooder)
				if floods := ours.lists.Floods(time.Now()); len(floods) != 1 || floods[0].ID != flooder.Credential.ID() {
					t.Errorf("the floods are %v", floods)
				}
			})
		})
	}
}

func TestRevocationsReachARestoredIssuerThroughARelayThatKnowsNone(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		ours, theirs := found(t), found(t)
		federate(ours, theirs)
		early, late := ours.Issue("early"), ours.Issue("late")
		call(ours, admin.Revoke, admin.Target{Target: idOf(early)})
		restore := ours.backUp()
		call(ours, admin.Revoke, admin.Target{Target: idOf(late)})
		spread(ours, theirs)
		theirs.restart()
		restore()
		between := ours.branch("between")
		spread(ours, between)
		spread(ours, between, theirs)
		ours.want("revoked", early, late)
	})
}

func TestARestoredBranchRelearnsFromTheIssuerAndKeepsItsOwnBans(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		ours := found(t)
		branch, removed, revoked, banned := ours.branch("branch"), ours.trustNew("removed"), ours.Issue("revoked"), ours.Issue("banned")
		spread(ours, branch)
		restore := branch.backUp()
		call(ours, admin.TrustRemove, admin.Target{Target: "removed"})
		call(ours, admin.Revoke, admin.Target{Target: idOf(revoked)})
		branch.order(admin.Ban, banned)
		ours.rotate((*home.Home).RotateRoot, home.Rotation{Overlap: day})
		spread(ours, branch)
		restore()
		link(branch, ours)
		for _, n := range []*node{ours, branch} {
			n.want("untrusted", removed)
			n.want("revoked", revoked)
			n.want("clean", ours.Issue("under the new root", tb.Renewing(day, 0)))
		}
		branch.want("listed", banned)
	})
}

func TestAReplacedIssuerTeachesItsSuccessorNothing(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		ours := found(t)
		restore := ours.backUp()
		guest := ours.trustNew("guest")
		old := ours.notices()
		restore()
		ours.rotate((*home.Home).RotateIssuer, home.Rotation{Overlap: time.Hour})
		for _, notice := range old {
			ours.hear(notice)
		}
		ours.want("untrusted", guest)
	})
}
