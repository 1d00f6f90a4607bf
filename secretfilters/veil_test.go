package secretfilters

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/filter"
)

func parseAll(t testing.TB, texts string) (all []*filter.Filter) {
	for text := range strings.SplitSeq(texts, ";") {
		all = append(all, parse(t, text))
	}
	return all
}

func TestEntries(t *testing.T) {
	for _, c := range []struct {
		level    Level
		a        Attribute
		in, want string
	}{
		{level: Hidden, in: "mag >= 4.5", want: "mag >= 4"},
		{level: Hidden, in: "mag > 6; mag < 1", want: "mag < 1; mag >= 6"},
		{level: Hidden, in: "origin = 'JFK' AND dep_delay > 60", want: "dep_delay >= 48 AND origin IN BUCKET 219 OF 256"},
		{level: Hidden, in: "place LIKE '%Alaska' AND mag > 3", want: "mag >= 3 AND place IN BUCKET 0 OF 1"},
		{level: Hidden, in: "place LIKE 'A%'; place = 'Zürich'", want: "place IN BUCKET 0 OF 1"},
		{level: Hidden, in: "a = 0; a = -100", want: "a >= -128 AND a < -96; a >= 0 AND a < 0.015625"},
		{level: Hidden, in: "a > TIMESTAMP '2026-01-31T17:30:00Z'", want: "a >= TIMESTAMP '2026-01-31T12:00:00Z'"},
		{level: Hidden, in: "$publisher = '" + idA + "' AND NOT a", want: "a = FALSE"},
		{level: Opaque, in: "mag >= 7.5", want: "mag >= 4"},
		{level: Coarse, in: "mag >= 4.7", want: "mag >= 4.5"},
		{level: Hidden, a: Attribute{Min: 950, Max: 1050}, in: "a BETWEEN 1010 AND 1013; a < 900", want: "a < 952; a >= 1008 AND a < 1016"},
		{level: Hidden, a: Attribute{Values: 3}, in: "a = 'JFK'", want: "a IN BUCKET 0 OF 1"},
		{level: Hidden, a: Attribute{Values: 3, Buckets: 64}, in: "a = 'JFK'", want: "a IN BUCKET 54 OF 64"},
		{level: Exact, a: Attribute{Secret: true}, in: "a = 'x' AND b > 1.5", want: "b > 1.5"},
		{level: Hidden, a: Attribute{Secret: true}, in: "a LIKE '%x' OR b > 1", want: ""},
		{level: Hidden, a: Attribute{Secret: true}, in: "'x' IN a AND a[0].c = 1 AND a = $publisher AND b[0] >= 4.5", want: "b[0] >= 4"},
		{level: Hidden, in: "'JFK' IN a AND 'x' NOT IN a AND b ILIKE 'x%' AND c = $publisher", want: "BUCKET 219 OF 256 IN a AND b IN BUCKET 0 OF 1 AND c = $publisher"},
		{level: Hidden, a: Attribute{Buckets: 64}, in: "'JFK' IN a", want: "BUCKET 54 OF 64 IN a"},
		{level: Exact, in: "'JFK' IN a AND b ILIKE 'x%'", want: "BUCKET 3680949142 OF 4294967296 IN a AND b ILIKE 'X%'"},
		{level: Exact, in: "a BETWEEN 1 AND 5; a > 5 AND a < 7; a = 2 AND b = 'x'", want: "a >= 1 AND a < 7"},
		{level: Exact, in: "a > 1 AND b = 'x'; a > 5", want: "a > 1 AND a <= 5 AND b = 'x'; a > 5"},
		{level: Exact, in: "a IS NULL AND b = 1; a IS NOT NULL AND b = 1", want: "b = 1"},
	} {
		p := c.level.Privacy()
		p.Attributes = map[string]Attribute{"a": c.a}
		if got := strings.Join(textsOf(veiled(p, parseAll(t, c.in)...)), "; "); got != c.want {
			t.Errorf("%s, %+v: %s\n got %s\nwant %s", c.level, c.a, c.in, got, c.want)
		}
	}
}

func TestLingering(t *testing.T) {
	p, lengths := Hidden.Privacy(), map[time.Duration]bool{}
	for seed := range 20 {
		v := NewVeil[string](p, [32]byte{byte(seed)})
		v.Add("removed", parse(t, "a > 100"))
		v.Add("also", parse(t, "a > 101"))
		v.Add("dropped", parse(t, "a < 1"))
		v.Tick(epoch)
		v.Remove("removed")
		v.Drop("also")
		v.Drop("dropped")
		if _, removed := v.Tick(epoch); !slices.Equal(textsOf(removed), []string{"a < 1"}) {
			t.Fatalf("%q went at once", textsOf(removed))
		}
		var waited time.Duration
		for !v.Idle() && waited <= p.Linger {
			waited += time.Second
			v.Tick(epoch.Add(waited))
		}
		if lengths[waited] = true; waited < p.Linger/2 || waited > p.Linger {
			t.Fatalf("it lingered for %v", waited)
		}
	}
	if len(lengths) < 5 {
		t.Errorf("the seed hardly matters: %v", lengths)
	}
}

