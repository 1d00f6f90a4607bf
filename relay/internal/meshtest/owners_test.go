package meshtest

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/typerecord"
	"github.com/weir-relay/weir/internal/wire"
)

// relink is long enough for a cut link to be dialled again.
const relink = 20 * time.Second

func TestOwnersWhoRaceInAPartitionEndAsOne(t *testing.T) {
	for name, first := range map[string]int{"the larger side is first": 0, "the lone relay is first": 2} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				row := w.row("", "", "")
				winner, loser := w.Issue("winner", tb.Publish("quake")), w.Issue("loser", tb.Publish("quake"))
				row[1].cableTo(row[2]).cut()
				row[first].create(winner, definitionOf("quake", magnitudes))
				time.Sleep(time.Second)
				losing := row[2-first]
				losing.create(loser, definitionOf("quake", depths))
				tb.Check(t, losing.change(loser, "quake", func(*typerecord.Definition) {})) // a higher version is no better claim
				row[1].cableTo(row[2]).mend()
				time.Sleep(relink)
				wantOwner(winner, "quake", row...)
				tb.Check(t, losing.offer("quake", `{"mag":1}`))
				w.wantRefused(losing.change(loser, "quake", func(*typerecord.Definition) {}), wire.NotGranted, `belongs to "winner"`)
				if !strings.Contains(losing.Log(), "loser=loser") {
					t.Errorf("the log does not tell:\n%s", losing.Log())
				}
				w.wantNobodyPunished()
			})
		})
	}
}

func TestABackdatedClaimTakesNoConfirmedName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		hub := w.hub()
		edge := w.relay("edge", "", "relay")
		owner, thief := w.Issue("owner", tb.Publish("quake")), w.Issue("thief", tb.Publish("quake"))
		edge.create(owner, definitionOf("quake", magnitudes))
		settle()
		if shown := wantOwner(owner, "quake", edge, hub); shown.Issuer == nil || shown.Relay.By.ID() != edge.id() {
			t.Fatalf("it is not confirmed, or has lost its countersignature: %+v", shown)
		}
		hub.restart()
		wantOwner(owner, "quake", hub)
		hub.stop()
		tb.Check(t, edge.change(owner, "quake", func(d *typerecord.Definition) { d.Description = "second" }))

		r := edge.intrude()
		r.send(wire.KindType, w.recordOf(time.Now().Add(-time.Hour), thief, r.id, definitionOf("quake", depths)).Encode())
		settle()
		wantOwner(owner, "quake", edge)
		hub.restart()
		time.Sleep(relink)

		// What the issuer has seen does not rest on the relay that countersigned it.
		hub.revoke(edge.Identity)
		settle()
		if shown := wantOwner(owner, "quake", hub); shown.Description != "second" {
			t.Errorf("the update is lost: %+v", shown.Definition)
		}
		hub.revoke(owner)
		hub.create(thief, definitionOf("quake", depths))
	})
}

func TestATypeEndsWithItsOwnersRevocation(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		row := w.row("", "", "")
		owner := w.Issue("owner", tb.Publish("quake"))
		row[0].create(owner, definitionOf("quake", magnitudes))
		settle()
		row[0].revoke(owner)
		settle()
		row[2].wantFound(w.operator, "")
		tb.Check(t, row[2].offer("quake", `{}`))
	})
}

func TestAdviceLeavesOutAHiddenParent(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		a, owner := w.relay("a", ""), w.Issue("owner", tb.Publish("quake"))
		a.create(owner, definitionOf("quake", magnitudes, "owner"))
		a.create(owner, definitionOf("quake.deep", depths))
		c := a.Dial(w.Issue("reader", tb.Subscribe("quake"), tb.Wide))
		defer c.Close()
		_, err := c.Subscribe(tb.Context(t), "quake.deep", "dept > 5")
		w.wantRefused(err, wire.Schema, `did you mean "depth"`)
		_, err = c.Subscribe(tb.Context(t), "quake.deep", "magg > 5")
		tb.Check(t, err)
	})
}

func TestARelayAloneMakesNoType(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		a := w.relay("a", "")
		r, now := a.intrude(), time.Now()
		owner, stranger := w.Issue("owner", tb.Publish("quake")), tb.NewOrganisation(t).Issue("stranger", tb.Publish("quake"))
		d := definitionOf("quake", magnitudes)
		for _, record := range []typerecord.Record{
			w.recordOf(now, r.id, r.id, d),
			w.recordOf(now, stranger, r.id, d),
			w.recordOf(now, w.Issue("filtered", tb.Publish("quake: mag > 1")), r.id, d),
			w.recordOf(now.Add(-30*time.Hour), owner, r.id, d), // before its credential
			w.recordOf(now.Add(10*time.Minute), owner, r.id, d),
			w.recordOf(now, owner, owner, d),
			w.recordOf(now, owner, r.id, definitionOf("quake", `{"$ref":"other.json"}`)),
		} {
			r.send(wire.KindType, record.Encode())
		}
		settle()
		a.wantFound(w.operator, "")
		r.wantSpared()

		forged := w.recordOf(now, owner, r.id, d)
		forged.Definition.Packet = altered(forged.Definition.Packet, []byte("Felt"))
		r.send(wire.KindType, forged.Encode())
		r.wantBlamed(wire.BadSignature, "forged type")
	})
}

func TestAPartnerOwnsOnlyWhatItIsTrustedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		hub, partner := w.hub(), tb.NewOrganisation(t)
		owner, theirs := partner.Issue("owner", tb.Publish("*")), partner.Issue("theirs", tb.Role(identity.RoleRelay))
		ask(hub, admin.TrustAdd, admin.Trusted{Name: "partner", Key: owner.Roots.Keys()[0], Types: []string{"tide"}})
		r := hub.intrude()
		for name, relay := range map[string]*identity.Identity{"tide": theirs, "quake": theirs, "tide.ours": r.id} {
			r.send(wire.KindType, w.recordOf(time.Now(), owner, relay, definitionOf(name, depths)).Encode())
		}
		settle()
		hub.wantFound(w.operator, "", "tide")
		if shown := wantOwner(owner, "tide", hub); shown.Issuer != nil {
			t.Error("our issuer has confirmed a partner's type")
		}
		ask(hub, admin.TrustRemove, admin.Target{Target: "partner"})
		settle()
		hub.wantFound(w.operator, "")
	})
}

func TestATypeIsCollectedWithItsModel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		hub, owner := w.hub(), w.Issue("owner", tb.Publish("quake"))
		d := definitionOf("quake", "{}")
		d.End = time.Now().Add(20 * time.Second)
		hub.create(owner, d)
		hub.publisher().post("quake", tb.Count(0, 3000)...)
		hub.restart()
		stored := func() (kinds []string) {
			for _, r := range ask(hub, admin.Backup, admin.None{}) {
				if kind, _, _ := strings.Cut(r.Key, "."); kind == "type" || kind == "model" {
					kinds = append(kinds, kind)
				}
			}
			return kinds
		}
		before := stored()
		time.Sleep(time.Until(d.End) + time.Second)
		if after := stored(); len(before) != 2 || len(after) > 0 {
			t.Errorf("the store had %v, and has %v", before, after)
		}
	})
}
