package filter

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weir-relay/weir/event"
)

func TestCovers(t *testing.T) {
	for _, c := range []struct {
		f, g             string
		covers, overlaps bool
	}{
		{"x > 1", "x > 2 AND y = 1", true, true},
		{"x > 2", "x >= 2", false, true},
		{"x > 2", "x <= 2", false, false},
		{"x > 2", "y > 2", false, true},
		{"x <> 1", "x = 'a'", false, false},
		{"x = 1", "FALSE", true, false},
		{"x IS NULL OR x IS NOT NULL", "", true, true},
		{"x < 0 OR x >= 0", "", false, true},
		{"x > 0 AND y > 0 OR x > 0 AND y <= 0", "x = 1 AND y < 5", true, true},
		{"s LIKE 'a%'", "s LIKE 'ab%c'", true, true},
		{"s LIKE 'a%x'", "s LIKE 'b%x'", false, false},
		{"s LIKE '%b%'", "s IN ('abc', 'b')", true, true},
		{"s LIKE '%b%'", "s = 'x'", false, false},
		{"s LIKE '%b%'", "s LIKE '%abc'", true, true},
		{"s LIKE '%b%'", "s LIKE 'ab%'", true, true},
		{"s NOT LIKE '%b%'", "s LIKE '%abc'", false, false},
		{"s IS NOT NULL", "s LIKE '%b'", true, true},
		{"s IN BUCKET 1 OF 2", "s IN BUCKET 3 OF 4", true, true},
		{"s IN BUCKET 0 OF 2", "s IN BUCKET 3 OF 4", false, false},
		{"s IN BUCKET 54 OF 64", "s = 'JFK'", true, true},
		{"s NOT IN BUCKET 54 OF 64", "s = 'JFK'", false, false},
		{"t > TIMESTAMP '2026-01-01T00:00:00Z'", "t = '2026-02-01T00:00:00Z'", true, true},
		{"t > TIMESTAMP '2026-01-01T00:00:00Z'", "t > 5", false, false},
		{"$publisher = 'a'", `"$publisher" = 'a'`, false, true},
		{"$publisher = 'a'", "$publisher = '" + idA + "'", false, true},
		{"s ILIKE 'ab%'", "s IN ('AB', 'aBc')", true, true},
		{"s ILIKE 'ab%'", "s LIKE 'Abd%' OR s ILIKE 'ABE%x'", true, true},
		{"s LIKE 'ab%'", "s ILIKE 'ab%'", false, true},
		{"s ILIKE 'ab%'", "s ILIKE 'ac%' OR s LIKE 'b%'", false, false},
		{"c[0] BETWEEN 0 AND 9", "c[0] = 5 AND c[1] = 20", true, true},
		{"'a' IN t", "'a' IN t AND 'b' IN t", true, true},
		{"'a' IN t", "'b' IN t", false, true},
		{"'a' IN t", "'a' NOT IN t OR t = 'a'", false, false},
		{"'a' IN t OR 'a' NOT IN t", "'b' IN t", true, true},
		{"BUCKET 54 OF 64 IN t", "'JFK' IN t OR BUCKET 877 OF 1024 IN t", true, true},
		{"s = $publisher", "$publisher = s AND x > 1", true, true},
		{"s = $publisher", "s = 'a'", false, true},
		{"s = $publisher", "s <> $publisher OR s = 5", false, false},
	} {
		f, g := parse(t, c.f), parse(t, c.g)
		if f.Covers(g) != c.covers || f.Overlaps(g) != c.overlaps || g.Overlaps(f) != c.overlaps {
			t.Errorf("%s against %s: covers %v, overlaps %v", f, g, f.Covers(g), f.Overlaps(g))
		}
	}
	if f := parse(t, series(8, "(a# = 1 OR b# LIKE '%x')", " AND ")); !f.Covers(f) {
		t.Error("a large filter does not cover itself")
	}
}

// Over the plain vocabulary the answers must be exact. Over the rich one they
// must be safe, and seldom cautious where no event of ours shows a reason.
func TestCoveringAgainstBruteForce(t *testing.T) {
	for seed, v := range []vocabulary{plain("a", "b", "c"), rich("a"), rich("a", "b"), listed("a")} {
		r, worlds := rand.New(rand.NewPCG(7, uint64(seed))), v.worlds(t)
		covered, seen, apart, seenApart := 0, 0, 0, 0
		for range 2500 {
			g, union := parse(t, v.expr(r, r.IntN(3)).text), many(t, 1+r.IntN(4), func(int) string { return v.expr(r, r.IntN(3)).text })
			covers, overlaps := true, false
			for _, w := range worlds {
				if g.Match(w.event, w.by) {
					covers = covers && matchesAny(union, w)
					overlaps = overlaps || union[0].Match(w.event, w.by)
				}
			}
			gotCovers, gotOverlaps := CoveredBy(g, union...), g.Overlaps(union[0])
			if gotCovers && !covers || overlaps && !gotOverlaps || v.patterns == nil && (gotCovers != covers || gotOverlaps != overlaps) {
				t.Fatalf("%s against %q: covered %v, want %v; overlaps %v, want %v", g, union, gotCovers, covers, gotOverlaps, overlaps)
			}
			covered, seen = covered+oneIf(covers), seen+oneIf(gotCovers)
			apart, seenApart = apart+oneIf(!overlaps), seenApart+oneIf(!gotOverlaps)
		}
		tenths := 8 - oneIf(v.arrays != nil) // a[0] and a are taken as unrelated
		if covered < 250 || seen < covered*tenths/10 || seenApart < apart*tenths/10 {
			t.Errorf("saw %d of %d coverings and %d of %d disjoint pairs", seen, covered, seenApart, apart)
		}
	}
}

