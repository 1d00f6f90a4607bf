package filter

import "github.com/weir-relay/weir/filter/region"

// A Demand is the kinds of point that a condition can be true of.
type Demand struct {
	region.Dimension
	Kinds region.Kinds
}

// Demands returns those of each of f's alternatives.
//
// It is part of weir's implementation, and may change in any release.
func (f *Filter) Demands() [][]Demand {
	alternatives := make([][]Demand, len(f.conjunctions()))
	for i, c := range f.conjunctions() {
		for _, t := range c {
			alternatives[i] = append(alternatives[i], Demand{t.dim, t.set().Kinds()})
		}
	}
	return alternatives
}
