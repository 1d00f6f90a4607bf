package secretfilters

import (
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/filter"
)

func routeFilter(t testing.TB, r *rand.Rand) *filter.Filter {
	from := r.IntN(100)
	return parse(t, fmt.Sprintf("dest = 'k%d' AND delay BETWEEN %d AND %d", r.IntN(50), from, from+r.IntN(20)))
}

// Both Veils see the same filters come and go. In the second, some are held by
// thousands, more holders come and go meanwhile, and calls are in another order.
func TestPopularityChangesNothing(t *testing.T) {
	for seed, level := range levels {
		r, p := rand.New(rand.NewPCG(uint64(seed), 1)), level.Privacy()
		few, many := NewVeil[[2]int](p, [32]byte{7}), NewVeil[[2]int](p, [32]byte{7})
		fewHop, manyHop := newHop(p), newHop(p)
		fewHop.mapping.Advertise(0, nil)
		manyHop.mapping.Advertise(0, nil)
		filters, holders := make([]*filter.Filter, 120), make([]int, 120)
		for i := range filters {
			filters[i] = routeFilter(t, r)
		}
		now, changes := epoch, 0
		for step := range 40 {
			now = now.Add(p.Linger / 8)
			toggled := r.Perm(len(filters))[:pick(r, 0, 3, 20)]
			for _, i := range toggled {
				if holders[i] == 0 {
					few.Add([2]int{i}, filters[i])
				} else {
					few.Remove([2]int{i})
				}
			}
			for i, n := range slices.Backward(holders) {
				if slices.Contains(toggled, i) {
					holders[i] = 0
				}
				if (n == 0) == slices.Contains(toggled, i) {
					holders[i] = 1 + r.IntN(4)
					if i == 0 && step%4 == 0 {
						holders[i] = 10_000
					}
				}
				for j := n; j < holders[i]; j++ {
					many.Add([2]int{i, j}, filters[i])
				}
				for j := holders[i]; j < n; j++ {
					many.Remove([2]int{i, j})
				}
			}
			sent := func(v *Veil[[2]int], h *hop) string {
				added, removed := v.Tick(now)
				added, removed = h.pass(t, now, added, removed)
				changes += len(added) + len(removed)
				return fmt.Sprintf("+%q -%q", textsOf(added), textsOf(removed))
			}
			if a, b := sent(few, fewHop), sent(many, manyHop); a != b {
				t.Fatalf("%s, step %d: lone holders send\n%s\nand many send\n%s", level, step, a, b)
			}
		}
		if changes < 100 {
			t.Errorf("%s: only %d changes were compared", level, changes)
		}
	}
}

func TestOnlyTheUnionShows(t *testing.T) {
	seeds(100, func(seed int, r *rand.Rand) {
		// One set is a few boxes. The other is those cut in two, and parts of them.
		var whole, parts []*filter.Filter
		for range 1 + r.IntN(5) {
			lo := r.IntN(8)
			mid := lo + r.IntN(4)
			hi, rest := mid+1+r.IntN(4), pick(r, "", fmt.Sprintf(" AND y >= %d", 1<<r.IntN(5)), fmt.Sprintf(" AND s = 'k%d'", r.IntN(3)))
			span := func(lo, hi int, more string) *filter.Filter {
				return parse(t, fmt.Sprintf("x >= %d AND x < %d%s%s", 1<<lo, 1<<hi, rest, more))
			}
			whole = append(whole, span(lo, hi, ""))
			parts = append(parts, span(mid, hi, ""), span(lo, mid+r.IntN(2), ""), span(lo, hi, " AND y < 8 AND s = 'k1'"))
		}
		r.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
		p := pick(r, levels...).Privacy()
		if a, b := textsOf(veiled(p, whole...)), textsOf(veiled(p, parts...)); !slices.Equal(a, b) {
			t.Fatalf("seed %d: %q gives\n%q, but in parts\n%q", seed, textsOf(whole), a, b)
		}
	})
}

func TestNoLiteralShows(t *testing.T) {
	// What is left once names, buckets and times at a multiple of three hours are gone.
	allowed := regexp.MustCompile(`"[^"]*"|BUCKET \d+ OF \d+|TIMESTAMP '[\d-]+T(00|03|06|09|12|15|18|21):00:00Z'`)
	number := regexp.MustCompile(`\d[\d.e+-]*`)
	seeds(600, func(seed int, r *rand.Rand) {
		p := pick(r, levels[1:]...).Privacy()
		for _, text := range textsOf(veiled(p, randomFilter(t, r), randomFilter(t, r))) {
			rest := allowed.ReplaceAllString(text, "")
			offGrid := slices.ContainsFunc(number.FindAllString(rest, -1), func(n string) bool {
				f, _ := strconv.ParseFloat(n, 64)
				fraction, _ := math.Frexp(f)
				return math.Mod(fraction*2*float64(p.Grid), 1) != 0
			})
			if offGrid || strings.Contains(rest, "'") {
				t.Fatalf("seed %d, %+v: %s", seed, p, text)
			}
		}
	})
}

func TestDecoys(t *testing.T) {
	r, p := rand.New(rand.NewPCG(1, 1)), Hidden.Privacy()
	v, held := NewVeil[int](p, [32]byte{1}), make([]*filter.Filter, 150)
	for i := range held {
		held[i] = routeFilter(t, r)
		v.Add(i, held[i])
	}
	v.Tick(epoch)
	plain := p
	plain.Decoys = 0
	decoys := func(n int) (found []*filter.Filter) {
		earnest := veiled(plain, held[:n]...)
		return slices.DeleteFunc(v.Entries(), func(f *filter.Filter) bool { return filter.CoveredBy(f, earnest...) })
	}
	first := decoys(len(held))
	if len(first) < 40 {
		t.Fatalf("only %d entries hold decoys", len(first))
	}
	if again := veiled(p, v.Entries()...); !slices.Equal(textsOf(again), textsOf(v.Entries())) {
		t.Errorf("a second Veil makes %d entries of %d", len(again), len(v.Entries()))
	}
	now := epoch
	for i := range 3 * len(held) {
		held[i%len(held)] = routeFilter(t, r)
		v.Add(i%len(held), held[i%len(held)])
		if now = now.Add(time.Second); i%10 == 0 {
			v.Tick(now)
		}
	}
	kept := slices.DeleteFunc(slices.Clone(first), func(f *filter.Filter) bool { return !filter.CoveredBy(f, v.Entries()...) })
	if len(kept) < len(first)/3 {
		t.Errorf("only %d of %d outlast the subscribers that they came with", len(kept), len(first))
	}
	for i := 5; i < len(held); i++ {
		v.Remove(i)
	}
	v.Tick(now)
	if v.Tick(now.Add(p.Linger)); len(decoys(5)) > 0 {
		t.Errorf("%q outlast the crowd", textsOf(decoys(5)))
	}
}