func TestManyFiltersFitTheBudget(t *testing.T) {
	for _, level := range []Level{Exact, Hidden} {
		r, p := rand.New(rand.NewPCG(1, 1)), level.Privacy()
		p.Entries = 100
		v, held := NewVeil[int](p, [32]byte{}), map[int]*filter.Filter{}
		for step := range 12_000 {
			// The table grows to thousands, and then shrinks.
			if key := r.IntN(4000); step < 5000 {
				held[key] = parse(t, fmt.Sprintf("a = 'k%d' AND b = 'k%d' AND x = %d", r.IntN(40), r.IntN(1000), 100+r.IntN(900)))
				v.Add(key, held[key])
			} else {
				delete(held, key)
				v.Drop(key)
			}
			if step%1500 != 0 {
				continue
			}
			v.Tick(epoch)
			entries, fresh := v.Entries(), NewVeil[int](p, [32]byte{})
			for key, f := range held {
				if fresh.Add(key, f); key%20 == 0 && !filter.CoveredBy(f, entries...) {
					t.Fatalf("%s: %s is not covered", level, f)
				}
			}
			if len(entries) > p.Entries || slices.ContainsFunc(entries, parse(t, "x < 0").Overlaps) {
				t.Fatalf("%s: too many or too wide: %q", level, textsOf(entries))
			}
			if fresh.Tick(epoch); level == Exact && !slices.Equal(textsOf(entries), textsOf(fresh.Entries())) {
				t.Fatalf("step %d: the entries depend on filters that have gone", step)
			}
		}
	}
}

func TestCostlyFiltersAreWidened(t *testing.T) {
	for name, nth := range costly(t) {
		filters := []*filter.Filter{nth(0), nth(1), nth(2)}
		for _, level := range levels {
			if boxes := widen(filters[0], newGrid(level.Privacy()), nil); len(boxes) > maxBoxes {
				t.Errorf("%s, %s: %d boxes", name, level, len(boxes))
			}
			entries := veiled(level.Privacy(), filters...)
			if len(entries) > defaultEntries || !slices.ContainsFunc(entries, filters[0].Overlaps) {
				t.Errorf("%s, %s: the %d entries are too many or the wrong ones", name, level, len(entries))
			}
		}
	}
}

func TestLongListsLoseNoEvent(t *testing.T) {
	seeds(12, func(seed int, r *rand.Rand) {
		var lists []string
		for _, name := range names[:1+r.IntN(3)] {
			values := series(pick(r, 0, 30, 1500), pick(r, "#.25", "'k#'", "'"+strings.Repeat("c", 49)+"a#'")+",", "")
			values = values[:strings.LastIndexByte(values[:min(len(values), 15_000)], ',')+1]
			for range 12 {
				values += randomLiteral(r) + ","
			}
			lists = append(lists, quoted(name, `"`)+" IN ("+values+"1)")
		}
		f := parse(t, strings.Join(lists, " AND ")+pick(r, "", " AND "+series(4, "(c# IS NULL OR d# = 1)", " AND ")))
		entries := veiled(randomPrivacy(r), f)
		for _, e := range randomEvents(t, r, 200) {
			if e.matches(f) && !e.matches(entries...) {
				t.Fatalf("seed %d: lost %v", seed, e)
			}
		}
	})
}

func TestExactKeepsCrossingFiltersApart(t *testing.T) {
	var filters []*filter.Filter
	for i := range 60 {
		filters = append(filters, parse(t, fmt.Sprintf("%c BETWEEN %d.1 AND %[2]d.2 AND %c BETWEEN 0 AND 99", "xy"[i%2], i, "yx"[i%2])))
	}
	p := Exact.Privacy()
	p.Entries = len(filters)
	entries := veiled(p, filters...)
	if len(entries) != len(filters) || slices.ContainsFunc(entries, func(f *filter.Filter) bool { return !filter.CoveredBy(f, filters...) }) {
		t.Errorf("they fit the budget, but became %q", textsOf(entries))
	}
}

func TestTooManyIDsAreDropped(t *testing.T) {
	ids := "'" + idA + "'"
	for _, c := range "cdefghijklmnopqrstuvwxyz" {
		ids += ", '" + strings.Repeat(string(c), len(idA)) + "'"
	}
	f := parse(t, fmt.Sprintf("$publisher IN (%s) AND $issuer IN (%[1]s)", ids))
	if entries := veiled(Exact.Privacy(), f); !filter.CoveredBy(f, entries...) {
		t.Errorf("%q do not cover the filter", textsOf(entries))
	}
}
