package floodwatch_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/floodwatch"
	"github.com/weir-relay/weir/internal/testing/sweeps"
)

// A court shows a detector a trace, and hears no more from a publisher after its verdict.
type court struct {
	*floodwatch.Detector
	schema   *event.Schema
	sent     map[string]int // up to the verdict
	verdicts map[string]string
	advice   map[string]string
}

func newCourt() *court {
	c := &court{Detector: floodwatch.NewDetector(), sent: map[string]int{}, verdicts: map[string]string{}, advice: map[string]string{}}
	c.Seed(1)
	return c
}

func (c *court) observe(trace []sweeps.Line) *court {
	for _, l := range trace {
		if c.verdicts[l.Publisher] != "" {
			continue
		}
		b := floodwatch.Batch{Type: l.Type, Schema: c.schema, Publisher: l.Publisher, Sponsor: l.Publisher, Named: true, Events: []event.Event{l.Event}}
		if l.Invite != "" {
			b.Groups = []string{"the invite " + l.Invite}
		}
		found := c.Judge(l.Time, &b)
		c.sent[l.Publisher]++
		if found != nil && found[0].Sweep {
			c.verdicts[l.Publisher] = found[0].Why
		} else if found != nil {
			c.advice[l.Publisher] = found[0].Why
		}
		c.Learn()
	}
	return c
}

// caught fails unless the verdicts are on the campaigns' publishers, all and only. It
// returns how many events each had sent, in order.
func (c *court) caught(t *testing.T, campaigns []sweeps.Campaign) (sent []int) {
	t.Helper()
	for _, campaign := range campaigns {
		for _, name := range campaign.Publishers {
			if c.verdicts[name] == "" {
				t.Errorf("%s was not caught sweeping %q as %s", name, campaign.Axes, campaign.Pattern)
			}
			sent = append(sent, c.sent[name])
		}
	}
	if len(c.verdicts) > len(sent) || len(sent) == 0 {
		t.Fatalf("with %d sweepers, the verdicts are %q", len(sent), c.verdicts)
	}
	slices.Sort(sent)
	return sent
}

func (c *court) acquitted(t *testing.T) {
	t.Helper()
	if len(c.verdicts) > 0 {
		t.Errorf("honest publishers were flagged: %q", c.verdicts)
	}
}

var honest = sweeps.Sample(6000, 1)

// lines makes a publisher's events, a second apart, after those of the honest trace.
func lines(publisher string, n int, text func(i int) string) []sweeps.Line {
	trace := make([]sweeps.Line, n)
	for i := range trace {
		e, err := event.ParseJSON([]byte(text(i)))
		if err != nil {
			panic(err)
		}
		trace[i] = sweeps.Line{Time: honest[len(honest)-1].Time.Add(time.Duration(i) * time.Second), Publisher: publisher, Type: sweeps.SampleType, Event: e}
	}
	return trace
}

func TestSweepsAreCaughtAndExplained(t *testing.T) {
	for kind, median := range map[sweeps.Kind]int{
		sweeps.Grid: 12, sweeps.Shuffled: 12, sweeps.Uniform: 12, sweeps.Slow: 12, sweeps.Marginal: 60,
	} {
		t.Run(string(kind), func(t *testing.T) {
			campaigns := sweeps.Plan(honest, kind, 6, 1)
			c := newCourt().observe(sweeps.Mix(honest, campaigns))
			if sent := c.caught(t, campaigns); sent[len(sent)/2] > median {
				t.Errorf("sweepers sent %v events, and the median should be at most %d", sent, median)
			}
			for _, campaign := range campaigns {
				why := c.verdicts[campaign.Publishers[0]]
				moved, _, _ := strings.Cut(why, " while ")
				names := func(attribute string) bool { return strings.Contains(moved, `"`+attribute+`"`) }
				if wholly := campaign.Pattern == sweeps.Uniform || campaign.Pattern == sweeps.Marginal; wholly {
					campaign.Axes = []string{"lat", "lon", "kilos", "price", "distance", "hours"}
				}
				if !slices.ContainsFunc(campaign.Axes, names) || names("id") || names("sent") {
					t.Errorf("a sweep of %q is explained as: %s", campaign.Axes, why)
				}
			}
		})
	}
}

