package meshtest

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay"
)

// storing starts an honest relay that has a home.
func (w *world) storing(name, policy string, peers ...string) *node {
	id := w.relayID(name)
	dir := tb.MakeHome(w.t, id)
	n := w.add(name, policy, peers, func(open opener) *tb.Bed {
		return w.Start(id, tb.Memory(), policy, func(cfg relay.Config) (*relay.Relay, error) {
			cfg.Identity, cfg.Home = nil, dir
			return open(cfg)
		})
	})
	n.Home = dir
	settle()
	return n
}

// A name is a durable subscription, whose cursor lasts from run to run.
type name struct {
	w               *world
	home, eventType string
}

// newName makes its first run.
func (n *node) newName(eventType string) *name {
	n.w.t.Helper()
	d := &name{n.w, tb.MakeHome(n.w.t, n.w.party("reader", tb.Subscribe("*"), tb.Wide)), eventType}
	d.run(n, nil)
	return d
}

// run reads at a relay until it has caught up, and fails unless it gets just some events, in any
// order, and gaps with some texts.
func (d *name) run(at *node, events []int, gaps ...string) {
	t := d.w.t
	t.Helper()
	cfg := at.Config(nil, "")
	cfg.Home = d.home
	c := tb.Dial(t, cfg)
	sub, err := c.Follow(tb.Context(t), d.eventType, "n < 5000", client.From{Durable: "d"})
	tb.Check(t, err)
	var got []int
	var told []string
	for end := time.Now().Add(tb.Timeout); !sub.CaughtUp() && time.Now().Before(end); {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		if m, err := sub.Next(ctx); errors.Is(err, client.ErrGap) {
			told = append(told, err.Error())
		} else if err == nil {
			got = append(got, int(m.Event.Get("n").Int()))
		}
		cancel()
	}
	slices.Sort(got)
	hasAll := !slices.ContainsFunc(gaps, func(text string) bool { return !strings.Contains(strings.Join(told, "\n"), text) })
	if !slices.Equal(got, events) || !hasAll || len(gaps) == 0 && len(told) > 0 || !sub.CaughtUp() {
		t.Fatalf("got %v and gaps %q (caught up: %t), want %v and %q", got, told, sub.CaughtUp(), events, gaps)
	}
	tb.Check(t, errors.Join(sub.Ack(), sub.Close(), c.Close()))
}

func (n *node) store(eventType string, first, end int) *writer {
	n.w.t.Helper()
	p := n.publisher(tb.Publish("*"))
	p.post(eventType, tb.Count(first, end)...)
	tb.Check(n.w.t, p.Close())
	settle()
	return p
}

func TestALogIsReadToItsEndAfterItsTableIsRemoved(t *testing.T) {
	simulateAlone(t, func(_ *testing.T, w *world) {
		a := w.storing("a", `type = [{name = "quake", retain = "24h"}, {name = "quake.deep", retain = "1h"}]`)
		b := w.storing("b", "", "a")
		here, there := a.newName("quake"), b.newName("quake.deep")
		a.store("quake.deep", 0, 100)
		a.Reload(retainQuakes)
		a.policy = retainQuakes
		a.store("quake.deep", 100, 110)
		here.run(a, span(0, 110))
		a.restart()
		there.run(b, span(0, 110))
	})
}

func TestEveryLogOfManyIsReadAcrossALink(t *testing.T) {
	tb.Long(t)
	simulateAlone(t, func(_ *testing.T, w *world) {
		policy := "[[type]]\nname = \"quake\"\nretain = \"1h\"\n"
		for n := range 300 {
			policy += fmt.Sprintf("[[type]]\nname = \"quake.n%d\"\nretain = \"1h\"\n", n)
		}
		a, b := w.storing("a", policy), w.relay("b", "", "a")
		settle()
		d, p := b.newName("quake"), a.publisher()
		for n, e := range tb.Count(0, 300) {
			p.post(fmt.Sprint("quake.n", n), e)
		}
		settle()
		d.run(b, span(0, 300))
	})
}

