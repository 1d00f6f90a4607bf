package meshtest

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/typerecord"
	"github.com/weir-relay/weir/internal/wire"
)

func TestATypeIsFoundAndEnforcedFarAwayUntilItsEnd(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		row := w.row("", "", "")
		a, far := row[0], row[2]
		owner, reader, stranger := w.Issue("owner", tb.Publish("quake")), w.Issue("reader", tb.Subscribe("quake")), w.Issue("stranger", tb.Subscribe("tide"))
		d := definitionOf("quake", magnitudes)
		d.Start, d.End = time.Now().Add(10*time.Second), time.Now().Add(40*time.Second)
		a.create(owner, d)
		settle()
		w.wantRefused(far.offer("quake", `{"mag":5}`), wire.Schema, "starts at")

		a.stop()
		far.restart() // with no memory
		late := w.relay("late", "", far.name)
		time.Sleep(10 * time.Second)
		for _, n := range []*node{far, late} {
			n.wantFound(reader, "FELT qua", "quake")
			n.wantFound(reader, "felt tide")
			n.wantFound(stranger, "")
			if shown := wantOwner(owner, "quake", n); shown.Relay.By.ID() != a.id() {
				t.Errorf("countersigned by %s", shown.Relay.By.Name())
			}
			tb.Check(t, n.offer("quake", `{"mag":5}`))
			w.wantRefused(n.offer("quake", `{"mag":11}`), wire.Schema, "mag")
			w.wantRefused(n.offer("quake.deep", `{}`), wire.Schema, "mag")
			w.wantRefused(n.askQuakes(reader, "magg > 5"), wire.Schema, "did you mean")
			w.wantRefused(n.askQuakes(reader, "mag > 0.1"), wire.BlackHole, "declared values")
		}

		time.Sleep(time.Until(d.End) + time.Second)
		far.wantFound(w.operator, "")
		tb.Check(t, far.offer("quake", `{"mag":11}`))
		heir := w.Issue("heir", tb.Publish("quake"))
		tb.Check(t, far.reassignQuake(w.operator, heir))
		far.create(heir, definitionOf("quake", depths))
		settle()
		wantOwner(heir, "quake", row[1], far, late)
	})
}

func TestAnOwnerExtendsAndRetires(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		row := w.row("", "")
		a, b := row[0], row[1]
		owner, other := w.Issue("owner", tb.Publish("quake")), w.Issue("other", tb.Publish("quake"))
		d := definitionOf("quake", magnitudes)
		d.End = time.Now().Add(5 * time.Second)
		a.create(owner, d)
		settle()
		tb.Check(t, b.change(owner, "quake", func(d *typerecord.Definition) { d.End = d.End.Add(time.Hour) }))
		w.wantRefused(b.change(owner, "quake", func(d *typerecord.Definition) { d.Schema = []byte(depths) }), wire.Schema, "optional")
		w.wantRefused(b.change(owner, "quake", func(d *typerecord.Definition) { d.Start = time.Now().Add(time.Minute) }), wire.Invalid, "started already")
		// The client checks only the name, which is no proof.
		namesake := w.Issue("owner", tb.Publish("quake"))
		w.wantRefused(b.change(namesake, "quake", func(d *typerecord.Definition) { d.Retired = true }), wire.NotGranted, "belongs to")
		settle()
		w.wantRefused(a.offer("quake", `{}`), wire.Schema, "mag")

		tb.Check(t, b.change(owner, "quake", func(d *typerecord.Definition) { d.Retired = true }))
		settle()
		a.wantFound(owner, "")
		tb.Check(t, a.offer("quake", `{}`))
		w.wantRefused(a.tryCreate(other, definitionOf("quake", depths)), wire.NotGranted, "not available")
		w.wantRefused(a.tryCreate(owner, definitionOf("quake", depths)), wire.NotGranted, "needs an admin")
		tb.Check(t, a.reassignQuake(w.operator, owner))
		a.create(owner, definitionOf("quake", depths))
		settle()
		w.wantRefused(b.offer("quake", `{"mag":5}`), wire.Schema, "depth")
	})
}

