package region

import (
	"slices"

	"github.com/cespare/xxhash/v2"
)

// An Index finds boxes by how they lie to another. It is a tree in which each
// node parts its boxes into those below a cut, across it and above it. The zero
// Index is empty.
type Index[T any] struct{ root node[T] }

// An Item is a value that is in at most one Index.
type Item[T any] struct {
	Value T
	box   Box
	axes  uint64
	place int // in its leaf
}

// NewItem returns an item that lies in b.
func NewItem[T any](value T, b Box) Item[T] { return Item[T]{Value: value, box: b, axes: b.axes()} }

// axes returns a bit for each attribute of b. Some attributes share one.
func (b Box) axes() (bits uint64) {
	for _, s := range b {
		bits |= 1 << (xxhash.Sum64String(s.Dim.Value().Name) % 64)
	}
	return bits
}

// Box returns where the item lies.
func (it *Item[T]) Box() Box { return it.box }

type node[T any] struct {
	items []*Item[T] // of a leaf
	split *split[T]
	axes  uint64 // of all that were added below
	size  int
	wait  int // additions until its balance is next checked
}

type split[T any] struct {
	axis    Dimension
	cut     Bound
	parts   [3]node[T]
	balance float64 // the share outside the largest part when it was made
}

const (
	below = iota
	across
	above

	leafSize = 12
	// minBalance is the least share that a split must set apart, which bounds the depth.
	minBalance = 1.0 / 32
)

func (f *split[T]) side(s *Span) int {
	switch {
	case s.Hi.Compare(f.cut) <= 0:
		return below
	case s.Lo.Compare(f.cut) >= 0:
		return above
	default:
		return across
	}
}

func (f *split[T]) part(it *Item[T]) *node[T] { return &f.parts[f.side(it.box.Along(f.axis))] }

// currentBalance returns the share of the items outside the largest part.
func (f *split[T]) currentBalance() float64 {
	a, b, c := f.parts[below].size, f.parts[across].size, f.parts[above].size
	return 1 - float64(max(a, b, c))/float64(a+b+c)
}

// Len returns the number of items.
func (x *Index[T]) Len() int { return x.root.size }

// Add puts in an item that is in no Index.
func (x *Index[T]) Add(it *Item[T]) {
	for n := &x.root; ; n = n.split.part(it) {
		n.wait--
		if n.wait < 0 && n.size >= leafSize {
			n.wait = n.size
			if n.split == nil || n.split.currentBalance() < n.split.balance/2 {
				n.build(n.collect(make([]*Item[T], 0, n.size)))
			}
		}
		n.size++
		n.axes |= it.axes
		if n.split == nil {
			it.place, n.items = len(n.items), append(n.items, it)
			return
		}
	}
}

// Remove takes out an item that is in x.
func (x *Index[T]) Remove(it *Item[T]) {
	n := &x.root
	for ; n.split != nil && n.size > 1; n = n.split.part(it) {
		n.size--
	}
	n.size--
	if n.size == 0 {
		*n = node[T]{}
		return
	}
	last := n.items[n.size]
	last.place, n.items[it.place] = it.place, last
	n.items = slices.Delete(n.items, n.size, n.size+1)
}

// Clear empties x, and returns what it held.
func (x *Index[T]) Clear() []*Item[T] {
	all := x.root.collect(nil)
	x.root = node[T]{}
	return all
}

func (n *node[T]) collect(dst []*Item[T]) []*Item[T] {
	for i := 0; n.split != nil && i < len(n.split.parts); i++ {
		dst = n.split.parts[i].collect(dst)
	}
	return append(dst, n.items...)
}

func (n *node[T]) build(items []*Item[T]) {
	*n = node[T]{size: len(items), wait: len(items)}
	for _, it := range items {
		n.axes |= it.axes
	}
	if len(items) >= leafSize {
		f := bestSplit(items)
		for _, it := range items {
			p := f.part(it)
			p.items, p.size = append(p.items, it), p.size+1
		}
		f.balance = f.currentBalance()
		if f.balance >= minBalance {
			for i := range f.parts {
				f.parts[i].build(f.parts[i].items)
			}
			n.split = f
			return
		}
	}
	n.items = items
	for i, it := range items {
		it.place = i
	}
}

// bestSplit tries the middle ends of a sample, along the sample's first few axes.
func bestSplit[T any](items []*Item[T]) *split[T] {
	const samples = 24
	boxes, axes := make([]Box, 0, samples), make([]Dimension, 0, MaxSides)
	for i := 0; i < len(items); i += len(items)/samples + 1 {
		boxes = append(boxes, items[i].box)
		for _, s := range items[i].box {
			if len(axes) < MaxSides && !slices.Contains(axes, s.Dim) {
				axes = append(axes, s.Dim)
			}
		}
	}
	best, least := new(split[T]), 4*samples
	for _, a := range axes {
		los, his := make([]*Bound, 0, samples), make([]*Bound, 0, samples)
		for _, b := range boxes {
			if s := b.Along(a); s != &WholeAxis {
				los, his = append(los, &s.Lo), append(his, &s.Hi)
			}
		}
		for _, ends := range [...][]*Bound{los, his} {
			slices.SortFunc(ends, func(c, d *Bound) int { return c.Compare(*d) })
			f := split[T]{axis: a, cut: *ends[len(ends)/2]}
			var sizes [3]int
			for _, b := range boxes {
				sizes[f.side(b.Along(a))]++
			}
			// Most searches visit the part across the cut as well as one other.
			if cost := 3*slices.Max(sizes[:]) + sizes[across]; cost < least {
				*best, least = f, cost
			}
		}
	}
	return best
}
