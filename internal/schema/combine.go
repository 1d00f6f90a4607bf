package schema

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/bounded"
)

const (
	// maxShapeWork bounds the making of one schema's shape. What is left over is unknown, for the library to decide.
	maxShapeWork = 1 << 18
	maxPatterns  = 4 // on one value, or on one object's keys
)

// intersect returns the values that are in both x and y. It changes neither.
func intersect(work *bounded.Work, x, y *shape) *shape {
	switch {
	case x == nil || x == anyValue:
		return cmp.Or(y, x)
	case y == nil || y == anyValue || x == y:
		return x
	case *work < 0 || !work.Spend(weight(x)+weight(y)):
		return unknown
	}
	s := &shape{
		Not: x.Not | y.Not, Unsure: x.Unsure | y.Unsure, Time: x.Time || y.Time, Patterns: joinPatterns(x.Patterns, y.Patterns),
		Length: intersectLengths(x.Length, y.Length), Size: intersectLengths(x.Size, y.Size),
		Required: union(x.Required, y.Required), Keys: joinKeys(x.Keys, y.Keys),
	}
	if len(s.Patterns) > maxPatterns {
		s.Patterns, s.Unsure = s.Patterns[:maxPatterns], s.Unsure|texts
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
	both := func(a, b *shape) *shape { return intersect(work, a, b) }
	s.Members, s.Others = combine(x.Members, x.Others, y.Members, y.Others, both)
	s.Prefix, s.Items = combine(x.Prefix, x.Items, y.Prefix, y.Items, both)
	return s
}

// combine joins the members, or the elements, of two shapes one by one.
func combine[K cmp.Ordered](x map[K]*shape, xRest *shape, y map[K]*shape, yRest *shape, join func(a, b *shape) *shape) (map[K]*shape, *shape) {
	joined := map[K]*shape{}
	for _, key := range keysOfBoth(x, y) {
		joined[key] = join(cmp.Or(x[key], xRest), cmp.Or(y[key], yRest))
	}
	return joined, join(xRest, yRest)
}

// unite returns the values that are in x or y, or with exactlyOne in just one. A shape has
// one set of limits for each form, so it is mostly unsure of a form that both allow.
func unite(work *bounded.Work, x, y *shape, exactlyOne bool) *shape {
	if x == nil && y == nil {
		return nil
	}
	x, y = cmp.Or(x, anyValue), cmp.Or(y, anyValue)
	if *work < 0 || !work.Spend(weight(x)+weight(y)) {
		return unknown
	}
	s := &shape{Not: x.Not & y.Not}
	for _, forms := range eachForm {
		switch {
		case y.Not&forms == forms:
			s.copyLimits(x, forms)
		case x.Not&forms == forms:
			s.copyLimits(y, forms)
		case forms == arrays || forms == objects:
			s.uniteParts(work, x, y, forms)
		case !exactlyOne && (x.takesAll(forms) || y.takesAll(forms)):
		case !s.uniteScalars(x, y, forms, exactlyOne):
			s.Unsure |= forms
		}
	}
	return s
}

// copyLimits gives s what from says about one form.
func (s *shape) copyLimits(from *shape, forms formSet) {
	s.Unsure |= from.Unsure & forms
	switch forms {
	case numbers:
		s.Numbers, s.Min, s.Max, s.AboveMin, s.BelowMax = from.Numbers, from.Min, from.Max, from.AboveMin, from.BelowMax
	case texts:
		s.Strings, s.Length, s.Patterns, s.Time = from.Strings, from.Length, from.Patterns, from.Time
	case arrays:
		s.Prefix, s.Items, s.Size = from.Prefix, from.Items, from.Size
	case objects:
		s.Members, s.Others, s.Required, s.Keys = from.Members, from.Others, from.Required, from.Keys
	}
}

func (s *shape) uniteParts(work *bounded.Work, x, y *shape, forms formSet) {
	s.Unsure |= forms
	either := func(a, b *shape) *shape { return unite(work, a, b, false) }
	if forms == arrays {
		s.Prefix, s.Items = combine(x.Prefix, x.Items, y.Prefix, y.Items, either)
		s.Size = uniteLengths(x.Size, y.Size)
		return
	}
	s.Members, s.Others = combine(x.Members, x.Others, y.Members, y.Others, either)
	s.Keys = joinKeys(x.Keys, y.Keys)
	for _, key := range union(x.Required, y.Required) {
		if x.requires(key) && y.requires(key) {
			s.Required = append(s.Required, key)
		} else if s.Members[key] == nil {
			s.Members[key] = cmp.Or(s.Others, anyValue) // its name is known still
		}
	}
}

// uniteScalars reports whether s has no more values of a form than x and y have.
func (s *shape) uniteScalars(x, y *shape, forms formSet, exactlyOne bool) (exact bool) {
	xs, ys := x.choices(forms), y.choices(forms)
	if len(xs) > 0 && len(ys) > 0 {
		all := ordered(slices.Concat(xs, ys))
		s.copyLimits(&shape{Numbers: all, Strings: all}, forms)
		return (x.Unsure|y.Unsure)&forms == 0 && (!exactlyOne || len(all) == len(xs)+len(ys))
	}
	switch forms {
	case texts:
		s.Time = x.Time && y.Time
	case numbers:
		xMin, xMax := x.span()
		yMin, yMax := y.span()
		if s.Min, s.Max = xMin, xMax; tighter(xMin, false, yMin, false, 1) {
			s.Min = yMin
		}
		if tighter(xMax, false, yMax, false, -1) {
			s.Max = yMax
		}
	}
	return false
}

// doubt returns s, unsure of some more forms.
func doubt(s *shape, forms formSet) *shape {
	s = new(*s)
	s.Unsure |= forms
	return s
}

func weight(s *shape) int {
	n := 2 + len(s.Prefix) + len(s.Numbers) + len(s.Strings)
	for key := range s.Members {
		n += 1 + len(key)/64
	}
	for _, key := range s.Required {
		n += 1 + len(key)/64
	}
	for _, v := range s.Strings {
		n += len(v.Text()) / 16
	}
	return n
}

func joinPatterns(x, y []*pattern) []*pattern {
	both := slices.SortedFunc(slices.Values(slices.Concat(x, y)), func(p, q *pattern) int { return strings.Compare(p.text, q.text) })
	return slices.CompactFunc(both, func(p, q *pattern) bool { return p.text == q.text })
}

func joinKeys(x, y []*pattern) []*pattern {
	if both := joinPatterns(x, y); len(both) <= maxPatterns && !slices.ContainsFunc(both, func(p *pattern) bool { return p.text == "" }) {
		return both
	}
	return unknown.Keys
}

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

func uniteLengths(x, y lengths) lengths {
	return lengths{Least: min(x.Least, y.Least), Under: max(x.Under, y.Under) * min(x.Under, y.Under, 1)}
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

func keysOfBoth[K cmp.Ordered, V any](x, y map[K]V) []K { return union(sortedKeys(x), sortedKeys(y)) }

func union[K cmp.Ordered](x, y []K) []K {
	both := slices.Concat(x, y)
	slices.Sort(both)
	return slices.Compact(both)
}
