package secretfilters

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir-relay/weir/filter"
)

// costly returns filters that are near the limits of the language, or that are
// hard to index or to merge.
func costly(t testing.TB) map[string]func(i int) *filter.Filter {
	from := func(text func(i int) string) func(int) *filter.Filter {
		return func(i int) *filter.Filter { return parse(t, text(i)) }
	}
	return map[string]func(int) *filter.Filter{
		"long list": from(func(i int) string {
			return fmt.Sprintf("x%d IN (%s)", i%3, series(5000, fmt.Sprintf("'%d-#'", i), ","))
		}),
		"shared list": from(func(i int) string {
			return fmt.Sprintf("x IN (%s) AND %s", series(3000, fmt.Sprint(i+1, "#"), ","), series(8, "(a# = 1 OR b# = 2)", " AND "))
		}),
		"product":  from(func(i int) string { return series(12, fmt.Sprintf("a# IN (1, 9, %d)", 100+i), " AND ") }),
		"patterns": from(func(i int) string { return series(200, fmt.Sprintf("s LIKE '%%%d-#%%'", i), " OR ") }),
		"long names": from(func(i int) string {
			return series(20, series(50, "name", "")+fmt.Sprintf("# = '%d%s'", i, long), " AND ")
		}),
		"own axes": from(func(i int) string { return series(8, fmt.Sprintf("a%d_# = 1", i), " AND ") }),
		"crossing": from(func(i int) string {
			var text string
			for d := range 8 {
				from := 1 << ((i + 1) * (2*d + 3) * 7919 % 1009 % 30)
				text += fmt.Sprintf("a%d BETWEEN %d AND %d AND ", d, from, from<<20)
			}
			return text + "TRUE"
		}),
	}
}

// BenchmarkCostly has one costly filter come and go among 500 like it.
func BenchmarkCostly(b *testing.B) {
	for name, nth := range costly(b) {
		var filters []*filter.Filter
		run := func(in string, add func(int, *filter.Filter), remove func(int), tick func()) {
			b.Run(name+"/"+in, func(b *testing.B) {
				for i := range 501 {
					if len(filters) == i {
						filters = append(filters, nth(i))
					}
					add(i, filters[i])
				}
				tick()
				for b.Loop() {
					remove(0)
					tick()
					add(0, filters[0])
					tick()
				}
			})
		}
		for _, level := range []Level{Exact, Hidden} {
			v := NewVeil[int](level.Privacy(), [32]byte{})
			run(string(level), v.Add, v.Drop, func() { v.Tick(time.Time{}) })
		}
		f, m := NewForest[int](), NewMapping[int, int]()
		run("forest", f.Add, f.Remove, func() { f.Roots()(func(int) bool { return false }) })
		run("mapping", func(i int, g *filter.Filter) {
			if i%2 == 0 {
				m.Advertise(i, g)
			} else {
				m.Subscribe(i, g)
			}
		}, m.Unadvertise, func() { m.Changes() })
	}
}

func BenchmarkIdleTick(b *testing.B) {
	v := NewVeil[int](Hidden.Privacy(), [32]byte{})
	for i := range 10_000 {
		v.Add(i, parse(b, fmt.Sprintf("a = 'k%d' AND x > %d", i%50, i)))
	}
	v.Tick(epoch)
	for b.Loop() {
		v.Tick(epoch)
	}
}
