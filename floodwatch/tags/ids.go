package tags

import (
	"math"
	"slices"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
)

const (
	// leastIDs numbers must lie next to another before it says anything that none repeats.
	leastIDs = 16
	// Most series show as such in their first numbers.
	firstNumbers = 256
)

// areIDs tells a set from a series of readings. Readings follow a curve, go below 0, or repeat about
// as often as they fall next to one another. Ids do none of that.
func areIDs(f event.Field) bool {
	first := wholeNumbers(f, firstNumbers)
	if len(first) < leastIDs || isCurve(first) {
		return false
	}
	if _, same := gaps(first); 32*same > len(first) || first[len(first)/10] < 0 {
		return false
	}
	all := wholeNumbers(f, math.MaxInt)
	near, same := gaps(all)
	// A reading that keeps rising has fewer short steps than a set that is spread as widely.
	n, span := float64(len(all)), all[len(all)-1]-all[0]
	return near >= leastIDs*(1+2*same) && float64(near)*span >= 0.9*n*n
}

// wholeNumbers reads at most so many elements.
func wholeNumbers(f event.Field, most int) (numbers []float64) {
	for element := range f.Elements() {
		most--
		if most < 0 {
			break
		}
		if x := element.Value().Float(); element.Form() == layout.Number && x == math.Trunc(x) {
			numbers = append(numbers, x)
		}
	}
	return numbers
}

// isCurve holds for numbers that go both up and down but seldom turn, and for those that keep
// to a line, but for rounding or noise. The steps of a sorted set are all alike, or add up to stray from any line.
func isCurve(x []float64) bool {
	var falls, turns, bends, jumps int
	var short, long float64
	for i := 8; i < len(x); i++ {
		step, last := x[i]-x[i-1], x[i-1]-x[i-2]
		falls, turns = falls+bit(step < 0), turns+bit(step*last < 0)
		bends, jumps = bends+bit(math.Abs(step-last) == 1), jumps+bit(math.Abs(step-last) > 1)
		short, long = short+math.Abs(step-last), long+math.Abs(x[i]-2*x[i-4]+x[i-8])
	}
	if n := len(x) - 8; 10*min(falls, n-falls) > n {
		return 3*turns < n
	}
	return 50*jumps < bends || long < 1.5*short
}

// gaps sorts some numbers, and counts those that are 1 or 2 above the one before, and those that equal it.
func gaps(numbers []float64) (near, same int) {
	slices.Sort(numbers)
	for i := 1; i < len(numbers); i++ {
		gap := numbers[i] - numbers[i-1]
		near, same = near+bit(gap == 1 || gap == 2), same+bit(gap == 0)
	}
	return near, same
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}
