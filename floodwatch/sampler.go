package floodwatch

import (
	"math/rand/v2"
	"time"
)

const (
	// A publisher's events are all scored up to this rate and burst.
	scoredRate  = 200
	scoredBurst = 1024
	// Beyond that, runs of them are, with gaps of a random length between.
	runLength      = 5
	minGap, maxGap = 32, 192
	// Past stretchAbove events a second, the gaps grow with the rate, up to maxStretch times.
	stretchAbove = 25_000
	maxStretch   = 8
)

// A sampler chooses which events to score, so that nobody can tell which.
type sampler struct {
	chance    rand.PCG
	latest    time.Time
	allowance float64
	rate      float64 // events in about the last second
	run, gap  int     // events left in each
}

func (s *sampler) arrive(now time.Time, events int) {
	if passed := now.Sub(s.latest).Seconds(); passed > 0 {
		s.latest, s.allowance, s.rate = now, min(scoredBurst, s.allowance+passed*scoredRate), s.rate*max(0, 1-passed)
	}
	s.rate += float64(events)
}

// next returns how many of the coming n events to pass over, and whether the one after
// them is within the allowance.
func (s *sampler) next(n int) (skip int, allowed bool) {
	// Spending it on the start of each batch would learn only what publishers put first.
	if s.allowance >= float64(n) {
		s.allowance--
		return 0, true
	}
	if s.run == 0 {
		gap := float64(minGap + s.chance.Uint64()%(maxGap-minGap))
		s.run, s.gap = runLength, int(gap*max(1, min(s.rate/stretchAbove, maxStretch)))
	}
	skip = min(s.gap, n)
	s.gap -= skip
	if skip < n {
		s.run--
		if s.allowance >= 1 {
			s.allowance--
			return skip, true
		}
	}
	return skip, false
}

// startRun starts a run at once.
func (s *sampler) startRun() { s.run, s.gap = runLength, 0 }