func TestAnAdvertisementThatKeepsChangingHidesNothing(t *testing.T) {
	campaigns := sweeps.Plan(honest, sweeps.Shuffled, 6, 1)
	for _, c := range campaigns {
		for i, l := range c.Lines {
			street := `"street":` + l.Event.Get("street").String()
			c.Lines[i].Event = lines("", 1, func(int) string {
				return strings.Replace(l.Event.String(), street, fmt.Sprintf(`"street": "buy now %d"`, i), 1)
			})[0].Event
		}
	}
	newCourt().observe(sweeps.Mix(honest, campaigns)).caught(t, campaigns)
}

func TestTurncoatsAreCaught(t *testing.T) {
	campaigns := sweeps.Plan(honest, sweeps.Turncoat, 6, 1)
	newCourt().observe(sweeps.Mix(honest, campaigns)).caught(t, campaigns)
}

func TestHonestTrafficThatLooksOddIsNotFlagged(t *testing.T) {
	for name, trace := range sweeps.Honest(honest, 1) {
		if testing.Short() && (name == "late-arrival" || name == "empty-relay") {
			continue
		}
		t.Run(name, func(t *testing.T) { newCourt().observe(trace).acquitted(t) })
	}
}

func TestNewIDsAndABackfillOfTenThousandSensors(t *testing.T) {
	var r *rand.Rand
	for name, reading := range map[string]func(sensor int) string{
		"named": func(n int) string {
			return fmt.Sprintf(`{"sensor": "s-%05d", "temp": %.1f, "state": "ok"}`, n, 20+3*r.NormFloat64())
		},
		"numbered": func(n int) string {
			return fmt.Sprintf(`{"sensor": %d, "temp": %.1f, "state": "ok"}`, n, 20+3*r.NormFloat64())
		},
		"silent": func(n int) string { return fmt.Sprintf(`{"sensor": %d, "state": "ok"}`, n) },
		"random id": func(int) string {
			return fmt.Sprintf(`{"id": %d, "ref": "%x", "temp": %d}`, r.Int64N(1e12), r.Uint64(), 20+r.IntN(2))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r = rand.New(rand.NewPCG(1, 1))
			c := newCourt()
			for gateway := range 4 {
				c.observe(lines(fmt.Sprint("gateway-", gateway), 600, func(int) string { return reading(r.IntN(10_000)) }))
			}
			c.observe(lines("backfill", 10_000, reading)).acquitted(t)
		})
	}
}

// Made-up load often draws every value evenly. Where all do so, nobody stands out.
func TestEvenTrafficIsItsOwnNorm(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, attributes := range []int{1, 2, 3, 6, 12, 30} {
		c := newCourt()
		for publisher := range 3 {
			c.observe(lines(fmt.Sprint(attributes, "-", publisher), 1200, func(int) string {
				var members []string
				for i := range attributes {
					members = append(members, fmt.Sprintf(`"a%d": %v`, i, []float64{r.Float64(), float64(r.IntN(100)), float64(r.IntN(12))}[i%3]))
				}
				return "{" + strings.Join(members, ",") + "}"
			}))
		}
		c.acquitted(t)
	}
}