func TestAHiddenTypeLooksLikeNone(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		a := w.relay("a", "")
		owner, friend, outsider := w.Issue("owner", tb.Publish("quake")), w.Issue("friend"), w.Issue("outsider", tb.Publish("quake"), tb.Subscribe("quake"), tb.Wide)
		elsewhere := w.Issue("elsewhere", tb.Publish("tide"))
		probe := func() string {
			_, shown := a.show(outsider, "quake")
			return fmt.Sprint(shown, a.askQuakes(outsider, "magg > 5"), a.askQuakes(outsider, "mag = 'x'"),
				a.change(outsider, "quake", func(*typerecord.Definition) {}), a.tryCreate(elsewhere, definitionOf("quake", depths)))
		}
		before := probe()
		a.create(owner, definitionOf("quake", magnitudes, "friend"))
		if after := probe(); after != before {
			t.Errorf("it shows:\n%s\n%s", before, after)
		}
		a.wantFound(outsider, "")
		a.wantFound(friend, "", "quake")
		a.wantFound(owner, "", "quake")
		delegate := w.Issue("delegate", tb.Role(identity.RoleIssuer))
		a.wantFound(w.Below(delegate).Issue("friend"), "")
		for _, name := range []string{"quake", "quake.deep"} {
			w.wantRefused(a.tryCreate(outsider, definitionOf(name, depths)), wire.NotGranted, "the name "+name+" is not available; choose another")
		}
		tb.Check(t, a.change(owner, "quake", func(d *typerecord.Definition) { d.Discover = []string{delegate.Credential.ID().String()} }))
		a.wantFound(w.Below(delegate).Issue("anybody"), "", "quake")
		a.wantFound(friend, "")
	})
}

func TestASubtypeInheritsOnlyWhatWasAboveIt(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		row := w.row("", "")
		a, b := row[0], row[1]
		early, parent, late := w.Issue("early", tb.Publish("quake.early")), w.Issue("parent", tb.Publish("quake")), w.Issue("late", tb.Publish("quake"))
		a.create(early, definitionOf("quake.early", depths))
		a.create(parent, definitionOf("quake", magnitudes))
		w.wantRefused(a.tryCreate(late, definitionOf("quake.late", `{"properties":{"mag":{"maximum":12}}}`)), wire.Schema, "only add")
		a.create(late, definitionOf("quake.late", depths))
		settle()
		tb.Check(t, b.offer("quake.early", `{"depth":1}`))
		w.wantRefused(b.offer("quake.late", `{"depth":1}`), wire.Schema, "mag")
		w.wantRefused(b.offer("quake.late", `{"mag":1}`), wire.Schema, "depth")
		tb.Check(t, b.offer("quake.late", `{"depth":1,"mag":1,"felt":"yes"}`))

		tb.Check(t, a.change(parent, "quake", func(d *typerecord.Definition) {
			d.Schema = []byte(strings.Replace(magnitudes, `"mag":`, `"felt":{"type":"boolean"},"depths":{},"mag":`, 1))
		}))
		settle()
		w.wantRefused(b.offer("quake.late", `{"depth":1,"mag":1,"felt":"yes"}`), wire.Schema, "felt")
		// It is nearly one of the parent's attributes, and exactly one of a subtype's.
		tb.Check(t, b.askQuakes(w.Issue("reader", tb.Subscribe("quake")), "depth = 5"))
	})
}

func TestOnlyAWholeGrantOwns(t *testing.T) {
	simulate(t, func(_ *testing.T, w *world) {
		a := w.relay("a", "")
		for text, id := range map[string]*identity.Identity{
			"no publish grant": w.Issue("below", tb.Publish("quake.deep"), tb.Subscribe("quake")),
			"only some events": w.Issue("filtered", tb.Publish("quake: mag > 1")),
			"is a relay":       w.relayID("carrier"),
		} {
			w.wantRefused(a.tryCreate(id, definitionOf("quake", magnitudes)), wire.NotGranted, text)
		}
	})
}

