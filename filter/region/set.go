package region

import "slices"

// A Set is a set of values. Sets are immutable and may share their cuts.
type Set struct {
	// Cuts are the numbers and strings at which membership changes, in order.
	Cuts []Point
	// Base has the kinds that are in the set below their first cut, if any.
	Base Kinds
}

// An Ordering is a set of outcomes of a comparison; each operator is one.
type Ordering uint8

// The outcomes.
const (
	Less Ordering = 1 << iota
	Equal
	Greater
)

// Mirrored returns the operator that says the same with its sides swapped.
func (op Ordering) Mirrored() Ordering { return op&Equal | op&Less<<2 | op&Greater>>2 }

// Compared returns the values of p's type whose order against p is in op.
func Compared(op Ordering, p Point) Set {
	var s Set
	include := func(when Ordering, k Kinds) {
		if op&when != 0 {
			s.Base |= k
		}
	}
	include(Equal, p.Kind&^AnyOrdered)
	switch p.Kind {
	case False:
		include(Greater, True)
	case True:
		include(Less, False)
	case Empty:
		include(Greater, Text)
	case Text:
		include(Less, AnyString)
	default:
		include(Less, Number)
	}
	if p.Kind&AnyOrdered != 0 && op != 0 && op != Less|Equal|Greater {
		p.At, p.Above = op&Equal != 0, op&Greater != 0
		s.Cuts = []Point{p}
	}
	return s
}

// IsEmpty reports whether s has no values.
func (s Set) IsEmpty() bool { return s.Base == 0 && len(s.Cuts) == 0 }

// Kinds returns those of which s has some value.
func (s Set) Kinds() Kinds {
	if len(s.Cuts) == 0 {
		return s.Base
	}
	return s.Base | s.Cuts[0].Kind | s.Cuts[len(s.Cuts)-1].Kind
}

// IsFinite reports whether s is a list of values, with no range among them.
func (s Set) IsFinite() bool {
	for i := range s.Cuts {
		if s.Cuts[i].Above {
			return false
		}
	}
	return s.Base&AnyOrdered == 0
}

// Members lists a finite set.
func (s Set) Members(yield func(Point) bool) {
	for k := Empty; k < Number; k <<= 1 {
		if s.Base&k != 0 && !yield(Point{Kind: k}) {
			return
		}
	}
	for _, p := range s.Cuts {
		if !yield(p) {
			return
		}
	}
}

// Top returns the kinds that are in s above their last cut.
func (s Set) Top() Kinds {
	top := s.Base
	for i := range s.Cuts {
		top &^= s.Cuts[i].Kind
		if s.Cuts[i].Above {
			top |= s.Cuts[i].Kind
		}
	}
	return top
}

// Search returns the place of p among the cuts, and whether it is one.
func (s Set) Search(p *Point) (int, bool) {
	lo, hi := 0, len(s.Cuts)
	for lo < hi {
		mid := int(uint(lo+hi) / 2)
		switch order := s.Cuts[mid].Compare(p); {
		case order < 0:
			lo = mid + 1
		case order > 0:
			hi = mid
		default:
			return mid, true
		}
	}
	return lo, false
}

// Has reports whether p is in s.
func (s Set) Has(p *Point) bool {
	i, found := s.Search(p)
	if found {
		return s.Cuts[i].At
	}
	return s.before(i, p.Kind)
}

// before reports whether s holds the values of kind k that lie just below cut i.
func (s Set) before(i int, k Kinds) bool {
	if i > 0 && s.Cuts[i-1].Kind == k {
		return s.Cuts[i-1].Above
	}
	return s.Base&k != 0
}

// Not returns the values that are not in s.
func (s Set) Not() Set {
	cuts := slices.Clone(s.Cuts)
	for i := range cuts {
		cuts[i].At, cuts[i].Above = !cuts[i].At, !cuts[i].Above
	}
	return Set{cuts, AnyKind &^ s.Base}
}

// Overlaps reports whether s and t share a value.
func (s Set) Overlaps(t Set) bool { return someValue(s, true, t, true) }

// Within reports whether all of s is in t.
func (s Set) Within(t Set) bool { return !someValue(s, true, t, false) }

