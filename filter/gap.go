package filter

import (
	"slices"

	"github.com/weir-relay/weir/filter/region"
	"github.com/weir-relay/weir/internal/bounded"
)

// gapCuts is how many cuts a Gap keeps at each end of the numbers, and of the strings.
const gapCuts = 4

// A Gap proves that a union is no [CatchAll]: it holds events that no filter of the union matches,
// whichever type each attribute has. It follows a growing union at a cost that does not grow.
//
// It is part of weir's implementation, and may change in any release.
type Gap struct {
	// Each attribute is seen through one view only, so that the terms cannot contradict each other.
	left map[region.Attribute]term
	work bounded.Work
}

// FindGap returns a Gap in the union, or nil if it finds none, which proves nothing.
func FindGap(union ...*Filter) *Gap {
	g := &Gap{left: map[region.Attribute]term{}, work: maxSearchWork}
	all, ok := gather(union, &g.work)
	var lone []term
	for _, c := range all {
		if len(c) == 1 {
			lone = append(lone, c[0])
		}
	}
	// Lone terms leave no choice, so they go first. Together they show the spaces between them.
	var united form
	for dim, sets := range byDimension(lone) {
		if !g.work.Spend(region.CountCuts(sets)) {
			return nil
		}
		united = append(united, conjunction{newTerm(dim, region.Unite(sets...))})
	}
	if !ok || !g.excludeAll(united) || !g.excludeAll(all) {
		return nil
	}
	return g
}

// Exclude narrows g to what f does not match either. It reports false if it cannot.
func (g *Gap) Exclude(f *Filter) bool {
	g.work = maxSearchWork
	return g.excludeAll(f.conjunctions())
}

// Len returns how many attributes g holds values of. A nil Gap has none.
func (g *Gap) Len() int {
	if g == nil {
		return 0
	}
	return len(g.left)
}

func (g *Gap) excludeAll(f form) bool {
	for _, c := range f {
		if !g.work.Spend(len(c)) || !g.exclude(c) {
			return false
		}
	}
	return true
}

// exclude makes one of c's terms false throughout the gap.
func (g *Gap) exclude(c conjunction) bool {
	var lists, ranges []term
	missed := false
	for _, t := range c {
		wider := t
		switch a := t.dim.Value(); {
		case a.View == region.Has && t.base != region.True:
			return false
		case a.View == region.Has:
			missed = true // the gap's arrays are empty
			continue
		case a.View.IsTest():
			wider = newTerm(region.Axis{Attribute: a.Attribute}.Dimension(), t.values())
		}
		switch left := g.along(wider.dim); {
		case left.dim != wider.dim:
			return false
		case !left.set().Overlaps(wider.set()):
			missed = true
		case wider.set().IsFinite():
			lists = append(lists, wider)
		default:
			ranges = append(ranges, wider)
		}
	}
	// A list takes the least away.
	return missed || slices.ContainsFunc(append(lists, ranges...), g.subtract)
}

// along returns what is left of dim's attribute, which may be in another dimension.
func (g *Gap) along(dim region.Dimension) term {
	a := dim.Value()
	left, ok := g.left[a.Attribute]
	if !ok {
		left = term{dim: dim, base: region.AnyPresent}
		if a.View != region.Value {
			left.base = a.Possible()
		}
		g.left[a.Attribute] = left
	}
	return left
}

// subtract takes t from the gap, unless that would leave its attribute no value of some type.
func (g *Gap) subtract(t term) bool {
	a := t.dim.Value()
	left := g.along(t.dim)
	g.work.Spend(len(left.cuts) + len(t.cuts))
	rest := region.Intersect(left.set(), t.set().Not())
	needed := types[:len(types)-1]
	if a.View != region.Value {
		needed = []region.Kinds{region.Number, region.Missing}
	}
	if slices.ContainsFunc(needed, func(k region.Kinds) bool { return !rest.Overlaps(region.Set{Base: k}) }) {
		return false
	}
	g.left[a.Attribute] = newTerm(t.dim, outermost(rest))
	return true
}

// outermost leaves out the middle of a set with many cuts.
func outermost(s region.Set) region.Set {
	texts, _ := s.Search(&region.Point{Kind: region.Text})
	for _, cuts := range [][]region.Point{s.Cuts[:texts], s.Cuts[texts:]} {
		if len(cuts) > 2*gapCuts {
			below, above := region.Compared(region.Less, cuts[gapCuts-1]), region.Compared(region.Greater, cuts[len(cuts)-gapCuts])
			s = region.Intersect(s, region.Unite(below, above, region.Set{Base: region.AnyKind &^ cuts[0].Kind}))
		}
	}
	return s
}
