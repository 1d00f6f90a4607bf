package filter

import (
	"errors"
	"iter"
	"slices"

	"github.com/weir-relay/weir/filter/region"
	"github.com/weir-relay/weir/internal/bounded"
)

// Limits on the normal form, which bound the cost of parsing and of matching.
const (
	maxConjunctions = 256
	maxTerms        = 8192
	maxTests        = 256
	maxCuts         = 1 << 16
	maxNormalWork   = 1 << 17 // terms and cuts handled on the way
)

var (
	errConjunctions = errors.New("the filter has over 256 alternatives once its ANDs and ORs are multiplied out")
	errTests        = errors.New("the filter has over 256 LIKE patterns that are not plain prefixes, or tests of membership")
	errExpansion    = errors.New("the filter is too large once its ANDs and ORs are multiplied out")
)

// A term is true of an event whose point in dim is in the term's set. Negation
// is already in the set, so that unknown and false need not be told apart.
type term struct {
	dim  region.Dimension
	cuts []region.Point // with base, a set; spelt out to leave room for slot
	base region.Kinds
	slot uint8 // of dim in a matchCache
}

func newTerm(dim region.Dimension, s region.Set) term {
	return term{dim: dim, cuts: s.Cuts, base: s.Base}
}

func (t *term) set() region.Set { return region.Set{Cuts: t.cuts, Base: t.base} }

// A conjunction is true if all its terms are. They are in the order of their
// axes, one to a dimension, and none has an empty set.
type conjunction []term

// A form is a filter in normal form: true if any of its conjunctions is.
type form = []conjunction

var always = form{nil}

func constant(truth bool) form {
	if truth {
		return always
	}
	return nil
}

func single(dim region.Dimension, s region.Set) form {
	switch {
	case s.IsEmpty():
		return nil
	case len(s.Cuts) == 0 && s.Base == dim.Value().Possible():
		return always
	default:
		return form{{newTerm(dim, s)}}
	}
}

// find returns the place of a in c, and whether c has a term on it.
func (c conjunction) find(a region.Axis) (int, bool) {
	return slices.BinarySearchFunc(c, a, func(t term, a region.Axis) int { return t.dim.Value().Compare(a) })
}

// byDimension sorts terms, and yields the sets that they have in each dimension.
func byDimension(terms []term) iter.Seq2[region.Dimension, []region.Set] {
	slices.SortFunc(terms, func(a, b term) int {
		if a.dim == b.dim {
			return 0
		}
		return a.dim.Value().Compare(b.dim.Value())
	})
	return func(yield func(region.Dimension, []region.Set) bool) {
		var sets []region.Set
		for i, t := range terms {
			sets = append(sets, t.set())
			if i+1 < len(terms) && terms[i+1].dim == t.dim {
				continue
			}
			if !yield(t.dim, sets) {
				return
			}
			sets = sets[:0]
		}
	}
}

// conjoin makes a conjunction of terms, which it reorders. It reports false if
// they contradict each other.
func conjoin(terms []term, work *bounded.Work) (conjunction, bool) {
	work.Spend(len(terms))
	c := make(conjunction, 0, len(terms))
	for dim, sets := range byDimension(terms) {
		s, cheap := region.IntersectCheaply(sets)
		if !cheap {
			s = region.Intersect(sets...)
			work.Spend(region.CountCuts(sets))
		} else if len(sets) == 2 {
			work.Spend(min(len(sets[0].Cuts), len(sets[1].Cuts)))
		}
		if s.IsEmpty() {
			return nil, false
		}
		c = append(c, newTerm(dim, s))
	}
	return c, true
}

// anyOf returns the disjunction of forms. Lone terms on one dimension become one
// term, which is what keeps lists from multiplying.
func anyOf(forms []form, work *bounded.Work) (form, error) {
	var out form
	var lone []term
	for _, f := range forms {
		for _, c := range f {
			switch len(c) {
			case 0:
				return always, nil
			case 1:
				lone = append(lone, c[0])
			default:
				out = append(out, c)
			}
		}
	}
	for dim, sets := range byDimension(lone) {
		if len(sets) > 1 && !work.Spend(region.CountCuts(sets)) {
			return nil, errExpansion
		}
		out = append(out, single(dim, region.Unite(sets...))...)
	}
	if slices.ContainsFunc(out, func(c conjunction) bool { return len(c) == 0 }) {
		return always, nil
	}
	if len(out) > maxConjunctions {
		return nil, errConjunctions
	}
	return out, nil
}

