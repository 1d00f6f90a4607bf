package region

import "github.com/weir-relay/weir/internal/bounded"

// A Relation is how the items that a search finds lie to a given box.
type Relation uint8

// The relations.
const (
	Overlapping Relation = iota
	Containing
	Within
)

// visits says which parts of a split a search enters, by the side of the cut
// that its own box is on.
var visits = [...][3][]int{
	Overlapping: {below: {across, below}, across: {across, below, above}, above: {across, above}},
	Containing:  {below: {across, below}, across: {across}, above: {across, above}},
	Within:      {below: {below}, across: {across, below, above}, above: {above}},
}

// Find calls yield with the value of each item in that relation to b, until
// yield returns false or work falls below zero. Each node and item that it looks
// at takes one step of work. The Index must not change meanwhile.
func (x *Index[T]) Find(r Relation, b Box, work *int, yield func(T) bool) {
	s := search[T]{relation: r, box: b, work: (*bounded.Work)(work), yield: yield}
	if r == Within {
		s.axes = b.axes()
	}
	s.visit(&x.root)
}

type search[T any] struct {
	relation Relation
	box      Box
	axes     uint64 // that an item must have
	work     *bounded.Work
	yield    func(T) bool
}

func (s *search[T]) visit(n *node[T]) bool {
	if n.size == 0 || s.axes&^n.axes != 0 {
		return true
	}
	if f := n.split; f != nil {
		if !s.work.Spend(1) {
			return false
		}
		for _, part := range visits[s.relation][f.side(s.box.Along(f.axis))] {
			if !s.visit(&f.parts[part]) {
				return false
			}
		}
	}
	for _, it := range n.items {
		if !s.work.Spend(1) || s.wants(it.box) && !s.yield(it.Value) {
			return false
		}
	}
	return true
}

func (s *search[T]) wants(b Box) bool {
	switch s.relation {
	case Containing:
		return b.Contains(s.box)
	case Within:
		return s.box.Contains(b)
	default:
		return b.Overlaps(s.box)
	}
}
