package filter

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/weir-relay/weir/event"
)

// A workload makes the ith of n filters, and an event that it and few others match.
type workload struct {
	name   string
	filter func(i, n int) string
	event  func(i, n int) string
}

func sample(i, n int) string {
	site, kind, unit := coordinates(i, n)
	return fmt.Sprintf(`{"site": "s%d", "kind": "k%d", "unit": %d, "id": "dev-%d", "level": %d.5, "path": "plant/line/%d/t"}`,
		site, kind, unit, i, i, i)
}

func feature(i, _ int) string {
	return fmt.Sprintf(`{"name": "Station-%d north", "tags": ["gauge", "t%[1]d", "river"], "geometry": {"coordinates": [%[1]d.5, 40]}}`, i)
}

func coordinates(i, n int) (int, int, int) {
	side := int(math.Ceil(math.Cbrt(float64(n))))
	return i % side, i / side % side, i / side / side
}

var workloads = []workload{
	{"unique", func(i, _ int) string { return fmt.Sprintf("id = 'dev-%d'", i) }, sample},
	{"shared", func(i, n int) string {
		site, kind, unit := coordinates(i, n)
		return fmt.Sprintf("site = 's%d' AND kind = 'k%d' AND unit = %d", site, kind, unit)
	}, sample},
	{"mixed", func(i, n int) string {
		site, _, _ := coordinates(i, n)
		switch i % 4 {
		case 0:
			return fmt.Sprintf("id = 'dev-%d'", i)
		case 1:
			return fmt.Sprintf("level BETWEEN %d AND %d", i, i+4)
		case 2:
			return fmt.Sprintf("path LIKE 'plant/line/%d/%%'", i)
		default:
			return fmt.Sprintf("site = 's%d' AND level >= %d AND level < %d", site, i, i+1)
		}
	}, sample},
	{"ranges", func(i, _ int) string { return fmt.Sprintf("level BETWEEN %d AND %d", i, i+1) }, sample},
	{"broad", func(i, n int) string {
		return fmt.Sprintf("unit BETWEEN %d AND %d AND level BETWEEN %d AND %d AND id > 'a%[3]d'", -i, n+i, i, i+1)
	}, sample},
	{"broad-prefix", func(i, _ int) string {
		return fmt.Sprintf("id LIKE 'dev%%' AND level > %d AND path LIKE 'plant/line/%d/%%'", -i, i)
	}, sample},
	{"tags", func(i, _ int) string { return fmt.Sprintf("'t%d' IN tags", i) }, feature},
	{"elements", func(i, _ int) string { return fmt.Sprintf("geometry.coordinates[0] BETWEEN %d AND %d", i, i+1) }, feature},
	{"any-case", func(i, _ int) string { return fmt.Sprintf("name ILIKE 'station-%d %%'", i) }, feature},
}

func heapInUse() float64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}

func BenchmarkIndex(b *testing.B) {
	for _, load := range workloads {
		for _, n := range []int{1, 10, 1000, 100_000, 1_000_000} {
			b.Run(fmt.Sprintf("%s/%d", load.name, n), func(b *testing.B) {
				before, index := heapInUse(), NewIndex[int]()
				for i := range n {
					index.Add(i, parse(b, load.filter(i, n)))
				}
				size := (heapInUse() - before) / float64(n)
				r, events := rand.New(rand.NewPCG(1, 1)), make([]event.Event, 4096)
				for i := range events {
					events[i] = jsonEvent(b, load.event(r.IntN(n), n))
				}
				var keys []int
				for i := 0; b.Loop(); i++ {
					keys = index.Match(keys[:0], events[i%len(events)], nil)
				}
				b.ReportMetric(size, "B/filter")
			})
		}
	}
}

func BenchmarkAddRemove(b *testing.B) {
	const n = 100_000
	index, filters := NewIndex[int](), make([]*Filter, n)
	for i := range filters {
		filters[i] = parse(b, workloads[2].filter(i, n))
		index.Add(i, filters[i])
	}
	for i := 0; b.Loop(); i = (i + 7919) % n {
		index.Add(i, filters[i])
	}
}

func BenchmarkMatch(b *testing.B) {
	e := jsonEvent(b, sample(7, 1000))
	for name, text := range map[string]string{
		"equal": "site = 's7'",
		"two":   "level >= 4.5 AND path LIKE '%/t'",
		"or":    "unit > 5 OR kind = 'k0'",
		"list":  "level IN (" + series(5000, "#", ",") + ")",
	} {
		b.Run(name, func(b *testing.B) {
			for f := parse(b, text); b.Loop(); {
				f.Match(e, nil)
			}
		})
	}
}

func BenchmarkParse(b *testing.B) {
	for name, text := range map[string]string{
		"short":   "level >= 4.5 AND path LIKE '%/t'",
		"list":    "level IN (" + series(5000, "#", ",") + ")",
		"refused": "x IN (" + series(5000, "#", ",") + ") AND (" + series(200, "x <> # AND y = #", " OR ") + ")",
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, _ = Parse(text)
			}
		})
	}
}

func BenchmarkCatchAll(b *testing.B) {
	lists := many(b, 4096, func(i int) string { return workloads[1].filter(i, 4096) })
	for name, union := range map[string][]*Filter{
		"lists":       lists,
		"lists+range": append(lists, parse(b, "unit > 4")),
		"line":        tiles(b, 4096),
		"square":      tiles(b, 64, 64),
		"cube":        tiles(b, 16, 16, 16),
		"hopeless":    pigeonholes(b, 12),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				CatchAll(union...)
			}
		})
	}
}
