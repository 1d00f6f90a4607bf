package filter

import (
	"slices"

	"github.com/weir-relay/weir/filter/region"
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

// CoveredFrom is [CoveredBy] for the events of one signer.
//
// It is part of weir's implementation, and may change in any release.
func CoveredFrom(by *Signer, g *Filter, union ...*Filter) bool {
	union = slices.Clone(union)
	for i, f := range union {
		union[i] = f.from(by)
	}
	return CoveredBy(g.from(by), union...)
}

// from returns a filter, fit only to be compared, in which by's names and ids stand for the signer.
func (f *Filter) from(by *Signer) *Filter {
	var out form
	for _, c := range f.conjunctions() {
		terms, holds := make([]term, 0, len(c)), true
		for _, t := range c {
			switch a := t.dim.Value(); {
			case a.Source != region.Event:
				var p region.Point
				t.dim.Project(&p, by.field(a.Source))
				holds = holds && t.set().Has(&p)
			case a.View == region.Signer:
				terms = append(terms, newTerm(region.Axis{Attribute: a.Attribute}.Dimension(), by.strings(a.Party, t.base)))
			default:
				terms = append(terms, t)
			}
		}
		if c, ok := conjoin(terms, new(bounded.Work)); ok && holds {
			out = append(out, c)
		}
	}
	return &Filter{many: &out}
}

// strings returns those for which [Signer.is] has one of the outcomes.
func (by *Signer) strings(party region.Source, outcomes region.Kinds) region.Set {
	if outcomes == region.AnyBool {
		return region.Set{Base: region.AnyString}
	}
	var name, id region.Point
	name.SetValue(by.field(party))
	id.SetValue(by.field(party + 1))
	return complementIf(outcomes == region.False, region.Unite(only(name), only(id)), region.AnyString)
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
	if len(c.derived())+len(d.derived()) == 0 {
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
