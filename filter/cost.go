package filter

import "github.com/weir-relay/weir/filter/region"

const (
	// searchCost is that of searching a text for one piece of a pattern, or of hashing it.
	searchCost = 4
	// valuesPerCost is how many values of a list an index files in the time of one comparison.
	valuesPerCost = 16
)

// Cost estimates the most work that matching an event against f takes, in comparisons. Long
// lists count too: they are quick to match, but slow to put in an [Index].
func (f *Filter) Cost() int {
	form := f.conjunctions()
	cost := 1 + storedCuts(form)/valuesPerCost
	for _, c := range form {
		for _, t := range c {
			cost++
			if a := t.dim.Value(); a.View != region.Value {
				cost += searchCost * a.Pattern.Pieces()
			}
		}
	}
	return cost
}
