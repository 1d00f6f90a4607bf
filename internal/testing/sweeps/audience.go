package sweeps

import (
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/weir-relay/weir/event"
)

type values = map[string]event.Value

// An Audience is the filters that subscribers hold, the nth in proportion to 1/n. Each has two
// conditions around an honest event, and matches from 0.2% to 10% of honest traffic.
type Audience []interest

type interest [2]struct {
	name      string
	low, high event.Value
}

// NewAudience makes up 500 filters, or none if the trace has too little to filter on.
func NewAudience(trace []Line, seed uint64) (a Audience) {
	r, columns := rand.New(rand.NewPCG(seed, 0)), filterable(trace)
	names, sample := slices.Sorted(maps.Keys(columns)), make([]values, 500)
	for i := range sample {
		sample[i] = attributes(pick(r, trace).Event)
	}
	for tries := 0; len(a) < 500; tries++ {
		if len(names) < 2 || tries > 20_000 {
			return nil
		}
		var wanted interest
		around := pick(r, trace).Event
		for i, n := range r.Perm(len(names))[:2] {
			c, column, v := &wanted[i], columns[names[n]], around.Get(names[n])
			c.name, c.low, c.high = names[n], v, v
			if isNumber(v) {
				at, _ := slices.BinarySearchFunc(column, v, compare)
				half := int(float64(len(column)) * (0.025 + 0.125*r.Float64()))
				c.low, c.high = column[max(0, min(at, len(column)-1)-half)], column[min(len(column)-1, at+half)]
			}
		}
		matches := 0
		for _, e := range sample {
			if wanted.matches(e) {
				matches++
			}
		}
		if matches >= 1 && matches <= len(sample)/10 {
			a = append(a, wanted)
		}
	}
	return a
}

func (in interest) matches(e values) bool {
	for _, c := range in {
		low, ok := event.Compare(e[c.name], c.low)
		if high, _ := event.Compare(e[c.name], c.high); !ok || low < 0 || high > 0 {
			return false
		}
	}
	return true
}

// Reach returns the share of subscribers whom at least one of the lines matches.
func (a Audience) Reach(lines []Line) float64 {
	events := make([]values, len(lines))
	for i, l := range lines {
		events[i] = attributes(l.Event)
	}
	var reached, all float64
	for i, wanted := range a {
		all += 1 / float64(i+1)
		if slices.ContainsFunc(events, wanted.matches) {
			reached += 1 / float64(i+1)
		}
	}
	return reached / all
}

// filterable returns the sorted values of each attribute that most events have, and that is a
// number or a name: no clock, id or prose.
func filterable(trace []Line) map[string][]event.Value {
	columns := sortedColumns(trace)
	maps.DeleteFunc(columns, func(_ string, column []event.Value) bool {
		n := len(distinct(column))
		text := !allNumbers(column) && (10*n >= 3*len(column) || date.MatchString(column[0].Text()))
		return 2*len(column) < len(trace) || n < 2 || text
	})
	return columns
}
