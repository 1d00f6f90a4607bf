package floodwatch

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/floodwatch/tags"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
)

func eventf(t *testing.T, format string, args ...any) event.Event {
	t.Helper()
	e, err := event.ParseJSON(fmt.Appendf(nil, format, args...))
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// listOf joins n items with commas.
func listOf[T any](n int, format string, item func(i int) T) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, item(i))
	}
	return strings.Join(items, ",")
}

func itself(i int) int { return i }

func costOf(e event.Event) int {
	cost, _ := TagCost(e, 160)
	return cost
}

func TestWhatCountsAsATag(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	shuffled, codes := r.Perm(1000), r.Perm(40000)[:1000]
	sorted := slices.Sorted(slices.Values(codes))
	wave := func(size float64) func(int) int {
		return func(i int) int { return int(size * (1.2 + math.Sin(float64(i)/9) + r.NormFloat64()/20)) }
	}
	for name, c := range map[string]struct {
		members string
		want    int
	}{
		"strings":      {`"a":[` + listOf(1000, `"t%d"`, itself) + `]`, 1000},
		"repeats":      {`"a":[` + listOf(1000, `"t%d"`, func(i int) int { return i % 20 }) + `]`, 20},
		"spread":       {listOf(500, `"a%[1]d":["t%[1]d"]`, itself), 500},
		"nested":       {`"a":[` + listOf(500, `{"b":[["t%[1]d"],"u%[1]d"]}`, itself) + `]`, 1000},
		"ids":          {`"a":["x",0.5,` + listOf(1000, `%d`, func(i int) int { return shuffled[i] }) + `]`, 1001},
		"two id lists": {`"a":[` + listOf(50, `%d`, itself) + `],"b":[` + listOf(50, `%d`, func(i int) int { return 50 + i }) + `]`, 100},
		"odd codes":    {`"a":[` + listOf(150, `%d`, func(i int) int { return 48001 + 2*i }) + `]`, 150},
		"postal codes": {`"a":[` + listOf(1000, `%d`, func(i int) int { return codes[i] }) + `]`, 1000},
		"sorted codes": {`"a":[` + listOf(1000, `%d`, func(i int) int { return sorted[i] }) + `]`, 1000},
		"ids as 1.0":   {`"a":[` + listOf(1000, `%d.0`, itself) + `]`, 1000},
		"noisy ramp":   {`"a":[` + listOf(500, `%d`, func(i int) int { return int(2.4*float64(i) + r.Float64()) }) + `]`, 0},
		"local times":  {`"a":[` + listOf(60, `"2026-03-01 10:%02d"`, itself) + `]`, 0},
		"times":        {`"a":[` + listOf(60, `"2026-03-01T10:%02d:00Z"`, itself) + `]`, 0},
		"amounts":      {`"a":[` + listOf(500, `["%d.5","1.25"]`, itself) + `]`, 0},
		"objects":      {`"a":[` + listOf(500, `{"name":"t%d"}`, itself) + `]`, 0},
		"polygon":      {`"a":[[` + listOf(5000, `[%[1]d.25,%[1]d.5]`, itself) + `]]`, 0},
		"whole shape":  {`"a":[[` + listOf(5000, `[%[1]d,%[1]d]`, itself) + `]]`, 0},
		"floats":       {`"a":[` + listOf(5000, `%f`, func(int) float64 { return r.NormFloat64() }) + `]`, 0},
		"quiet wave":   {`"a":[` + listOf(2000, `%d`, wave(100)) + `]`, 0},
		"wave":         {`"a":[` + listOf(2000, `%d`, wave(1500)) + `]`, 0},
		"loud wave":    {`"a":[` + listOf(2000, `%d`, wave(1e6)) + `]`, 0},
		"clean curve":  {`"a":[` + listOf(300, `%d`, func(i int) int { return max(900-2*i, 2*i+301) }) + `]`, 0},
		"spectrum":     {`"channel":[` + listOf(512, `%d`, itself) + `],"counts":[` + listOf(512, `%d`, wave(300)) + `]`, 0},
	} {
		e := eventf(t, "{%s}", c.members)
		if got, cost := tags.Count(e, 0, false), costOf(e); got != c.want || cost != max(0, c.want-1)/160 {
			t.Errorf("%s: %d tags that cost %d more events, want %d tags", name, got, cost, c.want)
		}
	}
}

