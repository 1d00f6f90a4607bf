package floodwatch_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/floodwatch"
	"github.com/weir-relay/weir/internal/testing/sweeps"
	"github.com/weir-relay/weir/internal/wire"
)

// fromStranger returns the findings for a stranger's lines, which follow the honest trace.
func (c *court) fromStranger(trace []sweeps.Line, groups ...string) (found []floodwatch.Finding) {
	for _, l := range trace {
		b := floodwatch.Batch{Type: l.Type, Events: []event.Event{l.Event}, Publisher: l.Publisher, Sponsor: l.Publisher, Groups: groups, Holdable: true}
		found = append(found, c.Judge(l.Time, &b)...)
	}
	return found
}

// A trajectory moves one to three quantities, each on a curve of its own, at any speed and with
// some noise, while the other attributes stand still or jitter.
func TestATrajectoryIsNeverHeld(t *testing.T) {
	c, r := newCourt().observe(honest[:3000]), rand.New(rand.NewPCG(1, 1))
	ranges := map[string][2]float64{"lat": {40, 52}, "lon": {0, 23}, "kilos": {0.1, 10}, "price": {3, 26}, "distance": {20, 1500}, "hours": {2, 30}}
	names := []string{"lat", "lon", "kilos", "price", "distance", "hours"}
	for try := range 300 {
		base, steps := honest[r.IntN(3000)].Event, 10+r.IntN(150)
		noise, jitter := []float64{0, 0.1, 0.5}[r.IntN(3)], []float64{0, 0.002, 0.01}[r.IntN(3)]
		bend, reach, peaks := 0.5+r.Float64(), 0.5+r.Float64(), r.IntN(2) == 0
		r.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		moving := 1 + r.IntN(3)
		found := c.fromStranger(lines(fmt.Sprint("mover-", try), steps, func(i int) string {
			members := []string{`"town": ` + base.Get("town").String()}
			for n, name := range names {
				low, span := ranges[name][0], ranges[name][1]-ranges[name][0]
				x := base.Get(name).Float() + jitter*span*r.NormFloat64()
				if n < moving {
					along := math.Pow(max(0, float64(i)+noise*r.NormFloat64())/float64(steps), bend+float64(n)/4)
					if peaks {
						along = math.Sin(math.Pi * along)
					}
					x = low + span*reach*along
				}
				members = append(members, fmt.Sprintf(`"%s": %.2f`, name, x))
			}
			return "{" + strings.Join(members, ",") + "}"
		}))
		// A few long strides beside five readings that stand exactly still are also how a grid starts.
		mayBeMarked := moving == 1 && jitter == 0
		for _, f := range found {
			if f.Mark.Held() || !mayBeMarked {
				t.Errorf("%d steps in %q, with noise %v and jitter %v: %+v", steps, names[:moving], noise, jitter, f)
				break
			}
		}
	}
}

// inTurn has some publishers send one event each, round after round.
func inTurn(name string, publishers, rounds int, members func(publisher, round int) string) (trace []sweeps.Line) {
	for round := range rounds {
		for p := range publishers {
			trace = append(trace, lines(fmt.Sprint(name, p), 1, func(int) string { return "{" + members(p, round) + "}" })...)
		}
	}
	return trace
}

func TestTrajectoriesThatLookLikeGridsAreLeftAlone(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	gauge := func(g int, level float64) string {
		return fmt.Sprintf(`"lat": %d, "lon": %d, "datum": %d, "width": %d, "station": "s%d", "level": %.2f`, g*7%40, g*11%40, g*13%40, g*17%40, g, level)
	}
	vehicle := func(lat, lon float64, speed, heading int) string {
		return fmt.Sprintf(`"lat": %.3f, "lon": %.3f, "speed": %d, "heading": %d`, lat, lon, speed, heading)
	}
	device := func(n, celsius, signal int) string {
		return fmt.Sprintf(`"floor": %d, "room": %d, "celsius": %d, "signal": %d`, n/10, n%10, celsius, signal)
	}
	job := func(id any, kind, percent int) string {
		return fmt.Sprintf(`"job": %#v, "kind": "k%d", "percent": %d`, id, kind, percent)
	}
	for name, c := range map[string]struct {
		publishers        int
		usual, trajectory func(publisher, round int) string
	}{
		"gauges that say where they are": {
			8,
			func(g, _ int) string { return gauge(g, 1+float64(g)/40+r.NormFloat64()/100) },
			func(g, i int) string { return gauge(g, 1+float64(i)/10) },
		},
		"lorries that set out together and turn": {
			8,
			func(v, _ int) string {
				return vehicle(float64(v%7)+r.Float64()/10, float64(v%5)+r.Float64()/10, r.IntN(60), r.IntN(360))
			},
			func(v, i int) string {
				return vehicle(float64(v*5%8)/2+float64(min(i, 20))/10, float64(v*3%8)/2+float64(max(0, i-20))/10, 80, i/21*90)
			},
		},
		"devices that start floor by floor": {
			100,
			func(d, _ int) string { return device(d*37%200, 10+r.IntN(25), r.IntN(50)) },
			func(d, _ int) string { return device(d, 20, 40) },
		},
		"named jobs, one after another": {
			1,
			func(w, i int) string { return job(fmt.Sprint("j", w+40*(i/4)), r.IntN(3), r.IntN(100)) },
			func(_, i int) string { return job(fmt.Sprint("long", i/10), i/10%3, i%10*10) },
		},
		"numbered jobs, one after another": {
			1,
			func(w, i int) string { return job(w+40*i, r.IntN(3), r.IntN(100)) },
			func(_, i int) string { return job(4000+i/10, i/10%3, i%10*10) },
		},
	} {
		found := newCourt().observe(inTurn("old", 40, 60, c.usual)).fromStranger(inTurn("new", c.publishers, 600/c.publishers, c.trajectory), "the invite fleet")
		if len(found) > 0 {
			t.Errorf("%s: %d events were suspect, first %+v", name, len(found), found[0])
		}
	}
}

