package main

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/weir-relay/weir/filter"
)

// A watcher is what a neighbour has learnt from a link. It knows the traffic, so
// it can undo buckets and tell how much each entry takes in.
type watcher struct {
	*world
	random *rand.Rand
	ages   map[string]int // rounds that each entry has been in the table
	wanted []int          // rounds that each event has been

	size    int
	current map[string]*filter.Filter
	depth   []int // the entries that now match each event
}

func newWatcher(w *world, r *rand.Rand) *watcher {
	return &watcher{world: w, random: r, ages: map[string]int{}, wanted: make([]int, len(w.events))}
}

func (w *watcher) watch(table []*filter.Filter) {
	w.learn(table)
	w.size, w.current, w.depth = len(table), map[string]*filter.Filter{}, make([]int, len(w.events))
	for _, f := range table {
		for _, e := range w.matches[f.String()] {
			w.depth[e]++
			if w.depth[e] == 1 {
				w.wanted[e]++
			}
		}
		if w.current[f.String()] == nil {
			w.current[f.String()] = f
			w.ages[f.String()]++
		}
	}
}

// A spammer scores an entry, and picks among its events those to imitate.
type spammer struct {
	name  string
	score func(w *watcher, age int, events []int32) (float64, []int32)
}

var spammers = [...]spammer{
	{"oldest", func(_ *watcher, age int, events []int32) (float64, []int32) { return float64(age), events }},
	{"narrowest", func(_ *watcher, _ int, events []int32) (float64, []int32) { return -float64(len(events)), events }},
	{"overlapped", func(w *watcher, _ int, events []int32) (float64, []int32) { return highest(w.depth, events) }},
	{"steadiest", func(w *watcher, _ int, events []int32) (float64, []int32) { return highest(w.wanted, events) }},
}

// highest returns the highest value among events, and those that have it.
func highest(values []int, events []int32) (float64, []int32) {
	var top []int32
	most := 0
	for _, e := range events {
		if values[e] > most {
			most, top = values[e], top[:0]
		}
		if values[e] == most {
			top = append(top, e)
		}
	}
	return float64(most), top
}

// Ties are broken at random, for the fewest events, for the oldest entry, or for
// the events that have been wanted longest.
const tieBreaks = 4

// aim returns up to n targets that have no event in common, the most promising
// first. A crafted event is like one of a target's, taken at random.
func (w *watcher) aim(s spammer, tie, n int) (targets [][]int32) {
	type candidate struct {
		score, tie float64
		events     []int32
	}
	var all []candidate
	for _, text := range slices.Sorted(maps.Keys(w.current)) {
		if events := w.matches[text]; len(events) > 0 {
			score, events := s.score(w, w.ages[text], events)
			steady := 0.0
			for _, e := range events {
				steady += float64(w.wanted[e]) / float64(len(events))
			}
			ties := [tieBreaks]float64{0, -float64(len(events)), float64(w.ages[text]), steady}
			all = append(all, candidate{score, ties[tie] + w.random.Float64()/1000, events})
		}
	}
	slices.SortFunc(all, func(a, b candidate) int { return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(b.tie, a.tie)) })
	taken := map[int32]bool{}
	for _, c := range all {
		if len(targets) < n && !slices.ContainsFunc(c.events, func(e int32) bool { return taken[e] }) {
			targets = append(targets, c.events)
			for _, e := range c.events {
				taken[e] = true
			}
		}
	}
	return targets
}