func TestSlowWaveformsHaveNoTags(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 600 {
		n, size, phase, arc := 200+r.IntN(800), 100+2000*r.Float64(), 7*r.Float64(), 0.2+5*r.Float64()
		e := eventf(t, `{"a":[%s]}`, listOf(n, "%d", func(i int) int { return int(size * (1 + math.Sin(phase+arc*float64(i)/float64(n)))) }))
		if got := tags.Count(e, 0, false); got > 0 {
			t.Errorf("%d tags in %.200s", got, e.Bytes())
		}
	}
}

func TestLongListsOfNewTagsHaveASlowStart(t *testing.T) {
	const advert = `"note":"cheap watches at https://bargain.example",`
	for name, c := range map[string]struct {
		named         bool
		text          string
		size, stride  int
		atOnce, later int
	}{
		"ever new tags":      {size: 60, stride: 60, atOnce: 2, later: 15},
		"a named publisher":  {size: 60, stride: 60, atOnce: 17, named: true},
		"the same tags":      {size: 150, atOnce: 17},
		"short lists":        {size: 50, stride: 50, atOnce: 17},
		"an advert":          {size: 60, stride: 60, atOnce: 1, later: 1, text: advert},
		"an advert for many": {size: 150, stride: 150, text: advert},
	} {
		d, atOnce, later := NewDetector(), 0, 0
		for i := range 17 {
			e := eventf(t, `{%s"tags":[%s]}`, c.text, listOf(c.size, `"t%d"`, func(j int) int { return i*c.stride + j }))
			b := Batch{Type: "new", Publisher: fmt.Sprint(i), Sponsor: "one", Named: c.named, Holdable: !c.named, MaxTags: 160, Events: []event.Event{e}}
			f := append(d.Judge(start, &b), Finding{})[0]
			atOnce, later = atOnce+bit(f.Mark == 0), later+bit(f.Mark.Held() && f.Due.After(start) && f.Due.Before(start.Add(time.Hour)))
		}
		if atOnce != c.atOnce || later != c.later {
			t.Errorf("%s: %d events passed and %d follow, want %d and %d", name, atOnce, later, c.atOnce, c.later)
		}
	}
	padded := eventf(t, `{%s"zones":[%s]}`, advert, listOf(2000, "%d", func(i int) int { return i / 2 }))
	if NewDetector().Judge(start, &Batch{Type: "new", Holdable: true, MaxTags: 160, Events: []event.Event{padded}}) == nil {
		t.Error("an advert passed with ids that look like readings")
	}
}

func TestManyTagsAreASweepFromTheFirstEvent(t *testing.T) {
	with := func(n int) event.Event {
		return eventf(t, `{"few":["a"],"geo":{"tags":[%s]}}`, listOf(n-1, `"%d"`, itself))
	}
	for want, b := range map[wire.Mark]Batch{
		wire.MarkSweep | wire.MarkHeld: {Holdable: true}, wire.MarkSweep: {Named: true}, 0: {Named: true, Trusted: true},
	} {
		b.Type, b.MaxTags, b.Events = "new", 64, []event.Event{with(64), with(65)}
		found := append(NewDetector().Judge(start, &b), Finding{}, Finding{})
		if found[0].Mark != 0 || found[1].Mark != want || want != 0 && !strings.Contains(found[1].Why, `65 different tags in one event, 64 of them in "geo.tags"`) {
			t.Errorf("found %+v, want the second to be %v", found[:2], want)
		}
	}
}

// A tagFeed has points that bunch, with a few tags and zones, from ten publishers.
type tagFeed struct {
	*Detector
	t *testing.T
	r *rand.Rand
}

