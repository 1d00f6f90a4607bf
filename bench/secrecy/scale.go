package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir-relay/weir/bench/internal/usage"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/secretfilters"
)

var shapes = []struct {
	name string
	text func(r *rand.Rand) string
}{
	{"equality", func(r *rand.Rand) string { return fmt.Sprintf("device = 'd%d'", r.Int()) }},
	{"threshold", func(r *rand.Rand) string { return fmt.Sprintf("mag > %.5f", 2+6*r.Float64()) }},
	{"route", func(r *rand.Rand) string {
		from := r.IntN(300)
		return fmt.Sprintf("origin = 'o%d' AND dest = 'd%d' AND delay BETWEEN %d AND %d", r.IntN(300), r.IntN(300), from, from+r.IntN(30))
	}},
	{"area", func(r *rand.Rand) string {
		lat, lon := 170*r.Float64()-85, 350*r.Float64()-175
		return fmt.Sprintf("lat BETWEEN %.3f AND %.3f AND lon BETWEEN %.3f AND %.3f", lat, lat+r.Float64(), lon, lon+r.Float64())
	}},
	{"list", func(r *rand.Rand) string {
		return fmt.Sprintf("symbol IN ('s%d', 's%d', 's%d') AND price > %d AND note LIKE '%%n%d%%'", r.IntN(5000), r.IntN(5000), r.IntN(5000), r.IntN(1000), r.IntN(100))
	}},
}

// A subject is something that holds n filters, and whose changes are timed.
type subject struct {
	add    func(key int, f *filter.Filter)
	remove func(key int)
	tick   func(now time.Time)
	size   func() int
}

func veilSubject(level secretfilters.Level) subject {
	l := newVeiledLink(level.Privacy(), [32]byte{})
	return subject{l.own.Add, l.own.Remove, l.tick, func() int { return len(l.table()) }}
}

func forestSubject() subject {
	f, roots := secretfilters.NewForest[int](), 0
	return subject{f.Add, f.Remove, func(time.Time) { roots = len(slices.Collect(f.Roots())) }, func() int { return roots }}
}

// mappingSubject has a hundred advertisements like the subscriptions.
func mappingSubject(ads []*filter.Filter) subject {
	m, size := secretfilters.NewMapping[int, int](), 0
	for i, f := range ads[:min(100, len(ads))] {
		m.Advertise(i, f)
	}
	return subject{m.Subscribe, m.Unsubscribe, func(time.Time) {
		wanted, unwanted := m.Changes()
		size += len(wanted) - len(unwanted)
	}, func() int { return size }}
}

// timeShapes prints what n subscriptions of each shape cost, and of all mixed.
func timeShapes(n, changes int) {
	fmt.Printf("%d subscriptions, a tick every %d changes; CPU µs for each change, ticks included\n", n, changes)
	fmt.Printf("%-10s %-8s %7s %7s %7s %9s %8s %9s\n", "shape", "in", "add", "churn", "remove", "worst ms", "entries", "bytes/key")
	for i := range len(shapes) + 1 {
		r, name := rand.New(rand.NewPCG(1, 1)), "mixed"
		filters := make([]*filter.Filter, n+min(n, 50_000))
		for j := range filters {
			shape := shapes[j%len(shapes)]
			if i < len(shapes) {
				shape, name = shapes[i], shapes[i].name
			}
			filters[j] = parse(shape.text(r))
		}
		fmt.Printf("%-10s %-8s %s\n", name, "hidden", veilSubject(secretfilters.Hidden).time(filters, n, changes))
		fmt.Printf("%-10s %-8s %s\n", name, "exact", veilSubject(secretfilters.Exact).time(filters, n, changes))
		fmt.Printf("%-10s %-8s %s\n", name, "forest", forestSubject().time(filters, n, changes))
		fmt.Printf("%-10s %-8s %s\n", name, "mapping", mappingSubject(filters[n:]).time(filters, n, changes))
	}
}

// time adds n filters, replaces the oldest by the rest, and removes them all.
func (s subject) time(filters []*filter.Filter, n, changes int) string {
	now, worst := time.Unix(0, 0), time.Duration(0)
	tick := func() {
		now = now.Add(200 * time.Millisecond)
		began := usage.CPU()
		s.tick(now)
		worst = max(worst, usage.CPU()-began)
	}
	phase := func(steps int, step func(i int), after int) float64 {
		began := usage.CPU()
		for i := range steps {
			step(i)
			if (i+1)%changes == 0 {
				tick()
			}
		}
		for range after {
			tick()
		}
		return (usage.CPU() - began).Seconds() * 1e6 / float64(steps)
	}
	before, extra := usage.Heap(), len(filters)-n
	add := phase(n, func(i int) { s.add(i, filters[i]) }, 1)
	entries, bytes := s.size(), (usage.Heap()-before)/float64(n)
	churn := phase(2*extra, func(i int) {
		if i%2 == 0 {
			s.remove(i / 2)
		} else {
			s.add(n+i/2, filters[n+i/2])
		}
	}, 1)
	const untilNothingLingers = 101
	remove := phase(n, func(i int) { s.remove(extra + i) }, untilNothingLingers)
	return fmt.Sprintf("%7.1f %7.1f %7.1f %9.0f %8d %9.0f", add, churn, remove, worst.Seconds()*1000, entries, bytes)
}