func TestCoveringForOneSigner(t *testing.T) {
	by, grant := signers[1], parse(t, "s = $publisher")
	if !grant.For(by).Covers(parse(t, "s = 'a' AND x > 1")) || grant.For(by).Covers(parse(t, "s IN ('a', 'b')")) {
		t.Error("want the signer's own name covered, and no other")
	}
	v := listed("a")
	r, worlds, covered := rand.New(rand.NewPCG(7, 7)), v.worlds(t), 0
	v.names = append(v.names, "a", "$publisher")
	for range 2500 {
		f, g := parse(t, v.expr(r, 2).text), parse(t, v.expr(r, 1).text)
		if !f.For(by).Covers(g.For(by)) {
			continue
		}
		covered++
		for _, w := range worlds {
			if g.Match(w.event, by) && !f.Match(w.event, by) {
				t.Fatalf("%s does not cover %s on %v", f, g, w.event)
			}
		}
	}
	if covered < 250 {
		t.Errorf("only %d coverings were found", covered)
	}
}

func matchesAny(union []*Filter, w world) bool {
	return slices.ContainsFunc(union, func(f *Filter) bool { return f.Match(w.event, w.by) })
}

func TestCatchAllAgainstBruteForce(t *testing.T) {
	typeOf := func(v event.Value) event.Kind {
		if v.Kind() == event.KindFloat {
			return event.KindInt
		}
		return v.Kind()
	}
	for seed, v := range []vocabulary{plain("a", "b", "c"), rich("a", "b"), listed("a")} {
		r, found := rand.New(rand.NewPCG(8, uint64(seed))), 0
		byTypes := map[string][]world{}
		for _, w := range v.worlds(t) {
			key, fit := "", true
			for _, name := range v.names {
				value := w.attrs[name]
				_, instant := value.Time()
				key += fmt.Sprint(typeOf(value), instant, w.by)
				fit = fit && (value.Kind() != event.KindNone || w.arrays[name] != nil)
			}
			if fit && (w.by != nil || v.arrays == nil) {
				byTypes[key] = append(byTypes[key], w)
			}
		}
		for range 3000 {
			union := many(t, 1+r.IntN(8), func(int) string { return v.expr(r, r.IntN(3)).text })
			// No array has elements of every type at once.
			want := slices.ContainsFunc(union, func(f *Filter) bool { return strings.Contains(f.String(), "[") })
			for _, worlds := range byTypes {
				want = want || !slices.ContainsFunc(worlds, func(w world) bool { return !matchesAny(union, w) })
			}
			got := CatchAll(union...)
			if found += oneIf(got); got && !want || v.patterns == nil && got != want {
				t.Fatalf("%q: got %v", union, got)
			}
			if got && hasGap(union) {
				t.Fatalf("%q is a catch-all, and has a gap", union)
			}
		}
		if found < 300 {
			t.Errorf("only %d catch-alls were found", found)
		}
	}
}

// hasGap looks for a gap in the whole union, and in one that grows a filter at a time.
func hasGap(union []*Filter) bool {
	growing := FindGap()
	return FindGap(union...) != nil || !slices.ContainsFunc(union, func(f *Filter) bool { return !growing.Exclude(f) })
}

func many(t testing.TB, n int, text func(i int) string) []*Filter {
	filters := make([]*Filter, n)
	for i := range filters {
		filters[i] = parse(t, text(i))
	}
	return filters
}

// tiles returns a shuffled grid of boxes that fills the space, with open edges.
func tiles(t testing.TB, sides ...int) []*Filter {
	n := 1
	for _, side := range sides {
		n *= side
	}
	order := rand.New(rand.NewPCG(9, 9)).Perm(n)
	return many(t, n, func(i int) string {
		var parts []string
		i = order[i]
		for axis, side := range sides {
			if i%side > 0 {
				parts = append(parts, fmt.Sprintf("x%d >= %d", axis, i%side))
			}
			if i%side < side-1 {
				parts = append(parts, fmt.Sprintf("x%d < %d", axis, i%side+1))
			}
			i /= side
		}
		return strings.Join(parts, " AND ")
	})
}

