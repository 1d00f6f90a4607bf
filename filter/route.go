package filter

import (
	"cmp"
	"iter"
	"slices"

	"github.com/weir-relay/weir/filter/region"
)

const (
	maxSteps = 8
	// A conjunction is filed under every combination of its steps' keys. There
	// may be this many combinations for each value that the filter names.
	placesPerValue = 4
	// maxPrefix bounds the lookups that one string costs in a table of prefixes.
	maxPrefix = 128
)

// A route says by which of its terms a conjunction may be indexed.
type route struct {
	steps       [maxSteps]uint16 // places of terms: lists in the order to take them, then ranges
	lists, size uint8            // how many steps are lists, and how many there are
	conjunction uint8            // its place in the filter
	exact       bool             // the lists are all of its terms
	shared      bool             // an event may reach the filter more than once
}

// A path is the dimensions that lead from the root of an index to a slot.
type path []region.Dimension

// indexed returns t, or for a test the values that it implies. If those are of no use
// to an index, they include a missing one.
func (t term) indexed() term {
	a := t.dim.Value()
	if !a.View.IsTest() {
		return t
	}
	by, s := region.Axis{Attribute: a.Attribute}, region.Set{Base: region.AnyKind}
	if t.base == region.True && a.View == region.Has {
		by.View, s = a.Element.Set()
	} else if t.base == region.True && a.View == region.Like {
		pattern, folded := a.Pattern.Folded()
		if folded {
			by.View = region.Folded
		}
		if bounds, _ := pattern.Bounds(); bounds.Base == 0 {
			s = bounds
		}
	}
	return newTerm(by.Dimension(), s)
}

type candidate struct {
	dim          region.Dimension
	place, width int
	list         bool
}

func planRoutes(f form) []route {
	var routes []route
	allowance := placesPerValue * max(4, storedCuts(f)/max(1, len(f)))
	filed := map[*region.Point]bool{}
	for i, c := range f {
		r := route{conjunction: uint8(i), shared: len(f) > 1}
		steps := candidates(c, allowance)
		// A long list that many conjunctions share stands for them all, once.
		if j := slices.IndexFunc(steps, func(s candidate) bool { return s.list && s.width > allowance }); j >= 0 {
			cuts := &c[steps[j].place].cuts[0]
			if filed[cuts] && c[steps[j].place].base == 0 {
				continue
			}
			filed[cuts], steps = true, steps[j:j+1]
		} else {
			steps = affordable(steps, allowance)
		}
		for j, s := range steps {
			r.steps[j] = uint16(s.place)
			r.lists += uint8(oneIf(s.list))
			r.shared = r.shared || s.dim.Value().View >= region.Each
		}
		r.size, r.exact = uint8(len(steps)), int(r.lists) == len(c)
		routes = append(routes, r)
	}
	return routes
}

// candidates returns the terms that can be indexed, the most deserving first:
// single values, then lists from the longest down, then ranges.
func candidates(c conjunction, allowance int) []candidate {
	var out []candidate
	for i, t := range c {
		by := t.indexed()
		s := by.set()
		if s.Base&region.Missing != 0 {
			continue
		}
		step := candidate{dim: by.dim, place: i, list: s.IsFinite()}
		if by.dim != t.dim {
			// A test displaces a range in the same dimension.
			j := slices.IndexFunc(out, func(o candidate) bool { return o.dim == by.dim })
			if j >= 0 && out[j].list {
				continue
			}
			if j >= 0 {
				out = slices.Delete(out, j, j+1)
			}
		}
		for range keys(s) {
			step.width++
			if step.width > allowance {
				break
			}
		}
		out = append(out, step)
	}
	slices.SortStableFunc(out, func(a, b candidate) int {
		if a.list && b.list {
			return cmp.Or(cmp.Compare(min(a.width, 2), min(b.width, 2)), cmp.Compare(b.width, a.width))
		}
		return cmp.Compare(oneIf(b.list), oneIf(a.list))
	})
	return out
}

// affordable keeps the steps whose combinations fit the allowance. Lists go back
// into the order of their axes, so that filters share their paths.
func affordable(steps []candidate, allowance int) []candidate {
	kept, places := steps[:0], 1
	for _, s := range steps {
		if len(kept) < maxSteps && places*s.width <= allowance {
			kept, places = append(kept, s), places*s.width
		}
	}
	slices.SortFunc(kept, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(oneIf(b.list), oneIf(a.list)), cmp.Compare(a.place, b.place))
	})
	return kept
}

// A key is what a branch files a part of a set under: a value, the strings that
// start with lo, or the values from lo to hi inclusive.
type key struct {
	shape  shape
	lo, hi region.Point
}

type shape uint8

const (
	shapeValue shape = iota
	shapePrefix
	shapeSpan
)

// lastText sorts above every UTF-8 string.
const lastText = "\xff"

// keys yields keys that hold all of s, and of which a value is in at most one.
// Those of a finite set hold nothing else.
func keys(s region.Set) iter.Seq[key] {
	return func(yield func(key) bool) {
		values := s
		if !s.IsFinite() {
			values.Cuts = nil
		}
		for p := range values.Members {
			if !yield(key{lo: p}) {
				return
			}
		}
		if len(values.Cuts) == len(s.Cuts) && s.Base&region.AnyOrdered == 0 {
			return
		}
		texts, _ := s.Search(&region.Point{Kind: region.Text})
		if spans(s.Cuts[:texts], s.Base, region.Point{Kind: region.Number, Major: 1<<64 - 1}, yield) {
			spans(s.Cuts[texts:], s.Base, region.Point{Kind: region.Text, Text: lastText}, yield)
		}
	}
}

// spans yields the stretches of the kind whose greatest value is last. Spans
// include their ends and ignore a number's minor part, so those that would then
// touch are joined.
func spans(cuts []region.Point, base region.Kinds, last region.Point, yield func(key) bool) bool {
	lo, open := region.Point{Kind: last.Kind}, base&last.Kind != 0
	for i := range cuts {
		cut := &cuts[i]
		if !open {
			lo = *cut
		}
		touches := i+1 < len(cuts) && cut.Kind == region.Number && cuts[i+1].Major == cut.Major
		open = cut.Above || touches
		if open {
			continue
		}
		k := key{shapeSpan, lo, *cut}
		if len(lo.Text) <= maxPrefix && region.IsPrefix(lo.Text, cut) {
			k.shape = shapePrefix
		}
		if !yield(k) {
			return false
		}
	}
	return !open || yield(key{shapeSpan, lo, last})
}
