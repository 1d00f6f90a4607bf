package filter

import "slices"

// A set is a set of values. Sets are immutable and may share their cuts.
type set struct {
	// cuts are the numbers and strings at which membership changes, in order.
	cuts []point
	// base has the kinds that are in the set below their first cut, if any.
	base kinds
}

// An ordering is a set of outcomes of a comparison; each operator is one.
type ordering uint8

const (
	less ordering = 1 << iota
	equal
	greater
)

// mirrored returns the operator that says the same with its sides swapped.
func (op ordering) mirrored() ordering { return op&equal | op&less<<2 | op&greater>>2 }

// compared returns the values of p's type whose order against p is in op.
func compared(op ordering, p point) set {
	var s set
	include := func(when ordering, k kinds) {
		if op&when != 0 {
			s.base |= k
		}
	}
	include(equal, p.kind&^anyOrdered)
	switch p.kind {
	case kindFalse:
		include(greater, kindTrue)
	case kindTrue:
		include(less, kindFalse)
	case kindEmpty:
		include(greater, kindText)
	case kindText:
		include(less, anyString)
	default:
		include(less, kindNumber)
	}
	if p.kind&anyOrdered != 0 && op != 0 && op != less|equal|greater {
		p.at, p.above = op&equal != 0, op&greater != 0
		s.cuts = []point{p}
	}
	return s
}

func (s set) isEmpty() bool { return s.base == 0 && len(s.cuts) == 0 }

// isFinite reports whether s is a list of values, with no range among them.
func (s set) isFinite() bool {
	for i := range s.cuts {
		if s.cuts[i].above {
			return false
		}
	}
	return s.base&anyOrdered == 0
}

// members lists a finite set.
func (s set) members(yield func(point) bool) {
	for k := kindMissing; k < kindNumber; k <<= 1 {
		if s.base&k != 0 && !yield(point{kind: k}) {
			return
		}
	}
	for _, p := range s.cuts {
		if !yield(p) {
			return
		}
	}
}

// top returns the kinds that are in s above their last cut.
func (s set) top() kinds {
	top := s.base
	for i := range s.cuts {
		if top &^= s.cuts[i].kind; s.cuts[i].above {
			top |= s.cuts[i].kind
		}
	}
	return top
}

// search returns the place of p among the cuts, and whether it is one.
func (s set) search(p *point) (int, bool) {
	lo, hi := 0, len(s.cuts)
	for lo < hi {
		mid := int(uint(lo+hi) / 2)
		switch order := s.cuts[mid].compare(p); {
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

func (s set) has(p *point) bool {
	i, found := s.search(p)
	if found {
		return s.cuts[i].at
	}
	return s.before(i, p.kind)
}

// before reports whether s holds the values of kind k that lie just below cut i.
func (s set) before(i int, k kinds) bool {
	if i > 0 && s.cuts[i-1].kind == k {
		return s.cuts[i-1].above
	}
	return s.base&k != 0
}

// not returns the values that are not in s.
func (s set) not() set {
	cuts := slices.Clone(s.cuts)
	for i := range cuts {
		cuts[i].at, cuts[i].above = !cuts[i].at, !cuts[i].above
	}
	return set{cuts, anyKind &^ s.base}
}

func (s set) meets(t set) bool  { return someValue(s, true, t, true) }
func (s set) within(t set) bool { return !someValue(s, true, t, false) }

// someValue reports whether there is a value whose membership of s is inS and
// of t is inT. It walks the shorter set and searches the longer.
func someValue(s set, inS bool, t set, inT bool) bool {
	if len(s.cuts) > len(t.cuts) {
		s, inS, t, inT = t, inT, s, inS
	}
	if s.baseWhere(inS)&t.baseWhere(inT) != 0 {
		return true
	}
	// Every cut has members and others beside it, so a cut of t strictly inside
	// a wanted stretch of s settles the matter.
	next := 0 // the first cut of t not yet passed
	for _, k := range [...]kinds{kindNumber, kindText} {
		wanted := s.baseWhere(inS)&k != 0
		for ; len(s.cuts) > 0 && s.cuts[0].kind == k; s.cuts = s.cuts[1:] {
			cut := &s.cuts[0]
			i, found := t.search(cut)
			if wanted && i > next {
				return true
			}
			at := t.before(i, k)
			above := at
			if next = i; found {
				at, above, next = t.cuts[i].at, t.cuts[i].above, i+1
			}
			if wanted = cut.above == inS; cut.at == inS && at == inT || wanted && above == inT {
				return true
			}
		}
		end, _ := t.search(&point{kind: k << 1})
		if wanted && end > next {
			return true
		}
		next = end
	}
	return false
}

func (s set) baseWhere(in bool) kinds {
	if in {
		return s.base
	}
	return anyKind &^ s.base
}

func unite(sets ...set) set { return inAtLeast(1, sets) }

func intersect(sets ...set) set {
	if s, ok := intersectCheaply(sets); ok {
		return s
	}
	return inAtLeast(len(sets), sets)
}

// intersectCheaply handles the cases that need no new cuts, which also lets
// conjunctions share a long list.
func intersectCheaply(sets []set) (set, bool) {
	switch {
	case len(sets) > 2:
		return set{}, false
	case len(sets) == 1 || sets[0].within(sets[1]):
		return sets[0], true
	case sets[1].within(sets[0]):
		return sets[1], true
	default:
		return set{}, !sets[0].meets(sets[1])
	}
}

// inAtLeast returns the values that are in need or more of the sets, by one
// sweep over all their cuts.
func inAtLeast(need int, sets []set) set {
	if len(sets) == 1 {
		return sets[0]
	}
	type step struct {
		cut       *point
		at, above int32 // changes to the count just below the cut
	}
	steps := make([]step, 0, countCuts(sets))
	for _, s := range sets {
		for i := range s.cuts {
			cut := &s.cuts[i]
			below := oneIf(s.before(i, cut.kind))
			steps = append(steps, step{cut, oneIf(cut.at) - below, oneIf(cut.above) - below})
		}
	}
	slices.SortFunc(steps, func(a, b step) int { return a.cut.compare(b.cut) })

	var out set
	for k := kindMissing; k <= kindText; k <<= 1 {
		count := 0
		for _, s := range sets {
			count += int(oneIf(s.base&k != 0))
		}
		if count >= need {
			out.base |= k
		}
		for len(steps) > 0 && steps[0].cut.kind == k {
			cut, below, at := *steps[0].cut, count >= need, count
			for ; len(steps) > 0 && steps[0].cut.compare(&cut) == 0; steps = steps[1:] {
				at, count = at+int(steps[0].at), count+int(steps[0].above)
			}
			if cut.at, cut.above = at >= need, count >= need; cut.at != below || cut.above != below {
				out.cuts = append(out.cuts, cut)
			}
		}
	}
	if len(out.cuts) < cap(out.cuts) {
		out.cuts = slices.Clone(out.cuts)
	}
	return out
}

func countCuts(sets []set) int {
	n := 0
	for _, s := range sets {
		n += len(s.cuts)
	}
	return n
}

func oneIf(b bool) int32 {
	if b {
		return 1
	}
	return 0
}
