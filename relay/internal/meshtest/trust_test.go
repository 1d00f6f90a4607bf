package meshtest

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
)

// organisation starts the one relay of a new organisation.
func (w *world) organisation(name, policy string, peers ...string) *node {
	return w.add(name, policy, peers, func(open opener) *tb.Bed { return tb.StartAtHome(w.t, tb.Memory(), policy, open) })
}

func (n *node) trust(others ...*node) {
	for _, other := range others {
		tb.Call(n.Bed, admin.TrustAdd, admin.Trusted{Name: other.name, Key: other.Identity.Roots.Keys()[0], Types: []string{"quake"}})
	}
}

// ownReader and ownWriter are clients of the relay's own organisation.
func (n *node) ownReader() *reader {
	return n.w.read(n.Dial(n.Issue("reader", tb.Subscribe("quake"), tb.Wide)), "quake", "")
}

func (n *node) ownWriter() *writer {
	id := n.Issue("publisher", tb.Publish("quake"))
	return &writer{n.Dial(id), n.w, id}
}

func TestEventsGoRoundARingInWhichOnlyNeighboursTrustEachOther(t *testing.T) {
	for _, size := range []int{4, 5} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			if size > 4 {
				tb.Long(t)
			}
			simulateAlone(t, func(t *testing.T, w *world) {
				var ring []*node
				for i := range size {
					ring = append(ring, w.organisation(fmt.Sprint("org", i), retainQuakes, fmt.Sprint("org", (i+1)%size)))
				}
				for i, n := range ring {
					n.trust(ring[(i+1)%size], ring[(i+size-1)%size])
				}
				time.Sleep(10 * time.Second)
				var live []*reader
				var durable []*name
				for i, n := range ring {
					live = append(live, n.ownReader())
					durable = append(durable, &name{w, tb.MakeHome(t, n.Issue("durable", tb.Subscribe("quake"), tb.Wide)), "quake"})
					durable[i].run(n, nil)
				}
				for i, n := range ring {
					n.ownWriter().post("quake", tb.Count(i, i+1)...)
					settle()
				}
				for i, n := range ring {
					want := slices.Sorted(slices.Values([]int{(i + size - 1) % size, i, (i + 1) % size}))
					live[i].want(want...)
					live[i].wantGaps("")
					durable[i].run(n, want)
					for _, p := range tb.Call(n.Bed, admin.Peers, admin.None{}) {
						if p.Received != 1 || len(p.WeRefused) > 0 {
							t.Errorf("%s had %d events from a neighbour, and refused %+v", n.name, p.Received, p.WeRefused)
						}
					}
				}
			})
		})
	}
}

func TestATreeFollowsChangesOfTrust(t *testing.T) {
	tb.Long(t)
	simulateAlone(t, func(t *testing.T, w *world) {
		// The guest has no link, and its publisher uses a. Both b and c lie between a and d.
		guest := tb.NewOrganisation(t)
		a, d := w.organisation("a", ""), w.organisation("d", "")
		b, c := w.organisation("b", "", "a", "d"), w.organisation("c", "", "a", "d")
		all := []*node{a, b, c, d}
		for i, n := range all {
			n.trust(slices.Delete(slices.Clone(all), i, i+1)...)
		}
		trustGuest := func(n *node) {
			tb.Call(n.Bed, admin.TrustAdd, admin.Trusted{Name: "guest", Key: guest.Issuer().Roots.Keys()[0], Types: []string{"quake"}})
			settle()
		}
		trustGuest(a)
		trustGuest(d)
		id := guest.Issue("publisher", tb.Publish("quake"))
		id.Roots = identity.NewRoots(id.Roots.Keys()[0], a.Identity.Roots.Keys()[0])
		far, p := d.ownReader(), &writer{a.Dial(id), w, id}
		post := func(n int) {
			p.post("quake", tb.Count(n, n+1)...)
			settle()
		}
		post(0)
		far.want()
		far.wantGaps("whose root it does not trust", wire.Untrusted)

		for i, via := range []*node{b, c} {
			trustGuest(via)
			if via == c {
				tb.Call(b.Bed, admin.TrustRemove, admin.Target{Target: "guest"})
				time.Sleep(10 * time.Second)
			}
			far.want()
			post(1 + i)
			if gaps := far.want(1 + i); gaps > 0 {
				t.Errorf("%d gaps by way of %s", gaps, via.name)
			}
		}
	})
}

func TestAPublisherMovesToItsNewRootWithNoLossAndNoGap(t *testing.T) {
	tb.Long(t)
	simulateAlone(t, func(t *testing.T, w *world) {
		a, b, c := w.organisation("a", ""), w.organisation("b", "", "a"), w.organisation("c", "", "b")
		a.trust(b, c)
		b.trust(a, c)
		c.trust(a, b)
		time.Sleep(10 * time.Second)
		id := a.Issue("publisher", tb.Publish("quake"), tb.Renewing(time.Minute, time.Hour))
		far, p := c.ownReader(), &writer{a.Dial(id), w, id}
		p.pace(0, 10, 100*time.Millisecond)
		h, _ := tb.OpenHome(t, a.Home)
		_, err := h.RotateRoot(home.Rotation{Overlap: time.Hour, Now: time.Now()})
		tb.Check(t, err)
		p.pace(10, 100, 100*time.Millisecond)
		p.pace(100, 160, time.Second)
		settle()
		if p.Credential().Root() == id.Credential.Root() {
			t.Fatal("the publisher is still under the old root")
		}
		far.want(span(0, 160)...)
		far.wantGaps("")
	})
}
