package meshtest

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/client"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

// A reading is all that a subscription with a limit has yielded.
type reading struct {
	events []int
	times  []time.Time
	gaps   string
}

func (d *name) readUntil(at *node, filterText string, from client.From) (r reading) {
	t := d.w.t
	t.Helper()
	cfg := at.Config(nil, "")
	cfg.Home = d.home
	c := tb.Dial(t, cfg)
	sub, err := c.Follow(t.Context(), d.eventType, filterText, from)
	tb.Check(t, err)
	defer time.AfterFunc(time.Hour, func() { t.Error("the read does not end"); sub.Close() }).Stop()
	for m, err := range sub.All(t.Context()) {
		if err != nil {
			r.gaps += err.Error()
		} else {
			r.events, r.times = append(r.events, int(m.Event.Get("n").Int())), append(r.times, time.Now())
		}
	}
	tb.Check(t, errors.Join(sub.Ack(), sub.Close(), c.Close()))
	slices.Sort(r.events)
	return r
}

func (r reading) want(t *testing.T, events []int, gap string) {
	t.Helper()
	if !slices.Equal(r.events, events) || !strings.Contains(r.gaps, gap) || gap == "" && r.gaps != "" {
		t.Fatalf("got %v and gaps %q, want %v and %q", r.events, r.gaps, events, gap)
	}
}

func TestUntilLeavesLaterEventsOfEveryLogUnread(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		a := w.storing("a", retainQuakes)
		b := w.storing("b", "", "a")
		d := a.newName("quake")
		var times []time.Time
		for n := 0; n < 30; n += 10 {
			a.store("quake", n, n+5)
			b.store("quake", n+5, n+10)
			times = append(times, time.Now())
			time.Sleep(time.Second)
		}
		d.readUntil(a, "n >= 0", client.From{Start: times[0], Until: times[1]}).want(t, span(10, 20), "")
		// The first filter matches nothing after its limit, and must not pass over that either.
		d.readUntil(a, "n < 10", client.From{Durable: "d", Until: times[0]}).want(t, span(0, 10), "")
		d.readUntil(b, "n >= 0", client.From{Durable: "d", Until: times[1]}).want(t, span(10, 20), "")
		d.readUntil(a, "n >= 0", client.From{Durable: "d", Until: times[0]}).want(t, nil, "")
		d.run(a, span(20, 30))
	})
}

func TestUntilATimeToCome(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		a := w.storing("a", retainQuakes)
		b := w.storing("b", "", "a")
		d, here, there := a.newName("quake"), a.publisher(), b.publisher()
		until := time.Now().Add(time.Minute)
		for n, offset := range []time.Duration{-30 * time.Second, -20 * time.Second, -time.Millisecond, -time.Millisecond, time.Millisecond, time.Millisecond} {
			time.AfterFunc(time.Until(until)+offset, func() { []*writer{here, there}[n%2].post("quake", tb.Count(n, n+1)...) })
		}
		d.readUntil(a, "n >= 0", client.From{Durable: "d", Until: until}).want(t, span(0, 4), "")
		if late := time.Since(until); late > 4*time.Second {
			t.Errorf("it ended %v late", late)
		}
		d.run(a, span(4, 6))

		// A link that fails just before the limit has yet to be missed when that comes.
		until = time.Now().Add(10 * time.Second)
		time.AfterFunc(9*time.Second, func() {
			a.cableTo(b).cut()
			there.post("quake", tb.Count(6, 7)...)
		})
		d.readUntil(a, "n >= 0", client.From{Durable: "d", Until: until}).want(t, nil, `"b" is out of reach`)
	})
}

func TestUntilTellsOfEventsThatAreGone(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		a := w.storing("a", `type = [{name = "quake", retain = "1m"}]`)
		d := a.newName("quake")
		a.store("quake", 0, 5)
		until := time.Now()
		time.Sleep(3 * time.Minute)
		a.store("quake", 5, 10)
		d.readUntil(a, "n >= 0", client.From{Durable: "d", Until: until}).want(t, nil, "stored events are gone")
		d.run(a, span(5, 10))
	})
}

func TestPaceKeepsTheFirstSpacing(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		a := w.storing("a", retainQuakes)
		d, p, start := a.newName("quake"), a.publisher(), time.Now()
		offsets := []time.Duration{0, 6 * time.Second, 9 * time.Second, 3 * time.Minute}
		for n, offset := range offsets {
			time.Sleep(time.Until(start.Add(time.Second + offset)))
			p.post("quake", tb.Count(n, n+1)...)
		}
		settle()
		for _, pace := range []time.Duration{1, 60} {
			r := d.readUntil(a, "n >= 0", client.From{Start: start, Until: time.Now(), Pace: float64(pace)})
			r.want(t, span(0, 4), "")
			for n, offset := range offsets {
				if got := r.times[n].Sub(r.times[0]); (got - offset/pace).Abs() > time.Millisecond {
					t.Errorf("at the pace %d, event %d came after %v", pace, n, got)
				}
			}
		}
	})
}
