package region

import (
	"maps"
	"slices"

	"github.com/weir-relay/weir/internal/bounded"
)

// Union returns boxes that hold exactly the events of the given ones, cut up in
// a way that follows from the region and not from how the boxes overlap. It
// gives up if that takes over most boxes or the given work.
//
// Boxes with the same axes are merged together, less what boxes with only some
// of those axes hold already.
func Union(boxes []Box, most, work int) ([]Box, bool) {
	u := union{most: most, work: bounded.Work(work)}
	for {
		var ok, again bool
		if boxes, ok = u.merge(boxes); !ok {
			return nil, false
		}
		// A side that grew to the whole line goes, and its box has a new shape.
		for i, b := range boxes {
			boxes[i], _ = b.Normalize()
			again = again || len(boxes[i]) < len(b)
		}
		if !again {
			return boxes, true
		}
	}
}

// A union holds the most boxes to return, and the work that is left.
type union struct {
	most int
	work bounded.Work
}

// A Shape is the axes of a box.
type Shape struct {
	axes [MaxSides]Dimension
	size int
}

// Shape returns b's axes.
func (b Box) Shape() Shape { return b.pick(-1) }

// pick returns the shape of the sides whose bits are set.
func (b Box) pick(sides int) (s Shape) {
	for i := range b {
		if sides>>i&1 != 0 {
			s.axes[s.size] = b[i].Dim
			s.size++
		}
	}
	return s
}

func (u *union) merge(boxes []Box) (out []Box, ok bool) {
	groups := map[Shape][]Box{}
	for _, b := range boxes {
		if len(b) == 0 {
			return []Box{nil}, true
		}
		s := b.Shape()
		groups[s] = append(groups[s], b)
	}
	for _, s := range slices.SortedFunc(maps.Keys(groups), func(a, b Shape) int { return a.size - b.size }) {
		var holes []Box
		for sides := 1; sides < 1<<s.size-1; sides++ {
			holes = append(holes, groups[groups[s][0].pick(sides)]...)
		}
		if !u.work.Spend(2<<s.size + len(holes)*s.size) {
			return nil, false
		}
		if groups[s], ok = u.subtract(s.axes[:s.size], groups[s], holes); !ok {
			return nil, false
		}
		out = append(out, groups[s]...)
		if len(out) > u.most {
			return nil, false
		}
	}
	return out, true
}

// subtract returns the region of solids, which have the given axes, less holes.
func (u *union) subtract(axes []Dimension, solids, holes []Box) ([]Box, bool) {
	all := slices.Concat(solids, holes)
	store, tiles := make([]tile, len(all)), make([]*tile, len(all))
	for i := range store {
		store[i].hole, tiles[i] = i >= len(solids), &store[i]
	}
	order, cuts := sweepOrder(solids), make([][]Bound, len(axes))
	for d, side := range order {
		cuts[d] = rank(all, axes[side], store, d)
	}
	merged, ok := u.sweep(tiles, 0, len(axes)-1)
	out := make([]Box, len(merged))
	for i, t := range merged {
		out[i] = make(Box, len(axes))
		for d, side := range order {
			out[i][side] = Side{axes[side], Span{cuts[d][t.at[d].lo], cuts[d][t.at[d].hi]}}
		}
	}
	return out, ok
}

// sweepOrder puts ranges of numbers last, since values and buckets part boxes
// with less cutting.
func sweepOrder(boxes []Box) []int {
	var first, last []int
	for i := range boxes[0] {
		if slices.ContainsFunc(boxes, func(b Box) bool { return !b[i].Intersect(All(Number)).IsEmpty() && !b[i].IsPoint() }) {
			last = append(last, i)
		} else {
			first = append(first, i)
		}
	}
	return append(first, last...)
}

// rank sets dimension d of each tile from its box, and returns the cuts that
// the ranks stand for.
func rank(boxes []Box, a Dimension, tiles []tile, d int) []Bound {
	var cuts []Bound
	seen := map[Bound]int32{}
	number := func(c Bound) int32 {
		n, ok := seen[c]
		if !ok {
			n = int32(len(cuts))
			seen[c], cuts = n, append(cuts, c)
		}
		return n
	}
	for i, b := range boxes {
		s := b.Along(a)
		tiles[i].at[d] = ranks{number(s.Lo), number(s.Hi)}
	}
	slices.SortFunc(cuts, Bound.Compare)
	ranked := make([]int32, len(cuts))
	for i, c := range cuts {
		ranked[seen[c]] = int32(i)
	}
	for i := range tiles {
		at := &tiles[i].at[d]
		*at = ranks{ranked[at.lo], ranked[at.hi]}
	}
	return cuts
}