// allOf returns the conjunction of forms, multiplied out.
func allOf(forms []form, work *bounded.Work) (form, error) {
	var common []term
	var factors []form
	for _, f := range forms {
		switch len(f) {
		case 0:
			return nil, nil
		case 1:
			common = append(common, f[0]...)
		default:
			factors = append(factors, f)
		}
	}
	var out form
	if c, ok := conjoin(common, work); ok {
		out = form{c}
	}
	for _, factor := range factors {
		var product form
		for _, a := range out {
			for _, b := range factor {
				if c, ok := conjoin(slices.Concat(a, b), work); ok {
					product = append(product, c)
				}
				if len(product) > maxConjunctions {
					return nil, errConjunctions
				}
				if *work < 0 {
					return nil, errExpansion
				}
			}
		}
		out = product
	}
	if *work < 0 {
		return nil, errExpansion
	}
	return out, nil
}

// newFilter checks the size of a finished form, and gives its terms their slots.
func newFilter(text string, f form) (*Filter, error) {
	terms, own := 0, make(form, len(f))
	for i, c := range f {
		terms += len(c)
		own[i] = slices.Clone(c)
	}
	tests := assignSlots(own)
	switch {
	case tests > maxTests:
		return nil, errTests
	case terms > maxTerms || storedCuts(own) > maxCuts:
		return nil, errExpansion
	default:
		return withForm(text, own), nil
	}
}

func withForm(text string, f form) *Filter {
	if len(f) == 1 {
		return &Filter{text: text, one: [1]conjunction{f[0]}}
	}
	return &Filter{text: text, many: new(f)}
}

// assignSlots returns how many tests f has.
func assignSlots(f form) (tests int) {
	slots, others := map[region.Dimension]uint8{}, 0
	for _, c := range f {
		for j, t := range c {
			slot, ok := slots[t.dim]
			if !ok && t.dim.Value().View.IsTest() {
				slot, tests = uint8(tests), tests+1
			} else if !ok {
				slot, others = uint8(min(others, 255)), others+1
			}
			slots[t.dim], c[j].slot = slot, slot
		}
	}
	return tests
}

// storedCuts counts the cuts in f, and shared ones only once.
func storedCuts(f form) int {
	seen, n := map[*region.Point]bool{}, 0
	for _, c := range f {
		for _, t := range c {
			if len(t.cuts) > 0 && !seen[&t.cuts[0]] {
				seen[&t.cuts[0]] = true
				n += len(t.cuts)
			}
		}
	}
	return n
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}

// Regions returns the terms of each of f's alternatives, in the order of their axes. To
// keep to about the given number of spans in all, it gives a long list as one span from
// end to end. Of the tests on an array it keeps one that asks for an element, as a bucket.
//
// It is part of weir's implementation, and may change in any release.
func (f *Filter) Regions(spans int) (alternatives [][]region.Term) {
	form, terms := f.conjunctions(), 0
	for _, c := range form {
		terms += len(c)
	}
	for _, c := range form {
		out := make([]region.Term, 0, len(c))
		for _, t := range c {
			if a := t.dim.Value(); a.View != region.Has {
				out = append(out, region.Term{Dim: t.dim, Spans: t.set().Spans(a.View, spans/terms)})
			} else if t.base == region.True {
				each := region.Axis{Attribute: a.Attribute, View: region.EachHashed}
				out = append(out, region.Term{Dim: each.Dimension(), Spans: []region.Span{a.Element.Span()}})
			}
		}
		slices.SortStableFunc(out, func(a, b region.Term) int { return a.Dim.CompareByName(b.Dim) })
		out = slices.CompactFunc(out, func(a, b region.Term) bool { return a.Dim == b.Dim })
		if !slices.ContainsFunc(out, func(t region.Term) bool { return len(t.Spans) == 0 }) {
			alternatives = append(alternatives, out)
		}
	}
	return alternatives
}