func TestAStrangersSweepIsHeldUnlessItsHistoryIsLongAndClean(t *testing.T) {
	sweep := sweeps.Plan(honest, sweeps.Uniform, 1, 1)[0].Lines
	for name, c := range map[string]struct {
		history time.Duration
		want    wire.Mark
	}{"an hour": {time.Hour, wire.MarkSweep | wire.MarkHeld}, "two days": {48 * time.Hour, wire.MarkSweep}} {
		past := lines(sweep[0].Publisher, 300, func(i int) string { return honest[3000+i].Event.String() })
		for i := range past {
			past[i].Time = sweep[0].Time.Add(-c.history * time.Duration(len(past)-i) / time.Duration(len(past)))
		}
		before := newCourt().observe(honest[:3000])
		before.fromStranger(past)
		restarted := newCourt()
		for eventType, data := range before.Unsaved(sweep[0].Time, true) {
			if err := restarted.Load(sweep[0].Time, eventType, data); err != nil {
				t.Fatal(err)
			}
		}
		found := restarted.fromStranger(sweep)
		if len(found) < len(sweep)*8/10 || found[len(found)-1].Mark != c.want {
			t.Errorf("after %s, %d of %d events were suspect, and the last was %+v", name, len(found), len(sweep), found[max(0, len(found)-1):])
		}
	}
}

func TestALoneSweeperIsNotSaidToHaveCompany(t *testing.T) {
	for _, kind := range []sweeps.Kind{sweeps.Grid, sweeps.Shuffled, sweeps.Uniform} {
		found := newCourt().observe(honest[:3000]).fromStranger(sweeps.Plan(honest, kind, 1, 1)[0].Lines, "the issuer main")
		if len(found) < 150 || !found[len(found)-1].Mark.Held() {
			t.Fatalf("%s: %d events were suspect, and the last must be held", kind, len(found))
		}
		for _, f := range found {
			if strings.Contains(f.Why, "with others") {
				t.Fatalf("%s: %s", kind, f.Why)
			}
		}
	}
}

// Only one in many of a fast publisher's events is scored for a sweep, but the text of each is read.
func TestSpeedHidesNoAdvert(t *testing.T) {
	c, now := newCourt().observe(honest[:3000]), honest[3000].Time
	b := floodwatch.Batch{Type: sweeps.SampleType, Publisher: "fast", Sponsor: "fast", Named: true}
	for i, l := range honest {
		if i > 3000 && i%100 == 0 {
			l = lines("", 1, func(int) string { return `{"note": "cheap watches tonight", ` + l.Event.String()[1:] })[0]
		}
		b.Events = append(b.Events, l.Event)
	}
	marked := 0
	for _, f := range c.Judge(now, &b) {
		if f.Mark == wire.MarkRepeatedText {
			marked++
		}
	}
	if marked != 29-3 {
		t.Errorf("%d of 29 adverts were marked, want all but three", marked)
	}
}

func TestASpammerCannotTeachItsTypeToHaveOneCell(t *testing.T) {
	for name, room := range map[string]func(i int) int{
		"an id":        func(i int) int { return i * i * 7919 % 100003 },
		"a counter":    func(i int) int { return i },
		"a vast range": func(i int) int { return i * i % 37 * 1e9 },
	} {
		c := newCourt().observe(lines("spammer", 1000, func(i int) string { return fmt.Sprintf(`{"room": %d, "floor": 1}`, room(i)) }))
		found := c.fromStranger(lines("spammer", 50, func(i int) string {
			return fmt.Sprintf(`{"room": %d, "floor": 1, "text": "cheap watches at shop.example"}`, 2000+i)
		}))
		if len(found) != 48 {
			t.Errorf("after it made its rooms look like %s, %d of 50 adverts were suspect", name, len(found))
		}
	}
}

func TestHonestEventsBuyASweeperNoTrust(t *testing.T) {
	c, sweep := newCourt().observe(honest[:3000]), sweeps.Plan(honest, sweeps.Uniform, 1, 1)[0].Lines
	first := 100 - len(c.fromStranger(sweep[:100]))
	c.fromStranger(lines(sweep[0].Publisher, 100, func(i int) string { return honest[3000+i].Event.String() }))
	if again := 100 - len(c.fromStranger(sweep[100:200])); again > first*3/2 {
		t.Errorf("%d of 100 events passed at first, and %d after some honest ones", first, again)
	}
}
