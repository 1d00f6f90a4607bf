package sweeps

import (
	"maps"
	"math"
	"regexp"
	"slices"
	"time"

	"github.com/weir-relay/weir/event"
)

// A space is what an abuser makes of the traffic that it has watched.
type space struct {
	names  []string // of the attributes that it can sweep
	values map[string][]event.Value
	clocks []string
	ids    []string
	prose  string // the string attribute with most values, which is kept for the advertisement
}

var date = regexp.MustCompile(`^\d{4}[-/]\d\d[-/]\d\d`)

func sortedColumns(lines []Line) map[string][]event.Value {
	columns := map[string][]event.Value{}
	for _, l := range lines {
		for name, v := range attributes(l.Event) {
			columns[name] = append(columns[name], v)
		}
	}
	for _, column := range columns {
		slices.SortFunc(column, compare)
	}
	return columns
}

func distinct(sorted []event.Value) []event.Value {
	return slices.CompactFunc(slices.Clone(sorted), func(a, b event.Value) bool { return compare(a, b) == 0 })
}

func allNumbers(column []event.Value) bool {
	return !slices.ContainsFunc(column, func(v event.Value) bool { return !isNumber(v) })
}

func survey(watched []Line) *space {
	columns := sortedColumns(watched)
	s := &space{values: map[string][]event.Value{}}
	for _, name := range slices.Sorted(maps.Keys(columns)) {
		column := columns[name]
		distinct, numeric := distinct(column), allNumbers(column)
		switch {
		case numeric && len(distinct) > 20:
			distinct = steps(column)
		case numeric:
		case date.MatchString(distinct[0].Text()):
			s.clocks = append(s.clocks, name)
			continue
		case len(distinct)*100 > len(column)*95:
			s.ids = append(s.ids, name)
			continue
		case len(distinct) >= len(s.values[s.prose]):
			s.prose = name
		}
		s.names, s.values[name] = append(s.names, name), distinct
	}
	return s
}

// stamp keeps an event's clocks current and its ids fresh.
func (s *space) stamp(attrs map[string]event.Value, now time.Time, id string) {
	for _, name := range s.clocks {
		attrs[name] = event.String(now.UTC().Format(time.RFC3339Nano))
	}
	for _, name := range s.ids {
		attrs[name] = event.String(id)
	}
}

func isNumber(v event.Value) bool { return v.Kind() == event.KindInt || v.Kind() == event.KindFloat }

// steps returns up to a thousand even steps over all but the outer hundredths of a
// sorted column.
func steps(column []event.Value) []event.Value {
	low, high := column[len(column)/100].Float(), column[len(column)-1-len(column)/100].Float()
	whole := !slices.ContainsFunc(column, func(v event.Value) bool { return v.Kind() != event.KindInt })
	values := make([]event.Value, 1000)
	for i := range values {
		x := low + (high-low)*float64(i)/999
		values[i] = rounded(x)
		if whole {
			values[i] = event.Int(int64(math.Round(x)))
		}
	}
	return slices.Compact(values)
}

func compare(a, b event.Value) int {
	if order, ok := event.Compare(a, b); ok {
		return order
	}
	return int(a.Kind()) - int(b.Kind())
}

// lattice returns, in order, a grid of about n points over the named attributes.
func (s *space) lattice(names []string, n int) [][]event.Value {
	side := max(2, int(math.Ceil(math.Pow(float64(n), 1/float64(len(names)))-1e-9)))
	points := [][]event.Value{nil}
	for _, name := range names {
		values := s.values[name]
		var longer [][]event.Value
		for _, p := range points {
			marks := min(side, len(values))
			for i := range marks {
				at := math.Round(float64(i*(len(values)-1)) / float64(max(1, marks-1)))
				longer = append(longer, append(slices.Clone(p), values[int(at)]))
			}
		}
		points = longer
	}
	return points
}