func (f tagFeed) usual() string {
	popular := func(int) int { return int(math.Pow(200, f.r.Float64())) }
	return fmt.Sprintf(`"mag":%.2f,"depth":%.1f,"zones":[%s]`, f.r.ExpFloat64(), 9*f.r.ExpFloat64(), listOf(2, "%d", popular))
}

func (f tagFeed) honest(i int) event.Event {
	few := listOf(3, `"t%d"`, func(int) int { return int(math.Pow(100, f.r.Float64()*f.r.Float64())) })
	lon, lat := float64(i%10%3)*50+f.r.NormFloat64(), float64(i%10%4)*20+f.r.NormFloat64()
	// The waveform makes the event too large for a window to keep it whole.
	return eventf(f.t, `{%s,"tags":[%s],"geometry":{"coordinates":[%.3f,%.3f]},"wave":[%s]}`,
		f.usual(), few, lon, lat, listOf(300, "%d", func(int) int { return 1000 + f.r.IntN(50) }))
}

func (f tagFeed) judge(publisher string, e event.Event) Finding {
	found := f.Judge(start, &Batch{Type: "quake", Publisher: publisher, Sponsor: publisher, Holdable: true, MaxTags: 64, Events: []event.Event{e}})
	f.Learn()
	return append(found, Finding{})[0]
}

func TestSweepsThroughArraysAreFound(t *testing.T) {
	f := tagFeed{NewDetector(), t, rand.New(rand.NewPCG(1, 1))}
	f.Seed(1)
	for i := range 1100 {
		if found := f.judge(fmt.Sprint("station-", i%10), f.honest(i)); found.Mark != 0 {
			t.Fatalf("honest event %d: %+v", i, found)
		}
	}
	body, cells := f.usual(), f.r.Perm(196)
	point := func(i int) string { return fmt.Sprintf("%d,%d", cells[i]/14*7, cells[i]%14*4) }
	tagsFrom := func(first int) string { return listOf(25, `"t%d"`, func(i int) int { return first + i }) }
	for _, c := range []struct {
		why    string
		within int
		json   func(i int) string
	}{
		{`"geometry.coordinates[0]"`, 30, func(i int) string { return body + `,"geometry":{"coordinates":[` + point(i) + `]}` }},
		{`"geometry.coordinates[0]"`, 30, func(i int) string {
			return body + `,"geometry":{"coordinates":[` + point(i) + strings.Repeat(",0", 99) + `]}`
		}},
		{`"tags"`, 40, func(int) string {
			return body + `,"tags":[` + listOf(25, `"t%d"`, func(int) int { return f.r.IntN(100) }) + `]`
		}},
		{"watches", 4, func(i int) string {
			return body + `,"note":"cheap watches at bargain.example","tags":[` + tagsFrom(25*i) + `]`
		}},
		{"pills", 4, func(i int) string { return body + fmt.Sprintf(`,"tags":["t%d","miracle pills from quack.example"]`, i) }},
		{"loans", 4, func(i int) string {
			return body + fmt.Sprintf(`,"note":"instant loans without questions asked","zones2":[%d]`, i)
		}},
		{`in "zones"`, 1, func(int) string { return `"zones":[` + listOf(400, "%d", func(i int) int { return i / 2 * 7 }) + `]` }},
	} {
		publisher, found := fmt.Sprint("spammer-", f.r.Int()), Finding{}
		for i := 0; i < c.within && !found.Mark.Held(); i++ {
			found = f.judge(publisher, eventf(t, "{%s}", c.json(i)))
		}
		if !found.Mark.Held() || !strings.Contains(found.Why, c.why) {
			t.Errorf("%.150s: after %d events found %+v, want it held for %s", c.json(1), c.within, found, c.why)
		}
		f.Forgive(publisher)
	}
}

type oneSchema struct{ *event.Schema }

func (s oneSchema) Declared(string) *event.Schema { return s.Schema }

