package floodwatch

import (
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-relay/weir/event"
)

const (
	// fewValues is how many different numbers still count as a list, and not a range.
	fewValues = 20
	// longestWord is the longest string that is taken for an address and not for prose.
	longestWord = 64

	maxBulk = 1.25

	maxBins = 32
	noBin   = maxBins - 1 // of a missing or unknown value
)

// missing is the code of an absent value. It is finite, so that it is no distance from itself.
const missing = -1e300

// code turns a value into a number. Strings keep only their identity.
func code(v event.Value) float64 {
	switch v.Kind() {
	case event.KindInt, event.KindFloat:
		return max(missing/2, min(v.Float(), -missing/2))
	case event.KindBool:
		if v.Bool() {
			return 1
		}
		return 0
	case event.KindString:
		if len(v.Text()) <= longestWord {
			return float64(xxhash.Sum64String(v.Text()) >> 11)
		}
	}
	return missing
}

// An axis is one attribute of a model: a list of values, or a range of numbers.
type axis struct {
	name  string
	whole bool // honest events have whole numbers there

	listed map[float64]spot // nil for a range

	low, span float64
	edges     []float64 // where each of the spots after the first begins
	spots     []spot

	// chance is how often two values of an even sweep are close.
	chance float64
	// gain is the evidence that a value of an even sweep gives on average.
	gain float64
	// bulk is the most evidence in the attribute standing still. One with few values does
	// that for long in any sorted backfill.
	bulk float64
	// unit is the least step along a declared axis, if there is one.
	unit float64
}

// A spot is what a model knows of one value, or of a stretch of a range.
type spot struct {
	// odds is how much likelier an even sweep is to land here than honest traffic.
	odds float32
	// share is the part of honest traffic with this very value, if that is known.
	share float32
	place float32 // of a listed value, from 0 to 1
	bin   uint8
}

// unknown speaks neither for nor against a sweep: honest publishers bring new names too.
var unknown = spot{odds: 1, bin: noBin, place: float32(math.NaN())}

func (a *axis) find(x float64) spot {
	if x == missing {
		return unknown
	}
	if a.listed == nil {
		return a.spots[a.stretch(x)]
	}
	if s, ok := a.listed[x]; ok {
		return s
	}
	return unknown
}

// stretch counts the edges up to x. So few are quicker to count than to search.
func (a *axis) stretch(x float64) (n int) {
	for _, edge := range a.edges {
		n += bit(edge <= x)
	}
	return n
}

// bit lets a loop do without branches that cannot be predicted.
func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}

// place says how far along the axis x lies. It is NaN if that is not known.
func (a *axis) place(x float64) float64 {
	if a.listed != nil || x == missing {
		return float64(a.find(x).place)
	}
	return (x - a.low) / a.span
}

// reach is how near to x a value must be to count as close. Far out, that grows, since
// a publisher on a larger scale than the rest also varies more.
func (a *axis) reach(x float64) float64 {
	if a.listed != nil || x == missing {
		return 1 / -missing
	}
	return closeBy * (a.span + 8*max(0, a.low-x, x-a.low-a.span))
}

func fitList(name string, runs []run) axis {
	a := axis{name: name, listed: map[float64]spot{}, chance: 1 / float64(len(runs)), bulk: min(maxBulk, math.Log(float64(len(runs)))/4)}
	total, byCount := 0, make([]int, len(runs))
	for i, r := range runs {
		total, byCount[i] = total+r.count, i
	}
	slices.SortStableFunc(byCount, func(i, j int) int { return runs[j].count - runs[i].count })
	for rank, i := range byCount {
		share := float64(runs[i].count+1) / float64(total+len(runs))
		a.gain += a.chance * math.Log(float64(odds(a.chance, share)))
		a.listed[runs[i].code] = spot{
			odds: odds(a.chance, share), share: float32(share),
			place: float32(i) / float32(max(1, len(runs)-1)), bin: uint8(min(rank, noBin-1)),
		}
	}
	return a
}

// fitRange cuts a range at its eighths and at the eighths of its traffic. A value that
// holds such an eighth by itself gets a stretch of its own.
func fitRange(name string, runs []run, low, high float64) axis {
	total, grain := 0, (high-low)/1000
	for _, r := range runs {
		total += r.count
	}
	whole := !slices.ContainsFunc(runs, func(r run) bool { return r.code != math.Trunc(r.code) })
	if whole {
		grain = math.Ceil(grain)
	}
	a := axis{name: name, low: low, span: high - low, edges: []float64{low, high + grain}, chance: rangeChance, bulk: maxBulk}
	for i := 1.0; i < 8; i++ {
		edge := low + a.span*i/8
		if whole {
			edge = math.Ceil(edge)
		}
		a.edges = append(a.edges, edge)
	}
	peaks, below := map[float64]float32{}, 0
	for _, r := range runs {
		x := r.code
		if r.count > total/8 {
			peaks[x] = float32(r.count) / float32(total)
			a.edges = append(a.edges, x, x+grain)
		} else if below*8/total < (below+r.count)*8/total && x > low && x < high {
			a.edges = append(a.edges, x)
		}
		below += r.count
	}
	slices.Sort(a.edges)
	a.edges = slices.Compact(a.edges)

	counts := make([]int, len(a.edges)+1)
	for _, r := range runs {
		counts[a.stretch(r.code)] += r.count
	}
	for i, n := range counts {
		s := spot{bin: uint8(min(i, noBin-1))}
		if i == 0 || i == len(a.edges) {
			s.odds = odds(outside, max(float64(n)/float64(total), 0.01))
		} else {
			even := (1 - 2*outside) * (a.edges[i] - a.edges[i-1]) / (a.span + grain)
			s.odds, s.share = odds(even, (float64(n)+priorEvents*even)/float64(total+priorEvents)), peaks[a.edges[i-1]]
			a.gain += even * math.Log(float64(s.odds))
		}
		a.spots = append(a.spots, s)
	}
	return a
}

const (
	// outside is the part of a sweep that is expected beyond each end of the honest range.
	outside = 0.015
	// priorEvents are imagined to be spread evenly among the real ones, so that no stretch is empty.
	priorEvents = 24
)

// odds allows for a sweep that copies some honest values, so that one value cannot acquit.
func odds(even, honest float64) float32 { return float32(0.9*even/max(honest, 1e-9) + 0.1) }

func isNumber(v event.Value) bool { return v.Kind() == event.KindInt || v.Kind() == event.KindFloat }
