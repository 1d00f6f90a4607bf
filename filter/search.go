package filter

import "slices"

// A search decides whether conjunctions cover a box, by splitting the box until
// each part lies within one of them or outside all. It says no when its work runs out.
type search struct{ work budget }

func (s *search) covers(b box, cover form) bool { return s.descend(b, cover, nil) }

// descend is told which attribute was just split, or nil at the start.
func (s *search) descend(b box, cover form, changed *attribute) bool {
	start := changed == nil
	for narrowed := true; narrowed; changed = nil {
		var done bool
		if cover, done = s.simplify(b, cover, changed); done || len(cover) == 0 {
			return done
		}
		if b, narrowed, done = s.subtractLone(b, cover); done {
			return true
		}
	}
	if start {
		cover = s.prune(b, cover)
	}
	if len(cover) == 0 {
		return false
	}
	t := pivot(cover)
	for _, part := range s.split(b.extent(t.dim, &s.work), t.set()) {
		if part.isEmpty() {
			continue
		}
		if sub, some := s.confine(b, t.dim, part); some && !s.descend(sub, cover, new(t.dim.Value().attribute)) {
			return false
		}
	}
	return true
}

func (s *search) confine(b box, dim dimension, to set) (box, bool) {
	s.work.spend(16 + len(b))
	return newBox(conjunction(b.with(dim, to)), &s.work)
}

// simplify drops the conjunctions that miss b and the terms that hold throughout
// it. It reports whether one conjunction covers b. Out of work, it returns nothing.
func (s *search) simplify(b box, cover form, changed *attribute) (rest form, covered bool) {
	var dim dimension
	var extent set
	var open conjunction
next:
	for _, c := range cover {
		open = open[:0]
		for _, t := range c {
			if !s.work.spend(1) {
				return nil, false
			}
			if changed == nil || t.dim.Value().attribute == *changed {
				if t.dim != dim {
					dim, extent = t.dim, b.extent(t.dim, &s.work)
				}
				if s.work.spend(1 + min(len(extent.cuts), len(t.cuts))); extent.within(t.set()) {
					continue
				}
				if !extent.meets(t.set()) {
					continue next
				}
			}
			open = append(open, t)
		}
		if len(open) == 0 {
			return nil, true
		}
		if len(open) < len(c) {
			c = slices.Clone(open)
		}
		rest = append(rest, c)
	}
	return rest, false
}

// subtractLone takes from b what conjunctions of one term cover, all at once,
// and reports whether there were any and whether that was the whole of b.
func (s *search) subtractLone(b box, cover form) (rest box, narrowed, covered bool) {
	var lone []term
	for _, c := range cover {
		if len(c) == 1 {
			lone = append(lone, c[0])
		}
	}
	for dim, sets := range byDimension(lone) {
		gap, ok := s.gap(b.extent(dim, &s.work), sets)
		if !ok {
			break
		}
		if gap.isEmpty() {
			return nil, true, true
		}
		b = b.with(dim, gap)
		s.work.spend(len(b) / 4)
		narrowed = true
	}
	if !narrowed {
		return b, false, false
	}
	b, some := newBox(conjunction(b), &s.work)
	return b, true, !some
}

// gap returns the part of extent that is in none of the sets, if work allows.
func (s *search) gap(extent set, sets []set) (set, bool) {
	if !s.work.spend(8 + len(sets) + sortCost*(len(extent.cuts)+countCuts(sets))) {
		return set{}, false
	}
	return intersect(extent, unite(sets...).not()), true
}

// sortCost is the work of sorting a cut among many.
const sortCost = 4

// fills reports whether the sets together hold all of extent.
func (s *search) fills(extent set, sets []set) bool {
	// Most that do not fail to reach one of its ends, which takes no sorting to see.
	bottom, top := extent.base, extent.top()
	for _, t := range sets {
		if !s.work.spend(1 + len(t.cuts)/8) {
			return false
		}
		bottom, top = bottom&^t.base, top&^t.top()
	}
	if bottom|top != 0 {
		return false
	}
	gap, ok := s.gap(extent, sets)
	return ok && gap.isEmpty()
}

// prune drops conjunctions that cannot help. If some point of a dimension is in
// no term's set, the conjunctions that ignore the dimension must cover the box
// there, and so they cover it everywhere.
func (s *search) prune(b box, cover form) form {
	for {
		uses := s.survey(cover)
		for _, u := range uses.all {
			u.useless = !s.fills(b.extent(u.dim, &s.work), u.sets)
		}
		rest := uses.without(cover)
		if len(rest) == len(cover) || len(rest) == 0 {
			return rest
		}
		cover = rest
	}
}

// A survey lists the sets that some conjunctions have in each dimension.
type survey struct {
	all   []*usage // in order of appearance, so that searches are repeatable
	byDim map[dimension]*usage
}

type usage struct {
	dim     dimension
	sets    []set
	useless bool
}

// survey leaves out the conjunctions for which there is no work left.
func (s *search) survey(cover form) survey {
	uses := survey{byDim: map[dimension]*usage{}}
	for _, c := range cover {
		if !s.work.spend(2 * len(c)) {
			break
		}
		for _, t := range c {
			u := uses.byDim[t.dim]
			if u == nil {
				u = &usage{dim: t.dim}
				uses.all, uses.byDim[t.dim] = append(uses.all, u), u
				s.work.spend(8)
			}
			u.sets = append(u.sets, t.set())
		}
	}
	return uses
}

// without returns the conjunctions that have no term in a useless dimension.
func (uses survey) without(cover form) form {
	var rest form
	for _, c := range cover {
		if !slices.ContainsFunc(c, func(t term) bool { u := uses.byDim[t.dim]; return u == nil || u.useless }) {
			rest = append(rest, c)
		}
	}
	return rest
}

// pivot picks the term to split by, from the conjunctions that look widest. Taking
// the middle one tends to halve the rest, whether they are sorted or shuffled.
func pivot(cover form) term {
	var widest []int
	best := 0
	for i, c := range cover {
		narrowness := 0
		for _, t := range c {
			if narrowness++; t.base == 0 && len(t.cuts) > 0 && !t.cuts[0].above {
				narrowness += 2
			}
		}
		if i == 0 || narrowness < best {
			best, widest = narrowness, widest[:0]
		}
		if narrowness == best {
			widest = append(widest, i)
		}
	}
	return cover[widest[len(widest)/2]][0]
}

// split parts extent into what lies outside by, below and above its first cut,
// and what lies inside. A gap is likelier outside, so that comes first.
func (s *search) split(extent, by set) []set {
	s.work.spend(16 + sortCost*(len(extent.cuts)+len(by.cuts)))
	inside, outside := intersect(extent, by), intersect(extent, by.not())
	if len(by.cuts) == 0 {
		return []set{outside, inside}
	}
	below := compared(less|equal, by.cuts[0])
	return []set{intersect(outside, below), intersect(outside, below.not()), inside}
}
