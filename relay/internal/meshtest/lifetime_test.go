package meshtest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/typerecord"
	"github.com/weir-relay/weir/internal/wire"
)

func endless(name, schema string) typerecord.Definition {
	d := definitionOf(name, schema)
	d.End = typerecord.Never
	return d
}

func TestATypeWithNoEndIsRetiredReassignedAndCreatedAgain(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		row := w.row("", "")
		a, b := row[0], row[1]
		owner, heir := w.Issue("owner", tb.Publish("quake")), w.Issue("heir", tb.Publish("quake"))
		a.create(owner, definitionOf("quake", magnitudes))
		tb.Check(t, a.change(owner, "quake", func(d *typerecord.Definition) { d.End = typerecord.Never }))
		first := wantOwner(owner, "quake", a).Record().Encode()
		w.wantRefused(a.change(owner, "quake", func(d *typerecord.Definition) { d.End = time.Now().Add(time.Hour) }), wire.Invalid, "has no end")
		w.wantRefused(a.change(owner, "quake", func(d *typerecord.Definition) {
			d.End, d.Kept, d.Retired = time.Now().Add(time.Hour), false, true
		}), wire.Invalid, "upgrade weir")

		tb.Check(t, a.reassignQuake(w.operator, heir))
		settle()
		if wantOwner(heir, "quake", a, b).Ends() {
			t.Error("the order gave it an end")
		}
		tb.Check(t, b.retire(heir, "quake"))
		brief := definitionOf("quake", depths)
		brief.End = time.Now().Add(10 * time.Second)
		b.create(heir, brief)
		settle()
		w.wantRefused(a.offer("quake", `{"mag":5}`), wire.Schema, "depth")
		time.Sleep(10 * time.Second)
		if log := a.Log(); strings.Count(log, "weir type extend quake --end never") < 2 || strings.Count(log, "an owned type has ended") != 1 {
			t.Errorf("the log lacks the warnings or the end:\n%s", log)
		}

		// A relay that joins after the end learns from the others that the first version is over.
		late := w.relay("late", "", b.name)
		settle()
		for _, n := range []*node{a, b, late} {
			n.intrude().send(wire.KindType, first)
			settle()
			n.wantFound(w.operator, "")
		}
		w.wantRefused(late.tryCreate(owner, endless("quake", depths)), wire.NotGranted, "not available")
		tb.Check(t, late.reassignQuake(w.operator, owner))
		late.create(owner, endless("quake", magnitudes))
		settle()
		wantOwner(owner, "quake", a, b, late)
		tb.Check(t, a.retire(w.operator, "quake"))
		settle()
		late.wantFound(w.operator, "")
	})
}

func TestRetiredTypesWithNoEndLeaveTheQuotaFree(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		const policy = "catalog = { per_identity = 1, per_relay = 1, max = 1 }"
		row := w.row(policy, policy)
		owner := w.Issue("owner", tb.Publish("*"))
		for i := range 5 {
			name := fmt.Sprint("t", i)
			row[0].create(owner, endless(name, depths))
			w.wantRefused(row[0].tryCreate(owner, endless("more", depths)), wire.TooLarge, "retire a type")
			settle()
			row[1].wantFound(owner, "", name)
			tb.Check(t, row[0].retire(owner, name))
			settle()
		}
	})
}