func TestPolicyOverridesARecord(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		row := w.row("", "[[type]]\nname = 'quake'\nattributes.size = { type = 'int', required = true }")
		a, b := row[0], row[1]
		owner, reader := w.Issue("owner", tb.Publish("quake")), w.Issue("reader", tb.Subscribe("quake"))
		a.create(owner, definitionOf("quake", magnitudes))
		settle()
		tb.Check(t, b.offer("quake", `{"size":1}`))
		w.wantRefused(b.askQuakes(reader, "sise = 1"), wire.Schema, "did you mean")
		b.Reload("schema.mode = 'observe'")
		tb.Check(t, b.offer("quake", `{}`))
		tb.Check(t, b.askQuakes(reader, "magg = 1"))

		b.Reload(fmt.Sprintf("[[type]]\nname = 'quake'\nowner = '%s'", reader.Credential.ID()))
		settle()
		b.wantFound(reader, "")
		b.Reload("")
		settle()
		wantOwner(owner, "quake", a, b)
	})
}

func TestTypesAreBounded(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		row := w.row("catalog = { per_identity = 2, per_sponsor = 3 }", "catalog.per_relay = 1")
		a, b := row[0], row[1]
		below := w.Below(w.Issue("delegate", tb.Role(identity.RoleIssuer), tb.Publish("*")))
		one, two := below.Issue("one", tb.Publish("*")), below.Issue("two", tb.Publish("*"))
		brief := definitionOf("t1", depths)
		brief.End = time.Now().Add(10 * time.Second)
		a.create(one, brief)
		a.create(one, definitionOf("t2", depths))
		w.wantRefused(a.tryCreate(one, definitionOf("t3", depths)), wire.TooLarge, "per_identity")
		tb.Check(t, a.change(one, "t2", func(d *typerecord.Definition) { d.Description = "no larger" }))
		a.create(two, definitionOf("t3", depths))
		w.wantRefused(a.tryCreate(two, definitionOf("t4", depths)), wire.TooLarge, "per_sponsor")
		settle()
		b.wantFound(one, "", "t1")
		wantTally(t, b.peer("a").WeRefused, wire.TooLarge, "per_relay")
		time.Sleep(10 * time.Second)
		a.create(one, definitionOf("t4", depths))
	})
}

func TestALinkCarriesOnlyTheTypesThatItIsGranted(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		a := w.relay("a", "")
		owner := w.Issue("owner", tb.Publish("*"))
		a.create(owner, definitionOf("quake", magnitudes))
		narrow := w.start(w.relayID("narrow", "tide"), "", "a")
		settle()
		a.create(owner, definitionOf("tide", depths))
		a.create(owner, definitionOf("wind", depths))
		settle()
		narrow.wantFound(w.operator, "", "tide")
		if sent := a.cableTo(narrow).carried("a", wire.KindType); len(sent) != 1 {
			t.Errorf("%d records crossed", len(sent))
		}
		found, err := tb.CallAs(a.Bed, owner, admin.TypeFind, admin.TypeQuery{After: "quake", Limit: 1})
		if err != nil || len(found) != 1 || found[0].Name != "tide" {
			t.Errorf("the next page is %v, %v", found, err)
		}
	})
}

func TestANewTypeOvertakesALargeRegistry(t *testing.T) {
	tb.Long(t)
	simulate(t, func(t *testing.T, w *world) {
		const many = 2000
		a, owner := w.relay("a", "catalog.per_identity = 5000"), w.Issue("owner", tb.Publish("*"))
		r := a.intrude()
		for i := range many {
			r.send(wire.KindType, w.recordOf(time.Now(), owner, r.id, definitionOf(fmt.Sprint("old.t", i), "{}")).Encode())
		}
		settle()
		b := w.relay("b", a.policy, "a")
		count := func() int {
			found, err := as(b, owner, func(ctx context.Context, c *adminclient.Conn) ([]admin.TypeSummary, error) {
				return adminclient.FindTypes(ctx, c, admin.TypeQuery{Words: "old"})
			})
			tb.Check(t, err)
			return len(found)
		}
		time.Sleep(500 * time.Millisecond)
		a.create(owner, definitionOf("fresh", "{}"))
		time.Sleep(500 * time.Millisecond)
		b.wantFound(owner, "fresh", "fresh")
		early := count()
		time.Sleep(5 * time.Second)
		if all := count(); early == 0 || early == many || all != many {
			t.Errorf("%d came at first, and %d in the end", early, all)
		}
	})
}
