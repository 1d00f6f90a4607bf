package filter

import (
	"slices"

	"github.com/weir-relay/weir/filter/region"
	"github.com/weir-relay/weir/internal/bounded"
)

// covers decides whether conjunctions cover the box b, by splitting b until each part
// lies within one of them or outside all. It says no when work runs out. changed is the
// attribute that was just split, or nil at the start.
func covers(work *bounded.Work, b conjunction, cover form, changed *region.Attribute) bool {
	start := changed == nil
	for narrowed := true; narrowed; changed = nil {
		var done bool
		if cover, done = simplify(work, b, cover, changed); done || len(cover) == 0 {
			return done
		}
		if b, narrowed, done = subtractSingleTerms(work, b, cover); done {
			return true
		}
	}
	if start {
		cover = prune(work, b, cover)
	}
	if len(cover) == 0 {
		return false
	}
	t := pivot(cover)
	for _, part := range split(work, b.extent(t.dim, work), t.set()) {
		if part.IsEmpty() {
			continue
		}
		work.Spend(16 + len(b))
		sub, some := b.with(t.dim, part).tighten(work)
		if some && !covers(work, sub, cover, new(t.dim.Value().Attribute)) {
			return false
		}
	}
	return true
}

// simplify drops the conjunctions that miss b and the terms that hold throughout
// it. It reports whether one conjunction covers b. Out of work, it returns nothing.
func simplify(work *bounded.Work, b conjunction, cover form, changed *region.Attribute) (rest form, covered bool) {
	var dim region.Dimension
	var extent region.Set
	var open conjunction
next:
	for _, c := range cover {
		open = open[:0]
		for _, t := range c {
			if !work.Spend(1) {
				return nil, false
			}
			if changed == nil || t.dim.Value().Attribute == *changed {
				if t.dim != dim {
					dim, extent = t.dim, b.extent(t.dim, work)
				}
				work.Spend(1 + min(len(extent.Cuts), len(t.cuts)))
				if extent.Within(t.set()) {
					continue
				}
				if !extent.Overlaps(t.set()) {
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

// subtractSingleTerms takes from b what conjunctions of one term cover, all at once,
// and reports whether there were any and whether that was the whole of b.
func subtractSingleTerms(work *bounded.Work, b conjunction, cover form) (rest conjunction, narrowed, covered bool) {
	var lone []term
	for _, c := range cover {
		if len(c) == 1 {
			lone = append(lone, c[0])
		}
	}
	for dim, sets := range byDimension(lone) {
		gap, ok := uncovered(work, b.extent(dim, work), sets)
		if !ok {
			break
		}
		if gap.IsEmpty() {
			return nil, true, true
		}
		b = b.with(dim, gap)
		work.Spend(len(b) / 4)
		narrowed = true
	}
	if !narrowed {
		return b, false, false
	}
	b, some := b.tighten(work)
	return b, true, !some
}

// uncovered returns the part of extent that is in none of the sets, if work allows.
func uncovered(work *bounded.Work, extent region.Set, sets []region.Set) (region.Set, bool) {
	if !work.Spend(8 + len(sets) + sortCost*(len(extent.Cuts)+region.CountCuts(sets))) {
		return region.Set{}, false
	}
	return region.Intersect(extent, region.Unite(sets...).Not()), true
}

// sortCost is the work of sorting a cut among many.
const sortCost = 4

// fills reports whether the sets together hold all of extent.
func fills(work *bounded.Work, extent region.Set, sets []region.Set) bool {
	// Most that do not fail to reach one of its ends, which takes no sorting to see.
	bottom, top := extent.Base, extent.Top()
	for _, t := range sets {
		if !work.Spend(1 + len(t.Cuts)/8) {
			return false
		}
		bottom, top = bottom&^t.Base, top&^t.Top()
	}
	if bottom|top != 0 {
		return false
	}
	gap, ok := uncovered(work, extent, sets)
	return ok && gap.IsEmpty()
}

// prune drops conjunctions that cannot help. If some point of a dimension is in
// no term's set, the conjunctions that ignore the dimension must cover the box
// there, and so they cover it everywhere.
func prune(work *bounded.Work, b conjunction, cover form) form {
	for {
		uses := findUsages(work, cover)
		for _, u := range uses.all {
			u.useless = !fills(work, b.extent(u.dim, work), u.sets)
		}
		rest := dropUsing(cover, uses.isUseless)
		if len(rest) == len(cover) || len(rest) == 0 {
			return rest
		}
		cover = rest
	}
}

// usages lists the sets that some conjunctions have in each dimension.
type usages struct {
	all   []*usage // in order of appearance, so that searches are repeatable
	byDim map[region.Dimension]*usage
}

type usage struct {
	dim     region.Dimension
	sets    []region.Set
	useless bool
}

// findUsages leaves out the conjunctions for which there is no work left.
func findUsages(work *bounded.Work, cover form) usages {
	uses := usages{byDim: map[region.Dimension]*usage{}}
	for _, c := range cover {
		if !work.Spend(2 * len(c)) {
			break
		}
		for _, t := range c {
			u := uses.byDim[t.dim]
			if u == nil {
				u = &usage{dim: t.dim}
				uses.all, uses.byDim[t.dim] = append(uses.all, u), u
				work.Spend(8)
			}
			u.sets = append(u.sets, t.set())
		}
	}
	return uses
}

// isUseless also holds for a term that findUsages had no work left for.
func (uses usages) isUseless(t term) bool {
	u := uses.byDim[t.dim]
	return u == nil || u.useless
}

// dropUsing returns the conjunctions that have no useless term.
func dropUsing(cover form, useless func(term) bool) (rest form) {
	for _, c := range cover {
		if !slices.ContainsFunc(c, useless) {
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
			narrowness++
			if t.base == 0 && len(t.cuts) > 0 && !t.cuts[0].Above {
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
func split(work *bounded.Work, extent, by region.Set) []region.Set {
	work.Spend(16 + sortCost*(len(extent.Cuts)+len(by.Cuts)))
	inside, outside := region.Intersect(extent, by), region.Intersect(extent, by.Not())
	if len(by.Cuts) == 0 {
		return []region.Set{outside, inside}
	}
	below := region.Compared(region.Less|region.Equal, by.Cuts[0])
	return []region.Set{region.Intersect(outside, below), region.Intersect(outside, below.Not()), inside}
}