// pigeonholes is a catch-all that no search by splitting can prove in good time:
// of n+1 pigeons in n holes, one has no hole or two share one.
func pigeonholes(t testing.TB, n int) []*Filter {
	union := many(t, n+1, func(i int) string { return series(n, fmt.Sprintf("NOT p%d_#", i), " AND ") })
	for i := range n + 1 {
		union = append(union, many(t, i, func(j int) string { return series(n, fmt.Sprintf("p%d_# AND p%d_#", i, j), " OR ") })...)
	}
	return union
}

func TestCatchAll(t *testing.T) {
	padding := many(t, 3000, func(i int) string {
		return strings.ReplaceAll([]string{
			"id = #", "x = # AND s = 'v#'", "p# < 0", "p# LIKE 'a%' AND mag > #", "x0 BETWEEN #.25 AND #.5 AND x1 = 3",
			"q > # AND r < #", "s LIKE 'pad%#' AND a = 7", "x1 = 'text#'", "n# IS NOT NULL AND id = 1", "q < -1# AND x0 > 2",
		}[i%10], "#", fmt.Sprint(i/10))
	})
	check := func(name string, union []*Filter, want bool) {
		if plain, padded := CatchAll(union...), CatchAll(slices.Concat(padding, union)...); plain != want || padded != want {
			t.Errorf("%s: got %v, and %v with padding", name, plain, padded)
		}
		if want && hasGap(union) {
			t.Errorf("%s has a gap", name)
		}
	}
	for _, text := range []string{
		"", "TRUE", "1=1", "x IS NOT NULL", "x IS NULL OR x IS NOT NULL", "mag >= 0 OR mag < 0", "NOT (a > 1 AND a < 0)",
		"s LIKE '%'", "s LIKE '%%'", "s >= ''", "s LIKE 'a%' OR s NOT LIKE 'a%'", "s LIKE '%x%' OR s NOT LIKE '%x%'",
		"s LIKE 'a%x' OR s NOT LIKE 'a%x'", "s = '' OR s LIKE '_%'", "s = '' OR s LIKE '%_%'", "a <> 1 OR a <> 2", "b OR NOT b",
		"x IN (1,2) OR x NOT IN (1,2)", series(64, "s IN BUCKET # OF 64", " OR "), "s IN BUCKET 0 OF 1",
		"s <> 'abc' OR s LIKE '%b%'", "s LIKE 'a%' OR s NOT LIKE 'a%x'", "s LIKE '%x%' OR s NOT LIKE '%xy%'", "x <= 1.7976931348623157e308",
		"t < TIMESTAMP '2026-01-01T00:00:00Z' OR t >= TIMESTAMP '2026-01-01T01:00:00+01:00'",
		"$publisher IS NOT NULL", "$issuer = '" + idA + "' OR $issuer <> '" + idA + "'", series(500, "v# IS NOT NULL", " AND "),
		"'a' IN l OR 'a' NOT IN l", "'a' NOT IN l OR BUCKET 0 OF 1 IN l", "c[0] < 0 OR c[0] >= 0", "s ILIKE '%'", "s ILIKE 'a%' OR s NOT LIKE 'A%x'",
		"s = $publisher OR s <> $publisher",
		"x >= 0 AND y = 1 OR x < 0 AND y = 1 OR x LIKE '%' AND y < 1 OR x LIKE '%' AND y >= 1",
	} {
		check(shorten(text), []*Filter{parse(t, text)}, true)
	}
	for _, text := range []string{
		"FALSE", "mag >= 4.5", "x <> 5", "x IS NULL", "x < 0 OR x > 0", "s LIKE '_%'", "s LIKE '%x%'", "b",
		series(63, "s IN BUCKET # OF 64", " OR "), "x >= 0 OR x < 'a'", "$publisher > 0 OR $publisher <= 0",
		"'a' IN l OR 'b' NOT IN l", "s = $publisher", "s LIKE 'a%' OR s NOT ILIKE 'a%'", "('a' IN l OR 'a' NOT IN l) AND l IS NOT NULL",
		"y > 0 AND x LIKE '%' OR y <= 0 AND (x > 0 OR x <= 0)",
	} {
		check(shorten(text), []*Filter{parse(t, text)}, false)
	}
	for _, sides := range [][]int{{1000}, {4096}, {30, 30}, {64, 64}, {2048, 2}, {2, 2048}, {10, 10, 10}, {16, 16, 16}} {
		union := tiles(t, sides...)
		if len(union) <= 1000 {
			check(fmt.Sprint("grid ", sides), union, true)
		}
		if !CatchAll(union...) || CatchAll(union[1:]...) {
			t.Errorf("grid %v: whole %v, less a tile %v", sides, CatchAll(union...), CatchAll(union[1:]...))
		}
	}
	if CatchAll() || !CatchAll(pigeonholes(t, 3)...) || CatchAll(pigeonholes(t, 12)...) {
		t.Error("want no for nothing, yes for a small puzzle, and a large one given up")
	}
}
