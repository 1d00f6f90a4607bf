package schema

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/bounded"
)

const (
	booleans = falses | trues
	numbers  = integers | fractions
	allForms = ^formSet(0)
)

var anyValue, noValue = &shape{}, &shape{Not: allForms}

// Bounds on a schema with every $ref written out.
const (
	maxWork      = 1 << 16
	maxShapes    = 4096
	maxPathBytes = 256 << 10
	maxPatterns  = 4 // on one value
)

var errExpansion = errors.New("the schema is too large once every $ref is written out; keep it within 4,096 schemas and 256 KiB of attribute names")

// intersect returns the values that are in both x and y. It changes neither. If work runs
// out, the result is void.
func intersect(work *bounded.Work, x, y *shape) *shape {
	switch {
	case x == nil || x == anyValue:
		return cmp.Or(y, x)
	case y == nil || y == anyValue || x == y:
		return x
	case *work < 0 || !work.Spend(1+weight(x)+weight(y)):
		return noValue
	}
	s := &shape{
		Not: x.Not | y.Not, Time: x.Time || y.Time, Length: intersectLengths(x.Length, y.Length), Size: intersectLengths(x.Size, y.Size),
		Items: intersect(work, x.Items, y.Items), Others: intersect(work, x.Others, y.Others), Required: union(x.Required, y.Required),
		Patterns: slices.Clone(x.Patterns),
	}
	for _, p := range y.Patterns {
		if len(s.Patterns) <= maxPatterns && !slices.ContainsFunc(s.Patterns, func(q *automaton) bool { return samePattern(p, q) }) {
			s.Patterns = append(s.Patterns, p)
		}
	}
	low, high := x, x
	if tighter(y.Min, y.AboveMin, x.Min, x.AboveMin, 1) {
		low = y
	}
	if tighter(y.Max, y.BelowMax, x.Max, x.BelowMax, -1) {
		high = y
	}
	s.Min, s.AboveMin, s.Max, s.BelowMax = low.Min, low.AboveMin, high.Max, high.BelowMax
	var none bool
	if s.Numbers, none = intersectLists(x.Numbers, y.Numbers); none {
		s.Not |= numbers
	}
	if s.Strings, none = intersectLists(x.Strings, y.Strings); none {
		s.Not |= texts
	}
	if len(x.Members)+len(y.Members) > 0 {
		s.Members = map[string]*shape{}
	}
	for key, m := range x.Members {
		s.Members[key] = intersect(work, m, memberOf(y, key))
	}
	for key, m := range y.Members {
		if x.Members[key] == nil {
			s.Members[key] = intersect(work, x.Others, m)
		}
	}
	return s
}

func weight(s *shape) int {
	n := len(s.Members) + len(s.Numbers)
	for _, key := range s.Required {
		n += 1 + len(key)/64
	}
	for _, v := range s.Strings {
		n += 1 + len(v.Text())/64
	}
	return n
}

func memberOf(s *shape, key string) *shape { return cmp.Or(s.Members[key], s.Others) }

func samePattern(p, q *automaton) bool { return p.text == q.text }

// tighter reports whether bound a leaves out more than b. inward is 1 for minimums, -1 for maximums.
func tighter(a event.Value, aExclusive bool, b event.Value, bExclusive bool, inward int) bool {
	order, both := event.Compare(a, b)
	if !both {
		return a.Kind() != event.KindNone
	}
	return order*inward > 0 || order == 0 && aExclusive && !bExclusive
}

func intersectLengths(x, y lengths) lengths {
	return lengths{Least: max(x.Least, y.Least), Under: min(cmp.Or(x.Under, y.Under), cmp.Or(y.Under, x.Under))}
}

// intersectLists takes an empty list to allow every value, so it says when none is left.
func intersectLists(x, y []event.Value) (both []event.Value, none bool) {
	if len(x) == 0 {
		return y, false
	}
	both = slices.DeleteFunc(slices.Clone(x), func(v event.Value) bool { return len(y) > 0 && !listed(y, v) })
	return both, len(both) == 0
}

func order(a, b event.Value) int {
	n, _ := event.Compare(a, b)
	return n
}

func listed(list []event.Value, v event.Value) bool {
	_, ok := slices.BinarySearchFunc(list, v, order)
	return ok
}

func ordered(list []event.Value) []event.Value {
	slices.SortFunc(list, order)
	return slices.CompactFunc(list, func(a, b event.Value) bool { return order(a, b) == 0 })
}

func union(x, y []string) []string {
	both := slices.Concat(x, y)
	slices.Sort(both)
	return slices.Compact(both)
}

// checkExpansion bounds what it costs to compile s and to check an event against it.
func checkExpansion(s *shape) error {
	shapes, paths, work := bounded.Work(maxShapes), bounded.Work(maxPathBytes), bounded.Work(maxWork)
	var walk func(s *shape, path int) error
	walk = func(s *shape, path int) error {
		switch {
		case s == nil:
			return nil
		case work < 0 || !shapes.Spend(1) || !paths.Spend(path) || !work.Spend(weight(s)):
			return errExpansion
		case len(s.Patterns) > maxPatterns:
			return fmt.Errorf("one value has over %d patterns, such as %.60q; join them into one", maxPatterns, s.Patterns[0].text)
		}
		for _, key := range s.Required {
			if s.Members[key] == nil && !paths.Spend(path+len(key)+1) {
				return errExpansion
			}
		}
		err := cmp.Or(walk(s.Items, path), walk(s.Others, path))
		for key, m := range s.Members {
			err = cmp.Or(err, walk(m, path+len(key)+1))
		}
		return err
	}
	return walk(s, 0)
}