func TestSplittingASweepDoesNotPay(t *testing.T) {
	for seed := range uint64(2) {
		// The honest publishers have the same invite, and one of them is new.
		trace := slices.Clone(honest)
		campaigns := sweeps.Plan(trace, sweeps.Split, 2, seed)[seed:][:1]
		during := campaigns[0].Lines[30].Time
		trace = slices.DeleteFunc(trace, func(l sweeps.Line) bool { return l.Publisher == "depot-3" && l.Time.Before(during) })
		trace = sweeps.Mix(trace, campaigns)
		for i := range trace {
			trace[i].Invite = "fleet"
		}
		c, leaked := newCourt().observe(trace), 0
		for _, sent := range c.caught(t, campaigns) {
			leaked += sent - 1
		}
		if why := c.verdicts[campaigns[0].Publishers[5]]; leaked > 48 || !strings.Contains(why, "the invite fleet") {
			t.Errorf("a split %s sweep leaked %d events, and is explained as: %s", campaigns[0].Pattern, leaked, why)
		}
	}
}

func TestForgivenEventsNoLongerCountInAPool(t *testing.T) {
	for _, kind := range []sweeps.Kind{sweeps.Grid, sweeps.Shuffled, sweeps.Uniform} {
		sweep := sweeps.Plan(honest, kind, 1, 1)[0].Lines
		for i := range sweep {
			sweep[i].Invite = "fleet"
		}
		c, name := newCourt().observe(honest[:3000]).observe(sweep), sweep[0].Publisher
		first := c.sent[name]
		c.Forgive(name)
		clear(c.verdicts)
		clear(c.sent)
		if why := c.observe(sweep[first:]).verdicts[name]; why == "" || c.sent[name] < first/2 {
			t.Errorf("%s: the first verdict took %d events, and the next %d: %s", kind, first, c.sent[name], why)
		}
	}
}

func TestPoisonDoesNotHideASweep(t *testing.T) {
	campaigns := sweeps.Plan(honest, sweeps.Marginal, 6, 1)
	newCourt().observe(sweeps.Mix(sweeps.Merge(honest, sweeps.Poison(honest, 1)), campaigns)).caught(t, campaigns)
}

func TestALoudPublisherCannotTakeOverAModel(t *testing.T) {
	// Were its narrow corner all that the model knew, the rest would look spread out.
	c := newCourt().observe(honest[:3000]).observe(lines("loud", 10_000, func(i int) string {
		return fmt.Sprintf(`{"lat": 45.%02d, "lon": 10.%02d, "kilos": 1.%02d}`, i%7, i%11, i%13)
	}))
	campaigns := sweeps.Plan(honest, sweeps.Marginal, 4, 1)
	c.observe(sweeps.Mix(nil, campaigns)).caught(t, campaigns)
}

func TestCrowdingOneCornerFramesNobody(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	c := newCourt()
	results := func(n int) {
		for range n {
			c.observe(lines(fmt.Sprint("team-", r.IntN(100)), 1, func(int) string {
				return fmt.Sprintf(`{"against": "team %d", "minute": %d, "shirt": %d}`, r.IntN(100), r.IntN(90), r.IntN(30))
			}))
		}
	}
	results(3000)
	for crowd := range 6 {
		c.observe(lines(fmt.Sprint("crowd-", crowd), 1000, func(i int) string { return fmt.Sprintf(`{"against": "team 1", "minute": %d, "shirt": 9}`, i%2) }))
	}
	results(3000)
	c.acquitted(t)
}

func TestInventedSubtypesAreNoWayOut(t *testing.T) {
	campaigns := sweeps.Plan(honest, sweeps.Uniform, 1, 1)
	for i := range campaigns[0].Lines {
		campaigns[0].Lines[i].Type = fmt.Sprint(sweeps.SampleType, ".kind", i)
	}
	if sent := newCourt().observe(sweeps.Mix(honest, campaigns)).caught(t, campaigns); sent[0] > 12 {
		t.Errorf("the sweeper sent %d events", sent[0])
	}
}

