package meshtest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
)

func each(format string, first, end int) (texts []string) {
	for n := first; n < end; n++ {
		texts = append(texts, fmt.Sprintf(format, n))
	}
	return texts
}

func TestANeighbourCannotOverfillTheTables(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		s := newScene(w, "[mesh]\nmax_entries = 50\nentries = 20")
		p := s.far.publisher()
		p.advertise("quake", "")
		filters := each("n = 1%03d", 0, 500)
		s.route(wire.OpSet, filters...)
		s.wantIgnored(wire.TooLarge, "more filters than this relay takes")
		if held, passed := s.at.peer("rogue").Filters, s.far.peer("b").Filters; held > 50+1 || passed > 20 {
			t.Errorf("%d filters are held, and %d passed on", held, passed)
		}
		p.post("quake", tb.Count(1499, 1500)...)
		settle()
		if len(s.overheard()) != 1 {
			t.Error("a filter that found no room lost its event")
		}
		s.route(wire.OpWithdraw, filters...)

		for _, text := range each("n = %d", 0, 80) {
			s.notify("quake", advertisement(s.victim, s.self(), "quake", text))
		}
		s.wantIgnored(wire.TooLarge, "more advertisements")
		if got := s.at.peer("rogue"); got.Advertisements != 50 || got.Filters != 0 {
			t.Errorf("got %+v", got)
		}
		wantCarried(s.far, s.at)
		w.wantNobodyPunished()
	})
}

func TestAChurningNeighbourIsSlowedAndNotEchoed(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		row := w.row("", "[mesh]\nchanges = 200\nchanges_burst = 200")
		reader, p, r := row[1].subscribe("quake", "n < 100"), row[0].publisher(), row[1].intrude()
		p.advertise("quake", "")
		for round := range 100 {
			filters := each("depth = %d", 20*round, 20*round+20)
			r.route(wire.OpSet, filters...)
			r.route(wire.OpWithdraw, filters...)
		}
		r.route(wire.OpSet, "last = 1")
		done := func() bool { return strings.Contains(strings.Join(row[1].routes("rogue"), " "), "last") }
		if p.pace(0, 15, time.Second); done() {
			t.Error("4,000 changes were taken in 15 s, at 200 a second")
		}
		if p.pace(15, 25, time.Second); !done() {
			t.Error("its changes never ended")
		}
		wantOnTicks(t, row[1].cableTo(row[0]).carried("b", wire.KindRoutes))
		reader.want(span(0, 25)...)
		r.wantSpared()
		w.wantNobodyPunished()
	})
}

func wantOnTicks(t *testing.T, frames []frame) {
	t.Helper()
	for i := 1; i < len(frames); i++ {
		if apart := frames[i].at.Sub(frames[i-1].at); apart < 200*time.Millisecond {
			t.Fatalf("changes %d and %d of routes were sent %v apart", i-1, i, apart)
		}
	}
}

func TestASubscriberInATightLoopIsThrottledAndSparesTheNeighbours(t *testing.T) {
	tb.Long(t)
	t.Parallel()
	for _, privacy := range []string{"exact", "hidden"} {
		t.Run(privacy, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				row := w.row("", fmt.Sprintf("mesh.privacy = %q\n[ratelimit]\nchanges = 50\nchanges_burst = 50", privacy))
				row[0].publisher().advertise("quake", "")
				c, began := row[1].Dial(w.Issue("restless", tb.Subscribe("quake"))), time.Now()
				for _, text := range each("n = %d", 0, 300) {
					sub, err := c.Subscribe(t.Context(), "quake", text)
					tb.Check(t, err)
					tb.Check(t, sub.Close())
				}
				took := time.Since(began)
				time.Sleep(2 * time.Minute)
				frames := row[1].cableTo(row[0]).carried("b", wire.KindRoutes)
				wantOnTicks(t, frames)
				if sent := len(changesIn(w, frames)); took < 5*time.Second || sent > 150 || len(row[0].routes("b")) > 0 {
					t.Errorf("600 changes took %v, sent %d on, and left %q", took, sent, row[0].routes("b"))
				}
				w.wantNobodyPunished()
			})
		})
	}
}

func TestRelinkingInALoopIsSlowed(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		row, id, linked := w.row("", ""), w.relayID("rogue"), 0
		for range 40 {
			if _, err := row[1].link(id); err == nil {
				linked++
			} else if !strings.Contains(err.Error(), "keeps ending and starting") {
				t.Fatal(err)
			}
			time.Sleep(100 * time.Millisecond)
		}
		if linked < 10 || linked > 12 {
			t.Errorf("it linked %d times in 4 s", linked)
		}
		wantCarried(row[0], row[1])
		w.wantNobodyPunished()
	})
}

// A relay is listed for an entry that is too long, so none may be led to send one.
func TestLongFiltersGetNoHonestRelayListed(t *testing.T) {
	tb.Long(t)
	t.Parallel()
	for _, privacy := range []string{"exact", "coarse", "hidden"} {
		t.Run(privacy, func(t *testing.T) {
			simulate(t, func(_ *testing.T, w *world) {
				policy := fmt.Sprintf("mesh.privacy = %q", privacy)
				row := w.row(policy, policy, policy)
				p, r := row[0].publisher(), row[2].intrude()
				p.advertise("quake", "")
				long := strings.Repeat("x", 5000)
				var readers []*reader
				for _, text := range []string{
					"n IN (" + strings.Join(each("%d0", 1, 1500), ",") + ")",
					"n = 10 AND place = '" + long + "'",
					"n = 10 AND " + long + " IS NULL",
					"n = 10 AND " + strings.Join(each("absent%d IS NULL", 0, 300), " AND "),
				} {
					readers = append(readers, row[2].subscribe("quake", text))
				}
				// This one fits, until it is spelt with spaces.
				r.route(wire.OpSet, "m IN("+strings.Join(each("%d", 1000, 1810), ",")+")")
				settle()
				p.post("quake", tb.Event(`{"n":10,"place":%q}`, long))
				settle()
				for _, reader := range readers {
					reader.want(10)
				}
				row[1].wantPeer("c", admin.PeerUp, "")
				w.wantNobodyPunished()
			})
		})
	}
}
