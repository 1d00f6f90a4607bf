package filter

import (
	"strings"

	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/filter/region"
)

// SearchLength is the length in bytes of the events that [Filter.Cost] is for.
const SearchLength = 256

const (
	// costPerSearch is that of searching a text for one piece of a pattern, or of hashing it.
	costPerSearch = 4
	// costPerElements is that of comparing each element of an array. Hashing each costs twice as much.
	costPerElements = 8
	// valuesPerCost is how many values of a list an index files in the time of one comparison.
	valuesPerCost = 16
	// sizePerPass is high because a search may hash or fold a long text, or read a long array, for each such condition.
	sizePerPass = 64
)

// Cost estimates the most work that matching an event against f takes, in comparisons. Long
// lists count too: they are quick to match, but slow to put in an [Index].
func (f *Filter) Cost() int {
	form := f.conjunctions()
	cost := 1 + storedCuts(form)/valuesPerCost + f.SearchCost()
	for _, c := range form {
		cost += len(c)
	}
	return cost
}

// SearchCost is the part of [Filter.Cost] that is due again for each further [SearchLength] of an event.
func (f *Filter) SearchCost() (cost int) {
	for _, c := range f.conjunctions() {
		for _, t := range c {
			switch a := t.dim.Value(); a.View {
			case region.Value, region.Signer:
			case region.Has:
				cost += costPerElements << oneIf(a.Element.IsBucket())
			default:
				cost += costPerSearch * a.Pattern.Pieces()
			}
			cost += costPerSearch * oneIf(strings.Contains(t.dim.Value().Name, "["))
		}
	}
	return cost
}

// Size counts f's conditions and values. The sum over some filters bounds the time that an
// [Index] takes to add them, to remove them, and to search them for one event.
func (f *Filter) Size() int {
	form := f.conjunctions()
	size := 1 + storedCuts(form)
	for _, c := range form {
		for _, t := range c {
			_, folded := t.dim.Value().Pattern.Folded()
			size += max(1, sizePerPass*oneIf(t.dim.Value().View == region.Hashed || folded || t.dim.MayReadArray() && !layout.IsTopic(t.dim.Value().Name)))
		}
	}
	return size
}
