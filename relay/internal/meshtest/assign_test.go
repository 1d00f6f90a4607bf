package meshtest

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/typerecord"
	"github.com/weir-relay/weir/internal/wire"
)

const junk = `{"type":"object","required":["junk"]}`

func (n *node) reassignQuake(by, to *identity.Identity) error {
	_, err := as(n, by, func(ctx context.Context, c *adminclient.Conn) (*typerecord.Type, error) {
		return adminclient.ReassignType(ctx, c, "quake", to.Credential.ID().String())
	})
	return err
}

func (n *node) retire(by *identity.Identity, name string) error {
	_, err := as(n, by, func(ctx context.Context, c *adminclient.Conn) (*typerecord.Type, error) {
		return adminclient.RetireType(ctx, c, name)
	})
	return err
}

func TestClaimingANameThatOthersPublishNeedsAnAdmin(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		row := w.row("", "", "")
		squatter := w.Issue("squatter", tb.Publish("*"))
		tb.Check(t, row[0].offer("quake.deep", `{"mag":5}`))
		settle()
		for _, n := range row {
			for _, name := range []string{"quake", "quake.deep"} {
				w.wantRefused(n.tryCreate(squatter, definitionOf(name, junk)), wire.NotGranted, "needs an admin")
			}
		}
		// A client need not ask for a draft.
		request := w.recordOf(time.Now(), squatter, row[0].Identity, definitionOf("quake", junk)).Definition
		_, err := tb.CallAs(row[0].Bed, squatter, admin.TypePut, request)
		w.wantRefused(err, wire.NotGranted, "needs an admin")

		// These bind nobody else.
		row[0].create(squatter, definitionOf("quake.deep.mine", junk))
		tb.Check(t, row[0].Dial(squatter).Publish(tb.Context(t), "tide", tb.Event(`{"n":1}`)))
		settle()
		row[2].create(squatter, definitionOf("tide", junk))
		row[2].create(w.Issue("admin", tb.Role(identity.RoleAdmin), tb.Publish("*")), definitionOf("quake", magnitudes))
		settle()
		row[0].wantFound(w.operator, "", "quake", "quake.deep.mine", "tide")
	})
}

func TestAClaimAtARelayThatKnewNoPublisherShutsNobodyOut(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		a, squatter := w.relay("a", ""), w.Issue("squatter", tb.Publish("quake"))
		tb.Check(t, a.offer("quake", `{"mag":5}`))
		time.Sleep(time.Minute)
		late := w.relay("late", "", "a")
		late.create(squatter, definitionOf("quake", junk))
		settle()
		tb.Check(t, a.offer("quake", `{"mag":5}`))
		wantTally(t, a.peer("late").WeRefused, wire.NotGranted, "needs an admin")
		tb.Check(t, a.reassignQuake(w.operator, w.operator))
		settle()
		tb.Check(t, late.offer("quake", `{"mag":5}`))
	})
}

func TestAnOwnerCannotUndoAnAdminsOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		hub := w.hub()
		edge := w.relay("edge", "", "relay")
		squatter, heir := w.Issue("squatter", tb.Publish("quake")), w.Issue("heir", tb.Publish("quake"))
		other := w.Issue("another admin", tb.Role(identity.RoleAdmin))
		hub.create(squatter, definitionOf("quake", junk))
		settle()
		old := wantOwner(squatter, "quake", edge).Record()

		// The admin is out of the issuer's reach, while the owner has new versions confirmed.
		hub.cableTo(edge).cut()
		w.wantRefused(edge.retire(heir, "quake"), wire.NotGranted, "belongs to")
		tb.Check(t, edge.retire(other, "quake"))
		for range 3 {
			tb.Check(t, hub.change(squatter, "quake", func(d *typerecord.Definition) { d.End = d.End.Add(time.Hour) }))
		}
		hub.cableTo(edge).mend()
		time.Sleep(relink)
		for _, n := range []*node{hub, edge} {
			tb.Check(t, n.offer("quake", `{"mag":11}`))
			w.wantRefused(n.tryCreate(squatter, definitionOf("quake", junk)), wire.NotGranted, "not available")
		}

		tb.Check(t, hub.reassignQuake(w.operator, heir))
		settle()
		edge.create(heir, definitionOf("quake", magnitudes))
		settle()
		hub.restart()
		time.Sleep(relink)
		assigned := wantOwner(heir, "quake", hub, edge)
		if !assigned.FullyConfirmed() {
			t.Error("the new owner's type is not confirmed")
		}

		// Nor does it help to borrow the order, or to write one.
		borrowed, r := old, hub.intrude()
		borrowed.Order = assigned.Record().Order
		d := definitionOf("quake", junk)
		d.Assign = &typerecord.Assignment{Time: time.Now(), Owner: squatter.Credential.ID(), OwnerName: "squatter", Claimant: "squatter"}
		for _, record := range []typerecord.Record{old, borrowed, w.recordOf(time.Now(), squatter, r.id, d)} {
			r.send(wire.KindType, record.Encode())
		}
		settle()
		wantOwner(heir, "quake", hub, edge)
	})
}

