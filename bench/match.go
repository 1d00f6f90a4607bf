package main

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"time"

	"quamina.net/go/quamina"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
)

const (
	matchFilters = 100_000
	matchEvents  = 20_000
)

// A corpus is equality filters, in both languages, and events that each match one.
type corpus struct {
	name            string
	clause, pattern string // formats, for the values of the nth filter
	event           string // a format for the same values, then two that no filter reads
	values          func(n int) (a, b, c int)
}

var corpora = []corpus{{
	name:    "match-unique",
	clause:  `device = 'dev-%06[1]d'`,
	pattern: `{"device":["dev-%06[1]d"]}`,
	event:   `{"device":"dev-%06d","site":"plant-%d","unit":%d,"temp":%.1f,"rpm":%d,"alarm":false}`,
	values:  func(n int) (int, int, int) { return n, n % 50, n % 40 },
}, {
	name:    "match-shared",
	clause:  `kind = 'kind-%d' AND site = 'plant-%d' AND unit = %d`,
	pattern: `{"kind":["kind-%d"],"site":["plant-%d"],"unit":[%d]}`,
	event:   `{"kind":"kind-%d","site":"plant-%d","unit":%d,"temp":%.1f,"rpm":%d,"alarm":false}`,
	values:  func(n int) (int, int, int) { return n % 20, n / 20 % 50, n / 1000 },
}}

// match times the way from an event's JSON to the list of filters that it matches.
func (b *bench) match() ([]row, error) {
	var rows []row
	for _, c := range corpora {
		r, err := b.matchCorpus(c)
		if err != nil {
			return nil, err
		}
		rows = append(rows, r)
	}
	lower := rows[0]
	if rows[1].Ratio < lower.Ratio {
		lower = rows[1]
	}
	lower.Case = "match"
	return append([]row{lower}, rows...), nil
}

func (b *bench) matchCorpus(c corpus) (row, error) {
	index := filter.NewIndex[int]()
	peer, err := quamina.New()
	if err != nil {
		return row{}, err
	}
	for n := range matchFilters {
		x, y, z := c.values(n)
		f, err := filter.Parse(fmt.Sprintf(c.clause, x, y, z))
		if err != nil {
			return row{}, err
		}
		index.Add(n, f)
	}
	for n := range matchFilters {
		x, y, z := c.values(n)
		if err := peer.AddPattern(n, fmt.Sprintf(c.pattern, x, y, z)); err != nil {
			return row{}, err
		}
	}
	random := rand.New(rand.NewPCG(1, 1))
	texts, wanted := make([][]byte, matchEvents), make([]int, matchEvents)
	for i := range texts {
		wanted[i] = random.IntN(matchFilters)
		x, y, z := c.values(wanted[i])
		texts[i] = fmt.Appendf(nil, c.event, x, y, z, 100*random.Float64(), random.IntN(9000))
	}
	var hits []int
	runtime.GC()
	sides, err := b.alternate(b.rounds,
		b.timeEach(matchEvents, func(i int) bool {
			e, err := event.ParseJSON(texts[i])
			hits = index.Match(hits[:0], e, nil)
			return err == nil && len(hits) == 1 && hits[0] == wanted[i]
		}),
		b.timeEach(matchEvents, func(i int) bool {
			hits, err := peer.MatchesForEvent(texts[i])
			return err == nil && len(hits) == 1 && hits[0] == wanted[i]
		}),
	)
	if err != nil {
		return row{}, err
	}
	return lowerIsBetter(c.name, "ns/event", sides[0][0], sides[1][0]), nil
}

// timeEach makes a trial of the nanoseconds that step takes, going round 0 to n.
// step reports whether its result was right.
func (b *bench) timeEach(n int, step func(i int) bool) trial {
	return func() ([]float64, error) {
		start, steps := time.Now(), 0
		for ; steps%64 != 0 || time.Since(start) < b.duration/4; steps++ {
			if !step(steps % n) {
				return nil, fmt.Errorf("step %d gave a wrong result", steps%n)
			}
		}
		return []float64{float64(time.Since(start)) / float64(steps)}, nil
	}
}

// index times matching against more and more filters, of which each event matches
// one equality, one range, one prefix, and one equality with a range.
func (b *bench) index() ([]row, error) {
	var rows []row
	for _, size := range []int{1000, 100_000, 1_000_000} {
		before, index := heapInUse(), filter.NewIndex[int32]()
		for n := range size {
			k := n / 4
			f, err := filter.Parse([]string{
				fmt.Sprintf("device = 'dev-%06d'", k),
				fmt.Sprintf("level >= %d AND level < %d", 10*k, 10*k+10),
				fmt.Sprintf("path LIKE 'p/%06d/%%'", k),
				fmt.Sprintf("site = 'plant-%d' AND temp BETWEEN %d AND %d.5", k%50, k/50, k/50),
			}[n%4])
			if err != nil {
				return nil, err
			}
			index.Add(int32(n), f)
		}
		each := float64(heapInUse()-before) / float64(size)
		random, events := rand.New(rand.NewPCG(2, 2)), make([]event.Event, matchEvents)
		for i := range events {
			k := random.IntN(size / 4)
			text := fmt.Appendf(nil, `{"device":"dev-%06d","level":%d,"path":"p/%06[1]d/x","site":"plant-%[3]d","temp":%d.25,"alarm":false}`, k, 10*k+3, k%50, k/50)
			if err := events[i].UnmarshalJSON(text); err != nil {
				return nil, err
			}
		}
		var hits []int32
		took, err := b.alternate(b.rounds, b.timeEach(len(events), func(i int) bool {
			hits = index.Match(hits[:0], events[i], nil)
			return len(hits) == 4
		}))
		if err != nil {
			return nil, err
		}
		rows = append(rows, row{Case: fmt.Sprint("index-", size), Weir: took[0][0], Unit: "ns/event"})
		if size == 1_000_000 {
			rows = append(rows,
				row{Case: "index-growth", Weir: rows[2].Weir / rows[1].Weir, Unit: "times, from 100,000 to 1,000,000"},
				row{Case: "index-memory", Weir: each, Unit: "B/filter"})
		}
	}
	return rows, nil
}

func heapInUse() int64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
