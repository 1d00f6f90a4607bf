package floodwatch

import (
	"cmp"
	"math"
	"slices"

	"github.com/weir-relay/weir/event"
)

// This file says when a sample is large enough to judge by.

const (
	// A sample can clear filters from clearEvents on, and condemn them from condemnEvents on.
	// From matureEvents on, it does one or the other.
	clearEvents   = 32
	condemnEvents = 100
	matureEvents  = 1000
	// surprise is the logarithm of 10,000: the odds against a filter at its limit giving such a share.
	surprise = 9.2
	// maxDrifting bounds the attributes that are tested for drift.
	maxDrifting = 16
)

// settles reports whether a share is far enough from its limit to be no accident of the sample.
// attributes returns those that the filters test.
func (s *snapshot) settles(share, limit float64, attributes func() []string) bool {
	switch {
	case s.seen >= matureEvents:
		return true
	case share <= limit:
		return s.size()*divergence(share, limit) >= surprise
	case s.seen < condemnEvents:
		return false
	}
	independent := 1.0
	for _, name := range attributes() {
		independent = min(independent, s.independence(name))
	}
	return s.size()*independent*divergence(share, limit) >= surprise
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

// independence returns what each event is worth as news of an attribute, from 0 to 1. A hundred
// readings of a river in one afternoon are close to being one reading.
func (s *snapshot) independence(attribute string) float64 {
	type reading struct {
		*point
		value event.Value
		rank  float64
	}
	var readings []reading
	for _, p := range s.points {
		if v := p.event.Get(attribute); v.Kind() != event.KindNone {
			readings = append(readings, reading{point: p.point, value: v})
		}
	}
	if len(readings) == 0 {
		return 1
	}
	byValue := func(a, b reading) int {
		return cmp.Or(cmp.Compare(a.value.Float(), b.value.Float()), cmp.Compare(a.value.String(), b.value.String()))
	}
	slices.SortFunc(readings, byValue)
	var mean float64
	for i := 1; i < len(readings); i++ {
		readings[i].rank = readings[i-1].rank
		if byValue(readings[i-1], readings[i]) != 0 {
			readings[i].rank = float64(i)
		}
		mean += readings[i].rank / float64(len(readings))
	}

	// Von Neumann's ratio, of the steps between a publisher's readings to their spread, is 1
	// less their autocorrelation.
	slices.SortFunc(readings, func(a, b reading) int { return cmp.Or(cmp.Compare(a.by.ID, b.by.ID), cmp.Compare(a.serial, b.serial)) })
	var spread, steps float64
	for i, r := range readings {
		spread += (r.rank - mean) * (r.rank - mean)
		if i > 0 {
			steps += (r.rank - readings[i-1].rank) * (r.rank - readings[i-1].rank)
		}
	}
	ratio := min(1, steps/(2*cmp.Or(spread, 1)))
	return ratio / (2 - ratio)
}
