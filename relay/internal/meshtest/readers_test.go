package meshtest

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
)

// The log's relay answers one at a time, so with more on their way other tenants' would time out.
func TestAnIdentityThatCatchesUpHasTwoFetchesAtARelayWhateverItsTypes(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		a := w.storing("a", retainQuakes)
		b := w.relay("b", "", "a")
		a.store("quake", 0, 1)
		catchesUp := func(f frame) bool {
			return f.kind == wire.KindDatagram && bytes.Contains(f.body, []byte(`"after":`)) && !bytes.Contains(f.body, []byte(`"head":true`))
		}
		a.cableTo(b).drop(catchesUp)
		plain, err := b.Dial(w.party("plain", tb.Subscribe("*"), tb.Wide)).Follow(tb.Context(t), "quake", "", client.From{})
		tb.Check(t, err)
		settle()
		greedy := b.Dial(w.party("greedy", tb.Subscribe("*"), tb.Wide))
		for n := range 16 {
			_, err := greedy.Follow(tb.Context(t), fmt.Sprint("quake.n", n), "", client.From{Since: time.Hour})
			tb.Check(t, err)
		}
		a.store("quake", 1, 2)
		tb.ExpectCount(t, plain, 1, 2)
		fetches := slices.DeleteFunc(a.cableTo(b).carried("b", wire.KindDatagram), func(f frame) bool { return !catchesUp(f) })
		if len(fetches) != 2 {
			t.Errorf("%d are on their way", len(fetches))
		}
	})
}

func TestAPartnersLogOfATypeThatItIsNotTrustedForIsNoGap(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		hub := w.hub()
		hub.Reload(retainQuakes)
		partner := w.add("partner", retainQuakes, []string{"relay"}, func(open opener) *tb.Bed { return tb.StartAtHome(t, tb.Memory(), retainQuakes, open) })
		for n, other := range map[*node]*node{hub: partner, partner: hub} {
			tb.Call(n.Bed, admin.TrustAdd, admin.Trusted{Name: other.name + "s", Key: other.Identity.Roots.Keys()[0], Types: []string{"tide", "quake.far"}})
		}
		p := partner.Dial(partner.Issue("theirs", tb.Publish("quake")))
		tb.Check(t, p.Publish(tb.Context(t), "quake", tb.Count(0, 1)[0]))
		time.Sleep(time.Minute)
		d, far := hub.newName("quake.deep"), hub.newName("quake.far")
		tb.Check(t, p.Publish(tb.Context(t), "quake.far", tb.Count(1, 2)[0]))
		settle()
		d.run(hub, nil)
		far.run(hub, span(1, 2))
	})
}

func TestARelayThatOnlyConsumesRestartsWithNoGap(t *testing.T) {
	simulateAlone(t, func(_ *testing.T, w *world) {
		a := w.storing("a", retainQuakes)
		w.relay("b", "", "a")
		c := w.relay("c", "", "b")
		a.store("quake", 0, 1)
		d := c.newName("quake")
		for n := 1; n < 4; n++ {
			a.store("quake", n, n+1)
			c.restart()
			time.Sleep(time.Duration(n-1) * 30 * time.Millisecond)
			d.run(c, span(n, n+1))
		}
	})
}