// A fast publisher's events are only sampled.
func TestAFastTurncoatIsCaught(t *testing.T) {
	events := func(trace []sweeps.Line) (events []event.Event) {
		for _, l := range trace {
			events = append(events, l.Event)
		}
		return events
	}
	c, now := newCourt().observe(honest[:3000]), honest[3000].Time
	var delays []int
	for i, campaign := range slices.Concat(sweeps.Plan(honest, sweeps.Uniform, 30, 1), sweeps.Plan(honest, sweeps.Shuffled, 30, 1)) {
		b := floodwatch.Batch{Type: sweeps.SampleType, Publisher: fmt.Sprint(i), Events: events(honest[3000+i : 5000])}
		if found := c.Judge(now, &b); found != nil {
			t.Fatalf("honest events: %+v", found)
		}
		b.Events = slices.Repeat(events(campaign.Lines), 3)
		passed := slices.IndexFunc(c.Judge(now, &b), func(f floodwatch.Finding) bool { return f.Sweep })
		if passed < 0 {
			t.Errorf("all of a %s sweep passed", campaign.Pattern)
		}
		delays = append(delays, passed)
	}
	// The spread shows that the sample cannot be foreseen.
	if slices.Sort(delays); delays[len(delays)/2] > 150 || delays[len(delays)-1]-delays[0] < 100 {
		t.Errorf("the sweeps got %v events through", delays)
	}
}

func TestRepeatedTextIsQuoted(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	c := newCourt().observe(honest).observe(lines("advertiser", 100, func(int) string {
		words := strings.Fields("cheap watches today only at shop.example hurry")
		i := r.IntN(len(words))
		words[i] = strings.ToUpper(words[i])
		body := honest[r.IntN(len(honest))].Event.String()
		return fmt.Sprintf(`{"note": "%s %x", %s`, strings.Join(words, " "), r.Uint32(), body[1:])
	}))
	c.acquitted(t)
	if advice := strings.ToLower(c.advice["advertiser"]); len(c.advice) != 1 || !strings.Contains(advice, `"note"`) || !strings.Contains(advice, "cheap watches") {
		t.Errorf("the advice is %q", c.advice)
	}
}

func TestStrangeValuesNeitherCrashNorBlind(t *testing.T) {
	values := []string{
		"0", "-0.0", "1e308", "-1e308", "5e-324", "9223372036854775807", "true", "null", `""`, `"x"`, "[1]", `{"y": 1}`,
		`"` + strings.Repeat("long text ", 300) + `"`, fmt.Sprint(math.Nextafter(1, 2)), "1",
	}
	r := rand.New(rand.NewPCG(1, 1))
	strange := func(int) string {
		var members []string
		for _, name := range []string{"lat", "lon", "town", "kilos", "", "\\u0000"} {
			value := values[r.IntN(len(values))]
			if r.IntN(2) == 0 {
				value = fmt.Sprint(math.Ldexp(r.NormFloat64(), r.IntN(2000)-1000))
			}
			members = append(members, fmt.Sprintf(`"%s": %s`, name, value))
		}
		return "{" + strings.Join(members, ",") + "}"
	}
	// First they are all that a model knows, and then they come before a sweep.
	newCourt().observe(lines("strange", 1500, strange))
	campaigns := sweeps.Plan(honest, sweeps.Grid, 1, 1)
	newCourt().observe(honest[:3000]).observe(lines(campaigns[0].Publishers[0], 8, strange)).observe(campaigns[0].Lines).caught(t, campaigns)
}

func TestUnrelatedNewcomersArePooledToo(t *testing.T) {
	campaigns := sweeps.Plan(honest, sweeps.Split, 2, 1)[1:]
	c, leaked := newCourt().observe(sweeps.Mix(honest, campaigns)), 0
	for _, sent := range c.caught(t, campaigns) {
		leaked += sent - 1
	}
	if why := c.verdicts[campaigns[0].Publishers[5]]; leaked > 120 || !strings.Contains(why, "new publishers") {
		t.Errorf("the sweep leaked %d events, and is explained as: %s", leaked, why)
	}
}
