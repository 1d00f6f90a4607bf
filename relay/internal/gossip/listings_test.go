package gossip_test

import (
	"bytes"
	"compress/flate"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weir-relay/weir/blacklist/evidence"
	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/records"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// prove has id flood with packets of one event, and returns the evidence.
func prove(t *testing.T, id *identity.Identity) []byte {
	var w evidence.Witness
	for i := 0; ; i++ {
		now := time.Now().Add(time.Duration(i) * 12_345)
		h := pla.Header{Kind: pla.KindEvents, Credential: id.Credential.Hash(), Type: "quake", First: uint64(i), Time: now, Expiry: time.Now().Add(time.Minute)}
		var p pla.Packet
		tb.Check(t, p.Parse(must(pla.NewSigner(id.Key).Sign(nil, h, [][]byte{{1}}))))
		if proof, _ := w.Note(&p, id.Credential); proof != nil {
			return proof
		}
	}
}

// catch does as the gate does when id floods, with a verdict that lasts an hour.
func (n *node) catch(id *identity.Identity) {
	n.ladder.Escalate(admin.Verdict{ID: id.Credential.ID(), Rule: admin.RuleFlood, Time: time.Now(), Evidence: prove(n.t, id)})
	n.lists.Flush()
}

// accuse signs a listing that is to last for ever.
func accuse(t *testing.T, by *identity.Identity, proof []byte) *wire.Notice {
	time.Sleep(time.Second)
	body := bytes.NewBufferString(`{"flood":{"until":"9999-01-01T00:00:00Z"}}` + "\n")
	w := must(flate.NewWriter(body, flate.BestSpeed))
	must(w.Write(proof))
	tb.Check(t, w.Close())
	return sign(t, by, pla.KindListing, pla.StreamID{1}, body.Bytes())
}

func trusting(n *node) string { return fmt.Sprintf("[mesh]\ntrust_listings = [%q]", idOf(n.self())) }

func TestEvidenceListsAtAStrangerUntilItIsRetractedOrEnds(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		ours, theirs := found(t), found(t)
		federate(ours, theirs)
		pardoned, served := ours.Issue("pardoned", tb.Rate(1, 5)), ours.Issue("served", tb.Rate(1, 1000))
		ours.catch(pardoned)
		ours.catch(served)
		spread(ours, theirs)
		theirs.restart()
		theirs.want("listed", pardoned, served)
		ours.want("clean", pardoned) // where it is only throttled
		f := call(theirs, admin.Why, admin.Target{Target: idOf(pardoned)})[0].Findings
		if len(f) != 1 || f[0].From != ours.self().Credential.ID() || !f[0].Proven || f[0].Undo != "weir unban "+idOf(pardoned) {
			t.Errorf("got %+v", f)
		}

		before := ours.notices()
		call(ours, admin.Unban, admin.ListRequest{Target: idOf(pardoned)})
		ours.restart()
		spread(ours, theirs)
		theirs.restart()
		for _, old := range before {
			theirs.hear(old)
		}
		theirs.want("clean", pardoned)
		theirs.want("listed", served)
		time.Sleep(time.Hour)
		theirs.want("clean", served)
	})
}

func TestOldEvidenceListsNeitherForEverNorAfterAnUnban(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		ours := found(t)
		hostile, flooder := ours.branch("hostile").self(), ours.Issue("flooder", tb.Rate(1, 5))
		ours.reload("[ladder]\nlist = \"2h\"")
		proof := prove(t, flooder)
		for _, want := range []string{"listed", "listed", "clean"} {
			ours.hear(accuse(t, hostile, proof))
			ours.want(want, flooder)
			time.Sleep(time.Hour)
		}

		proof = prove(t, flooder)
		ours.hear(accuse(t, hostile, proof))
		if out := call(ours, admin.Unban, admin.ListRequest{Target: idOf(flooder)})[0]; len(out.Removed) != 1 {
			t.Errorf("got %+v", out)
		}
		ours.restart()
		ours.hear(accuse(t, ours.branch("accomplice").self(), proof))
		ours.want("clean", flooder)
		ours.hear(accuse(t, hostile, prove(t, flooder)))
		ours.want("listed", flooder)
		call(ours, admin.Allow, admin.ListRequest{Target: idOf(flooder)})
		ours.want("clean", flooder)
	})
}

func TestFalseEvidenceIsRejectedAndDoubtfulEvidenceGoesNoFurther(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		ours := found(t)
		hostile, victim, flooder := ours.branch("hostile").self(), ours.Issue("victim", tb.Rate(1, 5)), ours.Issue("flooder", tb.Rate(1, 5))
		proof := prove(t, flooder)
		ours.wantRejected(accuse(t, hostile, bytes.Replace(proof, []byte(idOf(flooder)), []byte(idOf(victim)), 1)), wire.BadSignature)
		ours.wantRejected(accuse(t, hostile, bytes.Replace(proof, []byte(flooder.Credential.String()), []byte(victim.Credential.String()), 1)), wire.BadSignature)
		ours.wantRejected(accuse(t, hostile, make([]byte, 2<<20)), wire.Malformed)
		for _, body := range []string{"", `{"flood":{}}`, `{"opinions":[{"key":"no such key"}]}`} {
			ours.wantRejected(sign(t, hostile, pla.KindListing, pla.StreamID{2}, []byte(body)), wire.Malformed)
		}
		ours.wantIgnored(accuse(t, hostile, prove(t, tb.NewOrganisation(t).Issue("stranger", tb.Rate(1, 5)))))
		boss := ours.Issue("boss", tb.Role(identity.RoleAdmin), tb.Rate(1, 5))
		ours.hear(accuse(t, hostile, prove(t, boss)))
		ours.want("clean", victim, flooder, boss)
	})
}