func TestALogOutOfReachIsToldOfUntilItIsBackOrGivenUp(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		a := w.storing("a", retainQuakes)
		b := w.storing("b", "", "a")
		d := a.newName("quake")
		a.cableTo(b).cut()
		b.store("quake", 0, 3) // a has never heard that this log has events
		a.store("quake", 3, 5)
		d.run(a, span(3, 5), `"b" is out of reach`)
		time.Sleep(20 * time.Minute) // its link state expires
		a.restart()
		d.run(a, nil, `"b" is out of reach`)
		if got := a.Metric("weir_logs_out_of_reach"); got != 1 {
			t.Errorf("%d are out of reach", got)
		}
		a.cableTo(b).mend()
		time.Sleep(time.Minute)
		d.run(a, span(0, 3))

		b.store("quake", 5, 6)
		b.stop()
		a.revoke(b.Identity)
		settle()
		d.run(a, nil, "no longer trusted")
		d.run(a, nil)
	})
}

func TestALostStoreIsOneGap(t *testing.T) {
	for _, lost := range []string{"store", "home"} {
		t.Run(lost, func(t *testing.T) {
			simulateAlone(t, func(t *testing.T, w *world) {
				a := w.storing("a", retainQuakes)
				d := a.newName("quake")
				b := w.storing("b", "", "a")
				b.store("quake", 0, 100)
				b.Stop()
				if lost == "home" {
					tb.Check(t, os.RemoveAll(b.Home))
					tb.Check(t, os.Rename(tb.MakeHome(t, b.Identity), b.Home))
				}
				tb.Check(t, os.RemoveAll(filepath.Join(b.Home, "store")))
				b.restart()
				b.store("quake", 100, 102)
				d.run(a, span(100, 102), "lost")
				d.run(a, nil)
				d.run(b, nil)
				a.newName("quake").run(b, nil)
			})
		})
	}
}

func TestAReaderAtARelayThatNeverKnewALogIsTold(t *testing.T) {
	simulateAlone(t, func(_ *testing.T, w *world) {
		a, b := w.storing("a", retainQuakes), w.storing("b", retainQuakes)
		a.store("quake", 0, 1)
		d := a.newName("quake")
		a.store("quake", 1, 3)
		d.run(b, nil, "neither keeps nor is linked to")
		d.run(b, nil)
		d.run(a, span(1, 3))
	})
}

func TestALogThatWasLastHeardOfAsEmptyIsNotTakenForLost(t *testing.T) {
	simulateAlone(t, func(_ *testing.T, w *world) {
		a := w.storing("a", retainQuakes)
		b := w.storing("b", "", "a")
		d := b.newName("quake")
		a.cableTo(b).mute()
		b.store("quake", 0, 3)
		d.run(b, span(0, 3))
		d.run(a, nil, `"b" is out of reach`)
	})
}

func TestASubtypeThatIsLeftOutStaysAGapForTheNamesThatBeganBefore(t *testing.T) {
	simulateAlone(t, func(_ *testing.T, w *world) {
		a := w.storing("a", retainQuakes)
		before := a.newName("quake")
		settle()
		a.Reload(`type = [{name = "quake", retain = "24h"}, {name = "quake.deep", retain = "0"}, {name = "quake.far", retain = "0"}]`)
		settle()
		after := a.newName("quake")
		for _, eventType := range []string{"quake.deep", "quake.far"} {
			a.store(eventType, 0, 1)
			before.run(a, nil, eventType+" without storing them")
			before.run(a, nil)
			after.run(a, nil)
		}
	})
}

