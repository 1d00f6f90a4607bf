package floodwatch

import (
	"math"
)

// This file says when a sample is large enough to judge by.

// CondemnEvents is the fewest events that can show filters to be a black hole.
const CondemnEvents = 100

const (
	// A sample can clear filters from clearEvents on. From matureEvents on, it clears or condemns them.
	clearEvents  = 32
	matureEvents = 1000
	// surprise is the logarithm of 10,000: the odds against a filter at its limit giving such a share.
	surprise = 9.2
)

// settles reports whether a share is far enough from its limit to be no accident of the sample.
func (s *snapshot) settles(share, limit float64) bool {
	if s.seen >= matureEvents {
		return true
	}
	return (share <= limit || s.seen >= CondemnEvents) && s.size()*divergence(share, limit) >= surprise
}

// divergence is Kullback and Leibler's, which is the exponent of Chernoff's bound.
func divergence(share, limit float64) (d float64) {
	if share > 0 {
		d += share * math.Log(share/limit)
	}
	if share < 1 {
		d += (1 - share) * math.Log((1-share)/(1-limit))
	}
	return d
}

// size returns how many events of equal weight the snapshot is worth.
func (s *snapshot) size() float64 {
	var sum, squares float64
	for _, p := range s.points {
		sum, squares = sum+p.weight, squares+p.weight*p.weight
	}
	return sum * sum / squares
}
