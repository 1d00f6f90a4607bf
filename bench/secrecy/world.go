package main

import (
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/testing/sweeps"
)

const interests = 2000

// A world is the traffic, which is also all that spammers craft their events from.
type world struct {
	events  []event.Event
	matches map[string][]int32 // by a filter's text
}

func loadWorld(path string, o *options) (*world, error) {
	trace, err := sweeps.ReadFile(path)
	if err != nil {
		return nil, err
	}
	w := &world{matches: map[string][]int32{}}
	for _, l := range trace {
		lacks := func(name string) bool { return l.Event.Get(name).Kind() == event.KindNone }
		if len(w.events) < o.events && !slices.ContainsFunc(slices.Concat(o.equal, o.ranges), lacks) {
			w.events = append(w.events, l.Event)
		}
	}
	if len(w.events) == 0 {
		return nil, errors.New("no event has all the attributes; name others with -equal and -range")
	}
	return w, nil
}

// learn finds the events that each of the filters matches.
func (w *world) learn(filters []*filter.Filter) {
	unknown := filter.NewIndex[string]()
	for _, f := range filters {
		if _, ok := w.matches[f.String()]; !ok {
			w.matches[f.String()] = nil
			unknown.Add(f.String(), f)
		}
	}
	var texts []string
	for i := 0; i < len(w.events) && unknown.Len() > 0; i++ {
		texts = unknown.Match(texts[:0], w.events[i], nil)
		for _, text := range texts {
			w.matches[text] = append(w.matches[text], int32(i))
		}
	}
}

// interests returns what subscribers choose from, the most popular first. Each
// has the values of some event, and on each range a window around another's.
func (w *world) interests(o *options, r *rand.Rand) []*filter.Filter {
	var keys []string
	for _, e := range w.events {
		var conditions []string
		for _, name := range o.equal {
			conditions = append(conditions, name+" = "+literal(e.Get(name)))
		}
		keys = append(keys, strings.Join(append(conditions, ""), " AND "))
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)
	sorted := map[string][]float64{}
	for _, name := range o.ranges {
		for _, e := range w.events {
			sorted[name] = append(sorted[name], e.Get(name).Float())
		}
		slices.Sort(sorted[name])
	}
	all := make([]*filter.Filter, interests)
	for i := range all {
		var conditions []string
		for _, name := range o.ranges {
			values := sorted[name]
			width := int(r.Float64() * o.width * float64(len(values)-1))
			if from := r.IntN(len(values) - width); o.open {
				conditions = append(conditions, fmt.Sprint(name, " >= ", values[len(values)-1-width]))
			} else {
				conditions = append(conditions, fmt.Sprint(name, " BETWEEN ", values[from], " AND ", values[from+width]))
			}
		}
		all[i] = parse(strings.TrimSuffix(keys[r.IntN(len(keys))]+strings.Join(conditions, " AND "), " AND "))
	}
	w.learn(all)
	return all
}

func literal(v event.Value) string {
	if v.Kind() == event.KindString {
		return "'" + strings.ReplaceAll(v.Text(), "'", "''") + "'"
	}
	return v.String()
}

func parse(text string) *filter.Filter {
	f, err := filter.Parse(text)
	if err != nil {
		log.Fatalf("secrecy: %s: %v", text, err)
	}
	return f
}

// zipf returns a function that picks interest i in proportion to 1/(i+1).
func zipf(r *rand.Rand) func() int {
	sums, sum := make([]float64, interests), 0.0
	for i := range sums {
		sum += 1 / float64(i+1)
		sums[i] = sum
	}
	return func() int {
		i, _ := slices.BinarySearch(sums, r.Float64()*sum)
		return i
	}
}
