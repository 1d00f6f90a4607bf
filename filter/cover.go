package filter

import (
	"slices"

	"github.com/weir-relay/weir/internal/bounded"
)

// maxSearchWork bounds one comparison of filters to some tens of milliseconds.
const maxSearchWork = 1 << 20

// Covers reports whether f matches every event that g matches. It may say no
// where it cannot tell, but never says a wrong yes.
func (f *Filter) Covers(g *Filter) bool { return CoveredBy(g, f) }

// CoveredBy reports whether every event that g matches is matched by some filter
// of the union. It may say no where it cannot tell, but never says a wrong yes.
func CoveredBy(g *Filter, union ...*Filter) bool {
	return coveredBy(g, union, new(bounded.Work(maxSearchWork)))
}

// CoversWithin is [Filter.Covers] for a caller that bounds many comparisons
// together. It takes its steps, of some tens of nanoseconds each, from work, and
// cannot tell once that is below zero.
func (f *Filter) CoversWithin(g *Filter, work *int) bool {
	return coveredBy(g, []*Filter{f}, (*bounded.Work)(work))
}

func coveredBy(g *Filter, union []*Filter, work *bounded.Work) bool {
	cover, ok := gather(union, work)
	for _, c := range g.conjunctions() {
		if !ok || !work.Spend(1) {
			return false
		}
		// Filters often share a conjunction, and that should not use up the search.
		if len(union) == 1 && slices.ContainsFunc(cover, func(d conjunction) bool { return c.implies(d, work) }) {
			continue
		}
		if b, some := c.tighten(work); some {
			ok = covers(work, b, cover, nil)
		}
	}
	return ok
}

// Overlaps reports whether some event matches both f and g. It may say yes where
// it cannot tell, but never says a wrong no.
func (f *Filter) Overlaps(g *Filter) bool {
	return f.OverlapsWithin(g, new(maxSearchWork))
}

// OverlapsWithin is [Filter.Overlaps] with work as for [Filter.CoversWithin].
func (f *Filter) OverlapsWithin(g *Filter, work *int) bool {
	left := (*bounded.Work)(work)
	for _, a := range f.conjunctions() {
		for _, b := range g.conjunctions() {
			if a.overlaps(b, left) || *left < 0 {
				return true
			}
		}
	}
	return false
}

// gather returns the union's conjunctions, which the caller must not change.
func gather(union []*Filter, work *bounded.Work) (form, bool) {
	if len(union) == 1 {
		return union[0].conjunctions(), true
	}
	all := make(form, 0, len(union))
	for _, f := range union {
		all = append(all, f.conjunctions()...)
		if len(all) > int(*work) {
			return nil, false
		}
	}
	return all, true
}

// implies reports whether each term of d follows from c's term on the same dimension.
func (c conjunction) implies(d conjunction, work *bounded.Work) bool {
	for _, t := range d {
		for len(c) > 0 && c[0].dim != t.dim {
			c = c[1:]
		}
		if len(c) == 0 || !work.Spend(1+min(len(c[0].cuts), len(t.cuts))) || !c[0].set().Within(t.set()) {
			return false
		}
	}
	return true
}

func (c conjunction) overlaps(d conjunction, work *bounded.Work) bool {
	work.Spend(1 + len(c) + len(d))
	for _, t := range d {
		if i, ok := c.find(t.dim.Value()); ok {
			work.Spend(min(len(c[i].cuts), len(t.cuts)))
			if !c[i].set().Overlaps(t.set()) {
				return false
			}
		}
	}
	if len(c.derived())+len(d.derived()) == 0 && !c.hasTopic() && !d.hasTopic() {
		return true
	}
	both, _ := conjoin(slices.Concat(c, d), work)
	b, ok := both.tighten(work)
	for _, t := range b.derived() {
		if *work >= 0 && b.extent(t.dim, work).IsEmpty() {
			return false
		}
	}
	return ok
}