func TestAReassignedTypeKeepsItsSchemaAndSubtypes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		hub := w.hub()
		edge := w.relay("edge", "", "relay")
		owner, heir := w.Issue("owner", tb.Publish("quake")), w.Issue("heir", tb.Publish("quake"))
		other := w.Issue("another admin", tb.Role(identity.RoleAdmin))
		hub.create(owner, definitionOf("quake", magnitudes))
		hub.create(owner, definitionOf("quake.deep", depths))
		tb.Check(t, hub.reassignQuake(other, heir))
		settle()
		wantOwner(heir, "quake", hub, edge)
		w.wantRefused(edge.change(owner, "quake", func(*typerecord.Definition) {}), wire.NotGranted, "belongs to")
		tb.Check(t, edge.change(heir, "quake", func(d *typerecord.Definition) { d.Description = "second" }))
		settle()
		w.wantRefused(hub.offer("quake.deep", `{"depth":1}`), wire.Schema, "mag")

		hub.revoke(other)
		settle()
		if shown := wantOwner(heir, "quake", edge, hub); shown.Description != "second" || shown.Issuer == nil {
			t.Errorf("once the admin is revoked: %+v", shown)
		}
	})
}

func TestAnAdminOrdersOnlyItsOwnOrganisationsTypes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		hub, partner := w.hub(), tb.NewOrganisation(t)
		owner, ours := partner.Issue("owner", tb.Publish("*")), w.Issue("ours", tb.Publish("*"))
		theirs, theirAdmin := partner.Issue("theirs", tb.Role(identity.RoleRelay)), partner.Issue("admin", tb.Role(identity.RoleAdmin), tb.Publish("*"))
		ask(hub, admin.TrustAdd, admin.Trusted{Name: "partner", Key: owner.Roots.Keys()[0], Types: []string{"tide", "quake", "wind"}})
		hub.create(ours, definitionOf("quake", magnitudes))
		tb.Check(t, hub.offer("wind", `{}`))
		time.Sleep(time.Second)
		r := hub.intrude()
		r.send(wire.KindType, w.recordOf(time.Now(), owner, theirs, definitionOf("tide", depths)).Encode())
		r.send(wire.KindType, w.recordOf(time.Now(), theirAdmin, theirs, definitionOf("wind", junk)).Encode())
		settle()
		hub.wantFound(w.operator, "", "quake", "tide")
		w.wantRefused(hub.retire(w.operator, "tide"), wire.NotGranted, "another organisation's")
		for _, name := range []string{"tide", "quake"} {
			d := definitionOf(name, "{}")
			d.Retired, d.Assign = true, &typerecord.Assignment{Time: time.Now(), Owner: theirAdmin.Credential.ID(), OwnerName: "admin", Claimant: "owner"}
			r.send(wire.KindType, w.recordOf(time.Now(), theirAdmin, theirs, d).Encode())
		}
		settle()
		hub.wantFound(w.operator, "", "quake")
	})
}