// someValue reports whether there is a value whose membership of s is inS and
// of t is inT. It walks the shorter set and searches the longer.
func someValue(s Set, inS bool, t Set, inT bool) bool {
	if len(s.Cuts) > len(t.Cuts) {
		s, inS, t, inT = t, inT, s, inS
	}
	if s.baseWhere(inS)&t.baseWhere(inT) != 0 {
		return true
	}
	// Every cut has members and others beside it, so a cut of t strictly inside
	// a wanted stretch of s settles the matter.
	next := 0 // the first cut of t not yet passed
	for _, k := range [...]Kinds{Number, Text} {
		wanted := s.baseWhere(inS)&k != 0
		for ; len(s.Cuts) > 0 && s.Cuts[0].Kind == k; s.Cuts = s.Cuts[1:] {
			cut := &s.Cuts[0]
			i, found := t.Search(cut)
			if wanted && i > next {
				return true
			}
			at := t.before(i, k)
			above := at
			next = i
			if found {
				at, above, next = t.Cuts[i].At, t.Cuts[i].Above, i+1
			}
			wanted = cut.Above == inS
			if cut.At == inS && at == inT || wanted && above == inT {
				return true
			}
		}
		end, _ := t.Search(&Point{Kind: k << 1})
		if wanted && end > next {
			return true
		}
		next = end
	}
	return false
}

func (s Set) baseWhere(in bool) Kinds {
	if in {
		return s.Base
	}
	return AnyKind &^ s.Base
}

// Unite returns the values that are in any of the sets.
func Unite(sets ...Set) Set { return inAtLeast(1, sets) }

// Intersect returns the values that are in all of the sets.
func Intersect(sets ...Set) Set {
	if s, ok := IntersectCheaply(sets); ok {
		return s
	}
	return inAtLeast(len(sets), sets)
}

// IntersectCheaply handles the cases that need no new cuts, which also lets
// conjunctions share a long list.
func IntersectCheaply(sets []Set) (Set, bool) {
	switch {
	case len(sets) > 2:
		return Set{}, false
	case len(sets) == 1 || sets[0].Within(sets[1]):
		return sets[0], true
	case sets[1].Within(sets[0]):
		return sets[1], true
	default:
		return Set{}, !sets[0].Overlaps(sets[1])
	}
}

// inAtLeast returns the values that are in need or more of the sets, by one
// sweep over all their cuts.
func inAtLeast(need int, sets []Set) Set {
	if len(sets) == 1 {
		return sets[0]
	}
	type step struct {
		cut       *Point
		at, above int32 // changes to the count just below the cut
	}
	steps := make([]step, 0, CountCuts(sets))
	for _, s := range sets {
		for i := range s.Cuts {
			cut := &s.Cuts[i]
			below := choose[int32](s.before(i, cut.Kind), 1, 0)
			steps = append(steps, step{cut, choose[int32](cut.At, 1, 0) - below, choose[int32](cut.Above, 1, 0) - below})
		}
	}
	slices.SortFunc(steps, func(a, b step) int { return a.cut.Compare(b.cut) })

	var out Set
	for k := Empty; k <= Text; k <<= 1 {
		count := 0
		for _, s := range sets {
			count += choose(s.Base&k != 0, 1, 0)
		}
		if count >= need {
			out.Base |= k
		}
		for len(steps) > 0 && steps[0].cut.Kind == k {
			cut, below, at := *steps[0].cut, count >= need, count
			for ; len(steps) > 0 && steps[0].cut.Compare(&cut) == 0; steps = steps[1:] {
				at, count = at+int(steps[0].at), count+int(steps[0].above)
			}
			cut.At, cut.Above = at >= need, count >= need
			if cut.At != below || cut.Above != below {
				out.Cuts = append(out.Cuts, cut)
			}
		}
	}
	if len(out.Cuts) < cap(out.Cuts) {
		out.Cuts = slices.Clone(out.Cuts)
	}
	return out
}

// CountCuts adds up the sizes of the sets.
func CountCuts(sets []Set) int {
	n := 0
	for _, s := range sets {
		n += len(s.Cuts)
	}
	return n
}