// A partner cannot tell who issued a step that was renewed in its issuer's stead.
func TestEvidenceUnderADelegateHoldsAtAPartner(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		ours, theirs := found(t), found(t)
		federate(ours, theirs)
		member := ours.Below(ours.Issue("team", tb.Role(identity.RoleIssuer), tb.Rate(1, 5))).Issue("member")
		member.Credential = must(ours.issuer().Reissue(member.Credential.Steps()[:2]))
		ours.catch(member)
		spread(ours, theirs)
		theirs.want("listed", member)
	})
}

func TestOpinionsCountOnlyFromTrustedRelays(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		ours := found(t)
		between, far := ours.branch("between"), ours.branch("far")
		banned, imported := ours.Issue("banned"), ours.Issue("imported")
		neighbour := ours.Issue("neighbour", tb.Role(identity.RoleRelay), tb.Role(identity.RoleAdmin))
		for _, target := range []string{idOf(banned), "203.0.113.0/24", idOf(far.self())} {
			call(ours, admin.Ban, admin.ListRequest{Target: target, Reason: "ticket 4711", PublicReason: "adverts\x1b[2J"})
		}
		for batch := range lists.Pack(slices.Values([]lists.Listing{{Key: lists.Key{ID: idOf(imported)}}})) {
			call(ours, admin.ListStage, admin.Part{Upload: "u", Batch: batch})
		}
		call(ours, admin.ListImport, admin.Import{List: "drop", Upload: "u", Parts: 1})
		ours.lists.Blame(time.Now(), neighbour.Credential, "it forged a packet", time.Now().Add(time.Duration(ours.rules().Ladder.List)))
		ours.want("listed", neighbour, imported)
		spread(ours, between, far)
		far.want("clean", banned, neighbour)

		far.reload(trusting(ours))
		far.restart()
		far.want("listed", banned, neighbour)
		far.want("clean", imported, far.self())
		between.want("clean", banned)
		if f := call(far, admin.Why, admin.Target{Target: "203.0.113.9"})[0].Findings; len(f) != 1 || f[0].FromName != "relay" || f[0].Proven || f[0].Reason != "adverts [2J" || f[0].PublicReason != f[0].Reason {
			t.Errorf("got %+v", f)
		}
		far.reload("")
		far.want("clean", banned)
		far.reload(trusting(ours))

		call(ours, admin.Unban, admin.ListRequest{Target: idOf(neighbour)})
		time.Sleep(30 * day) // a ban with no end outlasts its notices
		spread(ours, between, far)
		far.want("listed", banned)
		far.want("clean", neighbour)
	})
}

func TestAnOpinionEndsByAnUnbanAtEitherEndOrWithItsRelay(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		ours := found(t)
		origin, party := ours.branch("origin"), ours.Issue("party")
		ours.reload(trusting(origin))
		step := func(n *node, method admin.Method[admin.ListRequest, admin.ListResult], want string) {
			t.Helper()
			call(n, method, admin.ListRequest{Target: idOf(party)})
			for range 2 {
				spread(origin, ours)
				ours.want(want, party)
				origin.restart()
				ours.restart()
			}
		}
		step(origin, admin.Ban, "listed")
		step(ours, admin.Unban, "clean")
		step(origin, admin.Unban, "clean")
		step(origin, admin.Ban, "listed")

		// A relay that has lost its store relearns the listings of its own that a neighbour brings back.
		spread(origin, ours)
		origin.disk = new(records.Memory)
		origin.restart()
		spread(origin, ours)
		origin.want("listed", party)
		step(origin, admin.Unban, "clean")

		step(origin, admin.Ban, "listed")
		call(ours, admin.Revoke, admin.Target{Target: idOf(origin.self())})
		spread(origin, ours)
		ours.want("clean", party)
	})
}

func TestOneRelayCannotUseUpTheRoomForListings(t *testing.T) {
	tb.Long(t)
	onVirtualClock(t, func(t *testing.T) {
		ours := found(t)
		greedy, honest, flooder := ours.branch("greedy"), ours.branch("honest"), ours.Issue("flooder", tb.Rate(1, 5))
		ours.reload(trusting(greedy))
		const pages, perPage = 20, 3000
		for page := range pages {
			var charges [][]byte
			for i := range perPage {
				charges = append(charges, fmt.Appendf(nil, `{"key":"10.%d.%d.%d"}`, page, i>>8, i&255))
			}
			ours.hear(sign(t, greedy.self(), pla.KindListing, pla.StreamID{byte(page)}, fmt.Appendf(nil, `{"opinions":[%s]}`, bytes.Join(charges, []byte(",")))))
		}
		if n := ours.lists.Listings(); n < 4096 || n == pages*perPage {
			t.Errorf("%d listings were adopted", n)
		}
		honest.catch(flooder)
		spread(honest, ours)
		ours.want("listed", flooder)
	})
}
