package secretfilters

import (
	"slices"
	"strings"

	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/filter/region"
)

const maxText = 4 << 10

// A table holds boxes as filters.
type table struct {
	byBox  map[region.ID]*filter.Filter
	sorted []*filter.Filter
}

// replace makes boxes the whole table, and returns the sorted changes.
func (t *table) replace(boxes []region.Box) (added, removed []*filter.Filter) {
	old := *t
	*t = table{make(map[region.ID]*filter.Filter, len(boxes)), make([]*filter.Filter, len(boxes))}
	for i, b := range boxes {
		id := b.ID()
		f := old.byBox[id]
		if f == nil {
			f = entry(b)
		}
		t.byBox[id], t.sorted[i] = f, f
	}
	slices.SortFunc(t.sorted, byText)
	t.sorted = slices.CompactFunc(t.sorted, func(f, g *filter.Filter) bool { return byText(f, g) == 0 })
	return without(t.sorted, old.sorted), without(old.sorted, t.sorted)
}

func entry(b region.Box) *filter.Filter {
	f, err := filter.Parse(b.Text(maxText))
	if err != nil {
		return entry(b[:len(b)-1]) // wider is always safe, and blank text parses
	}
	return f
}

func byText(f, g *filter.Filter) int { return strings.Compare(f.String(), g.String()) }

// without returns the filters of all that are not among some. Both are sorted.
func without(all, some []*filter.Filter) (rest []*filter.Filter) {
	for _, f := range all {
		if _, found := slices.BinarySearchFunc(some, f, byText); !found {
			rest = append(rest, f)
		}
	}
	return rest
}
