package filter

import (
	"slices"

	"github.com/weir-relay/weir/filter/region"
)

// A search decides whether conjunctions cover a box, by splitting the box until
// each part lies within one of them or outside all. It says no when its work runs out.
type search struct{ work budget }

func (s *search) covers(b conjunction, cover form) bool { return s.descend(b, cover, nil) }

// descend is told which attribute was just split, or nil at the start.
func (s *search) descend(b conjunction, cover form, changed *region.Attribute) bool {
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
		if part.IsEmpty() {
			continue
		}
		if sub, some := s.confine(b, t.dim, part); some && !s.descend(sub, cover, new(t.dim.Value().Attribute)) {
			return false
		}
	}
	return true
}

func (s *search) confine(b conjunction, dim region.Dimension, to region.Set) (conjunction, bool) {
	s.work.spend(16 + len(b))
	return b.with(dim, to).tighten(&s.work)
}

// simplify drops the conjunctions that miss b and the terms that hold throughout
// it. It reports whether one conjunction covers b. Out of work, it returns nothing.
func (s *search) simplify(b conjunction, cover form, changed *region.Attribute) (rest form, covered bool) {
	var dim region.Dimension
	var extent region.Set
	var open conjunction
next:
	for _, c := range cover {
		open = open[:0]
		for _, t := range c {
			if !s.work.spend(1) {
				return nil, false
			}
			if changed == nil || t.dim.Value().Attribute == *changed {
				if t.dim != dim {
					dim, extent = t.dim, b.extent(t.dim, &s.work)
				}
				if s.work.spend(1 + min(len(extent.Cuts), len(t.cuts))); extent.Within(t.set()) {
					continue
				}
				if !extent.Meets(t.set()) {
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
func (s *search) subtractLone(b conjunction, cover form) (rest conjunction, narrowed, covered bool) {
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
		if gap.IsEmpty() {
			return nil, true, true
		}
		b = b.with(dim, gap)
		s.work.spend(len(b) / 4)
		narrowed = true
	}
	if !narrowed {
		return b, false, false
	}
	b, some := b.tighten(&s.work)
	return b, true, !some
}

// gap returns the part of extent that is in none of the sets, if work allows.
func (s *search) gap(extent region.Set, sets []region.Set) (region.Set, bool) {
	if !s.work.spend(8 + len(sets) + sortCost*(len(extent.Cuts)+region.CountCuts(sets))) {
		return region.Set{}, false
	}
	return region.Intersect(extent, region.Unite(sets...).Not()), true
}

// sortCost is the work of sorting a cut among many.
const sortCost = 4

// fills reports whether the sets together hold all of extent.
func (s *search) fills(extent region.Set, sets []region.Set) bool {
	// Most that do not fail to reach one of its ends, which takes no sorting to see.
	bottom, top := extent.Base, extent.Top()
	for _, t := range sets {
		if !s.work.spend(1 + len(t.Cuts)/8) {
			return false
		}
		bottom, top = bottom&^t.Base, top&^t.Top()
	}
	if bottom|top != 0 {
		return false
	}
	gap, ok := s.gap(extent, sets)
	return ok && gap.IsEmpty()
}

// prune drops conjunctions that cannot help. If some point of a dimension is in
// no term's set, the conjunctions that ignore the dimension must cover the box
// there, and so they cover it everywhere.
func (s *search) prune(b conjunction, cover form) form {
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
	byDim map[region.Dimension]*usage
}

type usage struct {
	dim     region.Dimension
	sets    []region.Set
	useless bool
}

// survey leaves out the conjunctions for which there is no work left.
func (s *search) survey(cover form) survey {
	uses := survey{byDim: map[region.Dimension]*usage{}}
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
			if narrowness++; t.base == 0 && len(t.cuts) > 0 && !t.cuts[0].Above {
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
func (s *search) split(extent, by region.Set) []region.Set {
	s.work.spend(16 + sortCost*(len(extent.Cuts)+len(by.Cuts)))
	inside, outside := region.Intersect(extent, by), region.Intersect(extent, by.Not())
	if len(by.Cuts) == 0 {
		return []region.Set{outside, inside}
	}
	below := region.Compared(region.Less|region.Equal, by.Cuts[0])
	return []region.Set{region.Intersect(outside, below), region.Intersect(outside, below.Not()), inside}
}
