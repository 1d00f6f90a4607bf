package floodwatch

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/floodwatch/text"
)

// minValues is how often an attribute must appear to be modelled.
const minValues = 64

// A column is one attribute's values in a window.
type column struct {
	name  string
	codes []float64
	texts map[float64]string // by code
	runs  []run              // once it is closed

	numbers, ints, times int
	rises, falls         int // between one author's events
	last                 event.Value
	author               uint64
}

// A run is a value, and how often it came.
type run struct {
	code  float64
	count int
}

// pickColumns picks the attributes that can serve as addresses, and names the ids and counters. Rows come author by author.
func pickColumns(rows []row) (columns []*column, unique []string) {
	byName := map[string]*column{}
	for _, r := range rows {
		for name, v := range attributes(r.event) {
			c := byName[name]
			if c == nil {
				c = &column{name: name}
				byName[name] = c
			}
			c.add(r.author, v)
		}
	}
	columns = slices.DeleteFunc(slices.Collect(maps.Values(byName)), func(c *column) bool {
		return len(c.codes) < minValues || c.mostly(c.times)
	})
	for _, c := range columns {
		c.close()
		if c.isID() || c.isCounter() && c.variety() > 0.5 {
			unique = append(unique, c.name)
		}
	}
	columns = slices.DeleteFunc(columns, func(c *column) bool { return c.isCounter() || c.isID() })
	// Those that vary come first, then those that are most often there.
	slices.SortFunc(columns, func(a, b *column) int {
		return cmp.Or(min(len(b.runs), 3)-min(len(a.runs), 3), len(b.codes)/minValues-len(a.codes)/minValues, cmp.Compare(a.name, b.name))
	})
	columns = columns[:min(len(columns), maxAxes)]
	slices.SortFunc(columns, func(a, b *column) int { return cmp.Compare(a.name, b.name) })
	return columns, unique
}

func (c *column) add(author uint64, v event.Value) {
	x := code(v)
	switch {
	case x == missing:
		return
	case v.Kind() == event.KindInt:
		c.numbers, c.ints = c.numbers+1, c.ints+1
	case v.Kind() == event.KindFloat:
		c.numbers++
	case text.IsTime(v.Text()):
		c.times++
		fallthrough
	default:
		if c.texts == nil {
			c.texts = map[float64]string{}
		}
		c.texts[x] = v.Text()
	}
	if order, _ := event.Compare(v, c.last); author == c.author {
		c.rises, c.falls = c.rises+max(order, 0), c.falls-min(order, 0)
	}
	c.codes, c.last, c.author = append(c.codes, x), v, author
}

// close counts the values, and puts them in their natural order.
func (c *column) close() {
	slices.Sort(c.codes)
	for i, x := range c.codes {
		if i == 0 || x != c.codes[i-1] {
			c.runs = append(c.runs, run{code: x})
		}
		c.runs[len(c.runs)-1].count++
	}
	if len(c.texts) > 0 && !c.isID() {
		slices.SortStableFunc(c.runs, func(a, b run) int { return cmp.Compare(c.texts[a.code], c.texts[b.code]) })
	}
}

func (c *column) mostly(n int) bool { return n*10 > len(c.codes)*9 }

func (c *column) variety() float64 { return float64(len(c.runs)) / float64(len(c.codes)) }

// isCounter holds for what runs one way: counters, clocks and sequential ids.
func (c *column) isCounter() bool {
	changes := c.rises + c.falls
	return changes >= 16 && max(c.rises, c.falls)*10 > changes*9 && (c.mostly(c.numbers) || c.variety() > 0.3)
}

func (c *column) isID() bool {
	return c.variety() > 0.9 && c.mostly(len(c.codes)-c.numbers) || c.variety() > 0.98 && c.mostly(c.ints) && c.isEven()
}

// isEven tells random numbers from amounts, which bunch.
func (c *column) isEven() bool {
	last := len(c.codes) - 1
	for quarter := 1; quarter < 4; quarter++ {
		if at := (c.codes[last*quarter/4] - c.codes[0]) / (c.codes[last] - c.codes[0]); math.Abs(at-float64(quarter)/4) > 0.1 {
			return false
		}
	}
	return true
}

func (c *column) axis() axis {
	if c.mostly(c.numbers) {
		runs := slices.DeleteFunc(slices.Clone(c.runs), func(r run) bool { _, text := c.texts[r.code]; return text })
		if len(runs) > fewValues {
			low, high := quantile(runs, c.numbers/100), quantile(runs, c.numbers-1-c.numbers/100)
			if span := high - low; span > 0 {
				return fitRange(c.name, runs, low, high)
			}
		}
	}
	return fitList(c.name, c.runs)
}

// quantile returns the value that has n others before it.
func quantile(runs []run, n int) float64 {
	for _, r := range runs {
		n -= r.count
		if n < 0 {
			return r.code
		}
	}
	return runs[len(runs)-1].code
}
