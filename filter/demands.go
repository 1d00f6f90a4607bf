package filter

import (
	"iter"

	"github.com/weir-relay/weir/filter/region"
)

// A Demand is the kinds of point that a condition can be true of.
type Demand struct {
	region.Dimension
	Kinds region.Kinds
}

// Demands yields that of each of f's conditions, with the number of its alternative.
//
// It is part of weir's implementation, and may change in any release.
func (f *Filter) Demands() iter.Seq2[int, Demand] {
	return func(yield func(int, Demand) bool) {
		for i, c := range f.conjunctions() {
			for _, t := range c {
				if !yield(i, Demand{t.dim, t.set().Kinds()}) {
					return
				}
			}
		}
	}
}