func TestStoredEventsTakeTheChecksOfLiveOnes(t *testing.T) {
	simulateAlone(t, func(_ *testing.T, w *world) {
		a := w.storing("a", retainQuakes)
		b := w.storing("b", "[[type]]\nname = \"quake\"\n[type.attributes]\nn = { type = \"int\", min = 0, max = 24 }", "a")
		atA, atB := a.newName("quake"), b.newName("quake")
		bannedAtA, bannedAtB := a.store("quake", 0, 10), a.store("quake", 10, 20)
		a.store("quake", 20, 30)
		a.ban(bannedAtA)
		atA.run(a, span(10, 30), "10 events", "banned")
		b.ban(bannedAtB)
		atB.run(b, span(20, 25), "5 events", "schema", "banned")
		atB.run(b, nil)
	})
}

func TestAReaderGoesOnAfterARelaysKeyIsRotated(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		a := w.storing("a", retainQuakes)
		b := w.storing("b", "", "a")
		here, there := a.newName("quake"), b.newName("quake")
		b.store("quake", 0, 3)
		here.run(a, span(0, 3))
		there.run(b, span(0, 3))
		b.store("quake", 3, 5)
		b.Stop()
		h, _ := tb.OpenHome(t, b.Home)
		b.Identity = w.relayID("b")
		tb.Check(t, h.Replace(b.Identity))
		b.restart()
		b.store("quake", 5, 7)
		here.run(a, span(3, 7))
		there.run(b, span(3, 7))
		there.run(a, nil)
	})
}

func TestWhatARelayCannotStoreIsAGap(t *testing.T) {
	simulateAlone(t, func(_ *testing.T, w *world) {
		a := w.storing("a", retainQuakes)
		b := w.relay("b", "", "a") // it has no home
		settle()
		d := a.newName("quake")
		b.store("tide", 0, 1)
		d.run(a, nil)
		b.store("quake", 0, 1)
		d.run(a, nil, "without storing them")
		time.Sleep(time.Minute)
		a.newName("quake").run(a, nil)
	})
}

func TestAPartnersIngressThatKeepsNoLogIsAGap(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		hub := w.hub()
		hub.Reload(retainQuakes)
		partner := w.add("partner", "", []string{"relay"}, func(open opener) *tb.Bed { return tb.StartAtHome(t, tb.Memory(), "", open) })
		for n, other := range map[*node]*node{hub: partner, partner: hub} {
			tb.Call(n.Bed, admin.TrustAdd, admin.Trusted{Name: other.name + "s", Key: other.Identity.Roots.Keys()[0], Types: []string{"quake"}})
		}
		time.Sleep(time.Minute)
		d := hub.newName("quake")
		p := partner.Dial(partner.Issue("theirs", tb.Publish("quake")))
		tb.Check(t, p.Publish(tb.Context(t), "quake", tb.Count(0, 1)[0]))
		time.Sleep(time.Minute)
		d.run(hub, nil, "without storing them")
		partner.Reload(retainQuakes)
		tb.Check(t, p.Publish(tb.Context(t), "quake", tb.Count(1, 2)[0]))
		settle()
		d.run(hub, span(1, 2))
	})
}

func TestWhatARelayWithoutAHomeTookIsAGapAlsoAfterItsRestart(t *testing.T) {
	simulateAlone(t, func(_ *testing.T, w *world) {
		a, b := w.storing("a", retainQuakes), w.relay("b", "", "a")
		settle()
		d := a.newName("quake")
		b.restart()
		settle()
		d.run(a, nil)
		b.store("quake", 0, 1)
		b.restart()
		settle()
		d.run(a, nil, `"b"`)
		d.run(a, nil)
	})
}

func TestANameThatBeginsAfterTheClockWasSetBackReadsOtherRelaysFromThen(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		a := w.storing("a", retainQuakes)
		b := w.storing("b", "", "a")
		b.store("quake", 0, 1)
		a.Stop()
		ahead := uint64(time.Now().Add(time.Hour).UnixNano())
		mark := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, ahead), ^ahead)
		tb.Check(t, os.WriteFile(filepath.Join(a.Home, "store", "weir-clock.mark"), mark, 0o600))
		a.restart()
		time.Sleep(time.Minute)
		d := a.newName("quake")
		b.store("quake", 1, 3)
		d.run(a, span(1, 3))
	})
}
