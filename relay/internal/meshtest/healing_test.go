package meshtest

import (
	"slices"
	"strings"
	"testing"
	"time"

	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
)

// beat is the time between a ring's events.
const beat = 100 * time.Millisecond

// A ring has six relays, and a stream from one to the one opposite.
type ring struct {
	w      *world
	path   []*node // that the stream takes at first
	writer *writer
	reader *reader
	next   int
}

func newRing(w *world) *ring {
	nodes := w.row("", "", "", "", "")
	nodes = append(nodes, w.relay("f", "", "e", "a"))
	r := &ring{w: w, path: nodes[:4], writer: nodes[0].publisher(tb.Publish("quake"), tb.Wide), reader: nodes[3].subscribe("quake", "")}
	settle()
	r.run(3 * time.Second)
	if gaps := r.reader.want(span(0, r.next)...); gaps > 0 {
		w.t.Fatalf("%d gaps in a quiet mesh", gaps)
	}
	if nodes[0].peer("b").Sent == 0 {
		r.path = []*node{nodes[0], nodes[5], nodes[4], nodes[3]}
	}
	return r
}

func (r *ring) run(d time.Duration) {
	first := r.next
	r.next += int(d / beat)
	r.writer.pace(first, r.next, beat)
}

// around returns both cables of a relay on the path.
func (r *ring) around(hop int) []*cable {
	return []*cable{r.path[hop].cableTo(r.path[hop-1]), r.path[hop].cableTo(r.path[hop+1])}
}

// wantHealed fails unless events flow again within a time, and from then on none is lost.
func (r *ring) wantHealed(within time.Duration) (gaps int) {
	t := r.w.t
	t.Helper()
	began := r.next
	r.run(within)
	healed, early := r.next, 0
	r.reader.mu.Lock()
	if n := len(r.reader.numbers); n > 0 {
		early = r.reader.numbers[n-1]
	}
	r.reader.mu.Unlock()
	r.run(5 * time.Second)
	got, gaps := r.reader.take()
	whole := len(got) - 1
	for whole > 0 && got[whole-1] == got[whole]-1 {
		whole--
	}
	if early != healed-1 || got[whole] >= healed || got[len(got)-1] != r.next-1 || len(slices.Compact(slices.Clone(got))) != len(got) || !slices.IsSorted(got) {
		t.Fatalf("of the events from %d to %d, %d was the last after %v, and these came: %v", began, r.next, early, within, got)
	}
	t.Logf("the last loss was after %v", time.Duration(got[whole]-began)*beat)
	return gaps
}

func TestDeliveryResumesWithAGapNotice(t *testing.T) {
	t.Parallel()
	const keepalive = 10 * time.Second
	die := func(r *ring, hop int, how func(*cable)) {
		for _, c := range r.around(hop) {
			how(c)
		}
		r.w.running.Go(r.path[hop].Stop)
		r.path[hop].stopped = true
	}
	for name, c := range map[string]struct {
		within time.Duration
		harm   func(*ring)
	}{
		"the first link is cut":  {3 * time.Second, func(r *ring) { r.around(1)[0].cut() }},
		"the middle link is cut": {3 * time.Second, func(r *ring) { r.around(1)[1].cut() }},
		"the last link is cut":   {3 * time.Second, func(r *ring) { r.around(2)[1].cut() }},
		"a relay dies":           {3 * time.Second, func(r *ring) { die(r, 1, (*cable).cut) }},
		"a relay stops":          {3 * time.Second, func(r *ring) { r.path[2].stop() }},
		"a relay dies silently":  {keepalive, func(r *ring) { die(r, 2, (*cable).mute) }},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				r := newRing(w)
				c.harm(r)
				if r.wantHealed(c.within) == 0 {
					t.Error("the subscriber was told of no gap")
				}
				w.wantNobodyPunished("replay", "black-hole") // a dead relay retracts no advertisement
			})
		})
	}
}

func TestARelayThatDropsInTransitIsRoutedAround(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		hop, oneIn int
		audits     bool // it drops those too
		within     time.Duration
	}{
		"everything":            {1, 1, false, 10 * time.Second},
		"everything and audits": {2, 1, true, 10 * time.Second},
		"a tenth":               {1, 10, false, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			if name != "everything" {
				tb.Long(t)
			}
			simulate(t, func(t *testing.T, w *world) {
				r, seen := newRing(w), 0
				dropper := r.path[c.hop]
				r.around(c.hop)[1].drop(func(f frame) bool {
					if f.from == dropper.name && f.kind == wire.KindDeliver {
						seen++
						return seen%c.oneIn == 0
					}
					return f.from == dropper.name && c.audits && f.kind == wire.KindNotice && strings.Contains(string(f.body), `"samples"`)
				})
				if r.wantHealed(c.within) == 0 {
					t.Error("the subscriber was told of no gap")
				}
				if p := r.path[c.hop+1].peer(dropper.name); p.Alarms == 0 {
					t.Errorf("got %+v", p)
				}
				w.wantNobodyPunished("replay") // not even the dropper, since an ingress can lie
			})
		})
	}
}

func TestAuditsOfAnHonestMeshRaiseNoAlarm(t *testing.T) {
	tb.Long(t)
	simulate(t, func(t *testing.T, w *world) {
		r := newRing(w)
		for i := range 10 {
			late := r.path[1+i%3].subscribe("quake", each("n > %d", 10*i, 10*i+1)[0])
			r.run(2 * time.Second)
			late.Close()
		}
		for _, n := range w.nodes {
			if strings.Contains(n.Log(), "WARN") {
				t.Errorf("%s logged:\n%s", n.name, n.Log())
			}
		}
		if gaps := r.reader.want(span(int(3*time.Second/beat), r.next)...); gaps > 0 {
			t.Errorf("%d gaps", gaps)
		}
	})
}

func TestAPartitionIsShownAndHeals(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		row := w.row("", "", "")
		reader, p, c := row[2].subscribe("quake", ""), row[0].publisher(), row[0].cableTo(row[1])
		p.pace(0, 2, time.Second)
		c.cut()
		p.pace(2, 4, time.Minute)
		if b := row[0].peer("b"); b.State != "down" || !slices.Equal(b.CutOff, []string{"c"}) {
			t.Errorf("got %+v", b)
		}
		c.mend()
		time.Sleep(3 * time.Second)
		p.pace(4, 6, beat)
		if reader.want(0, 1, 4, 5) == 0 {
			t.Error("the subscriber was told of no gap")
		}
		w.wantNobodyPunished()
	})
}