func TestFiltersOnArraysAndSignersAreJudgedLikeOthers(t *testing.T) {
	const world = "geometry.coordinates[0] BETWEEN -180 AND 180 AND geometry.coordinates[1] BETWEEN -90 AND 90"
	var young, old, far Traffic
	r := rand.New(rand.NewPCG(1, 1))
	for i := range 1200 {
		by := &filter.Signer{ID: fmt.Sprint(i % 4), Name: fmt.Sprint("s", i%4)}
		events := []event.Event{eventf(t, `{"station":%q,"tags":["t%d","t%d"],"geometry":{"coordinates":[%d,%d]},"wave":[%s]}`,
			by.Name, r.IntN(5), r.IntN(5), r.IntN(80), r.IntN(40), strings.Repeat("1000,", 300)+"0")}
		old.Observe(start, "quake", by, events)
		if i < 200 {
			young.Observe(start, "quake", by, events)
		}
	}
	if err := far.Merge(start, "origin", "quake", old.Digest("quake")); err != nil {
		t.Fatal(err)
	}
	declared := &event.Schema{Attributes: []event.Attribute{
		{Name: "geometry.coordinates[0]", Type: event.TypeFloat, Min: event.Int(-180), Max: event.Int(180)},
		{Name: "geometry.coordinates[1]", Type: event.TypeFloat, Min: event.Int(-90), Max: event.Int(90)},
		{Name: "tags[0]", Type: event.TypeString, Values: []event.Value{event.String("t0"), event.String("t1"), event.String("t2")}},
		{Name: "tags", Type: event.TypeString}, // as when a schema does not say that it is an array
		{Name: "labels[0]", Type: event.TypeString},
	}}
	// Each filter has the evidence that refuses it: Meaning, Declared values, or a Young, Old or Far sample.
	for text, want := range map[string]string{
		"'a' IN tags OR NOT 'a' IN tags": "MDYOF",
		"station ILIKE '%'":              "MDYOF",
		world:                            "DYOF",
		"'nosuch' NOT IN tags":           "DYOF",
		"station = $publisher":           "YOF",
		"station ILIKE 'S%'":             "OF",
		strings.ReplaceAll(listOf(5, "'t%d' IN tags", itself), ",", " OR "): "DOF",
		"'t1' IN tags": "", "'t1' NOT IN tags": "", "'x' NOT IN labels": "", "geometry.coordinates[0] BETWEEN 10 AND 20": "",
		"station = $publisher AND 't1' IN tags": "", "station <> $publisher": "",
	} {
		got := ""
		for i, traffic := range []*Traffic{{}, {}, &young, &old, &far} {
			var u Union[int]
			u.Add("quake", 0, parseFilter(t, text))
			claim := Claim{Kind: pla.KindSubscription, Type: "quake", Policy: policies.Default(), Traffic: traffic, Schemas: oneSchema{}}
			if i == 1 {
				claim.Schemas = oneSchema{declared}
			}
			if u.CheckBlackHole(claim).Mode == policies.Enforce {
				got += "MDYOF"[i : i+1]
			}
		}
		if got != want {
			t.Errorf("%s is refused by %q, want %q", text, got, want)
		}
	}
	for text, want := range map[string]bool{"geometry.coordinates[0] > -9999": true, "'x' NOT IN tags": true, world: false, "station = $publisher": false} {
		var u Union[int]
		u.Add("quake", 0, parseFilter(t, text))
		if got := u.vague(old.recent("quake").where(func(*point) bool { return true })); got != want {
			t.Errorf("the advertisement %s rules out nothing: %v", text, got)
		}
	}
}

func BenchmarkTags(b *testing.B) {
	for _, n := range []int{0, 2000, 20000} {
		for name, format := range map[string]string{"tags": `"t%d"`, "counts": "%d", "polygon": "[%d.5,1]"} {
			e, _ := event.ParseJSON(fmt.Appendf(nil, `{"mag":4.5,"place":"somewhere in the north","a":[%s]}`, listOf(n, format, func(i int) int { return i * 7919 % 30011 })))
			b.Run(fmt.Sprint(name, n), func(b *testing.B) {
				for b.Loop() {
					costOf(e)
				}
			})
		}
	}
}
