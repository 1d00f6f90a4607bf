package region

import (
	"cmp"
	"slices"
)

// sliceWork is the cost of a slice, where that of a tile in it is 1.
const sliceWork = 8

// A tile is a box with ranks in place of cuts.
type tile struct {
	at   [MaxSides]ranks
	hole bool
}

type ranks struct{ lo, hi int32 }

// compare orders tiles by their dimensions from d on.
func (t *tile) compare(other *tile, d int) int {
	for ; d < MaxSides; d++ {
		if a, b := t.at[d], other.at[d]; a != b {
			return cmp.Or(cmp.Compare(a.lo, b.lo), cmp.Compare(a.hi, b.hi))
		}
	}
	return 0
}

// sweep returns sorted, disjoint tiles for dimensions d to last. It slices the
// region at every edge along d, and draws out each tile of a slice for as long
// as the next slice has it too.
func (u *union) sweep(tiles []*tile, d, last int) ([]tile, bool) {
	if !slices.ContainsFunc(tiles, func(t *tile) bool { return !t.hole }) {
		return nil, true
	}
	if d == last {
		return sweepLine(tiles, d), true
	}
	edges := make([]int32, 0, 2*len(tiles))
	for _, t := range tiles {
		edges = append(edges, t.at[d].lo, t.at[d].hi)
	}
	slices.Sort(edges)
	slices.SortFunc(tiles, func(a, b *tile) int { return cmp.Compare(a.at[d].lo, b.at[d].lo) })
	var active []*tile
	var open, done []tile
	for _, edge := range slices.Compact(edges) {
		active = slices.DeleteFunc(active, func(t *tile) bool { return t.at[d].hi == edge })
		for ; len(tiles) > 0 && tiles[0].at[d].lo == edge; tiles = tiles[1:] {
			active = append(active, tiles[0])
		}
		if !u.work.Spend(sliceWork+len(active)+len(open)) || len(done) > u.most {
			return nil, false
		}
		slice, ok := u.sweep(active, d+1, last)
		if !ok {
			return nil, false
		}
		open, done = slice, advance(open, slice, done, d, edge)
	}
	slices.SortFunc(done, func(a, b tile) int { return a.compare(&b, d) })
	return done, true
}

// advance starts the tiles of slice at edge, or where they started if they are
// open, and appends to done the open ones that end there.
func advance(open, slice, done []tile, d int, edge int32) []tile {
	for i := range slice {
		slice[i].at[d].lo = edge
	}
	for _, t := range open {
		for len(slice) > 0 && slice[0].compare(&t, d+1) < 0 {
			slice = slice[1:]
		}
		if len(slice) > 0 && slice[0].compare(&t, d+1) == 0 {
			slice[0].at[d].lo = t.at[d].lo
		} else {
			t.at[d].hi = edge
			done = append(done, t)
		}
	}
	return done
}

// sweepLine is sweep for the last dimension, where counting is enough.
func sweepLine(tiles []*tile, d int) (out []tile) {
	// An edge is a rank, then a bit for a hole and a bit for an end.
	edges := make([]int32, 0, 64)
	for _, t := range tiles {
		var hole int32
		if t.hole {
			hole = 2
		}
		edges = append(edges, t.at[d].lo<<2|hole, t.at[d].hi<<2|hole|1)
	}
	slices.Sort(edges)
	var passed [4]int
	inside := false
	for i, edge := range edges {
		passed[edge&3]++
		if i+1 < len(edges) && edges[i+1]>>2 == edge>>2 {
			continue
		}
		was := inside
		inside = passed[0] > passed[1] && passed[2] == passed[3]
		if inside && !was {
			out = append(out, tile{})
			out[len(out)-1].at[d].lo = edge >> 2
		} else if was && !inside {
			out[len(out)-1].at[d].hi = edge >> 2
		}
	}
	return out
}
