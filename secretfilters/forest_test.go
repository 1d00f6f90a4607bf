package secretfilters

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weir-relay/weir/filter"
)

// plainFilter returns one of few enough filters that many cover or equal each other.
func plainFilter(t testing.TB, r *rand.Rand) *filter.Filter {
	lo := r.IntN(30)
	return parse(t, pick(r,
		fmt.Sprintf("x BETWEEN %d AND %d", lo, lo+r.IntN(3)),
		fmt.Sprintf("x >= %d AND x <= %d", lo, lo+r.IntN(3)),
		fmt.Sprintf("x > %d AND s = 'k%d'", lo, r.IntN(20)),
		fmt.Sprintf("y = %d AND s = 'k%d'", lo, r.IntN(20)),
		fmt.Sprintf("y < %d AND s IN BUCKET %d OF 16", lo, r.IntN(16)),
	))
}

func TestRootsAreTheUncovered(t *testing.T) {
	seeds(4, func(seed int, r *rand.Rand) {
		f, held, order := NewForest[int](), map[int]*filter.Filter{}, map[int]int{}
		for step := range 1500 {
			key := r.IntN(150)
			f.Remove(key)
			if delete(held, key); r.IntN(3) > 0 {
				held[key], order[key] = plainFilter(t, r), step
				if r.IntN(200) == 0 {
					held[key] = nil
				}
				f.Add(key, held[key])
			}
			if r.IntN(40) > 0 {
				continue
			}
			var want []int
		next:
			for key, g := range held {
				for other, h := range held {
					if other != key && h.Covers(g) && (order[other] < order[key] || !g.Covers(h)) {
						continue next
					}
				}
				want = append(want, key)
			}
			if slices.Sort(want); !slices.Equal(slices.Sorted(f.Roots()), want) || f.Len() != len(held) {
				t.Fatalf("seed %d: the roots are %v, want %v", seed, slices.Sorted(f.Roots()), want)
			}
		}
	})
}

func TestRootsLoseNoEvent(t *testing.T) {
	seeds(12, func(seed int, r *rand.Rand) {
		f, held, events := NewForest[int](), map[int]*filter.Filter{}, randomEvents(t, r, 100)
		for range 100 {
			if key := r.IntN(20); r.IntN(3) == 0 {
				delete(held, key)
				f.Remove(key)
			} else {
				held[key] = randomFilter(t, r)
				f.Add(key, held[key])
			}
			var roots []*filter.Filter
			for key := range f.Roots() {
				roots = append(roots, held[key])
			}
			all := slices.Collect(maps.Values(held))
			for _, e := range events {
				if e.matches(all...) != e.matches(roots...) {
					t.Fatalf("seed %d: %q\nand its roots %q\ndiffer on %v", seed, textsOf(all), textsOf(roots), e)
				}
			}
		}
	})
}

func TestLargeForestStillCovers(t *testing.T) {
	const n = 10_000
	f := NewForest[int]()
	for i := range n {
		f.Add(i, parse(t, fmt.Sprintf("id = %d AND x > 5", i)))
		f.Add(n+i, parse(t, fmt.Sprintf("id = %d AND x > 7", i)))
	}
	count := func(want int) {
		t.Helper()
		if got := len(slices.Collect(f.Roots())); got != want {
			t.Fatalf("%d roots, want %d", got, want)
		}
	}
	count(n)
	f.Add(-1, parse(t, "x > 0"))
	count(1)
	f.Remove(-1)
	count(n)
}
