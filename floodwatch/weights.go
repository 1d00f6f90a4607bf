package floodwatch

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// maxPublisherShare is the most that one publisher weighs in a sample. Two that
// collude then stay below the default limit on a subscription's share.
const maxPublisherShare = 0.4

// A snapshot is events that stand for a type's traffic. It never changes.
type snapshot struct {
	series uint64 // is the same for all snapshots of one sample
	seen   int64  // by the sample, until then
	points []weighedPoint
}

type weighedPoint struct {
	*point
	weight float64
}

// share returns the part of the snapshot that passes a test.
func (s *snapshot) share(test func(*point) bool) float64 {
	var passed, total float64
	for _, p := range s.points {
		total += p.weight
		if test(p.point) {
			passed += p.weight
		}
	}
	return passed / cmp.Or(total, 1)
}

// snapshot returns nil if the sample is too small or too uniform to judge by.
func (s *sample) snapshot() *snapshot {
	if s.seen.Load() < minEvents {
		return nil
	}
	latest := s.latest.Load()
	if latest == nil || latest.seen != s.seen.Load() {
		periods, seen := s.copyPeriods()
		latest = &snapshot{s.series, seen, weighed(periods)}
		s.latest.Store(latest)
	}
	if len(latest.points) == 0 {
		return nil
	}
	return latest
}

// copyPeriods is all that a subscriber does under the lock that publishers take.
func (s *sample) copyPeriods() (_ []*period, seen int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.periods) - 1
	open := &period{seen: s.periods[last].seen}
	for _, c := range s.periods[last].cells {
		open.cells = append(open.cells, &cell{publisher: c.publisher, seen: c.seen, points: slices.Clone(c.points)})
	}
	return append(s.periods[:last:last], open), s.seen.Load()
}

// weighed weights each event by the traffic that it stands for. It returns nil for too few publishers.
func weighed(periods []*period) []weighedPoint {
	// A period counts for no more than a usual one, however much came in it.
	usual := float64(max(minEvents, medianPeriod(periods)))
	weigh := func(p *period, c *cell) float64 { return float64(c.seen) * min(1, usual/float64(p.seen)) }

	publishers, size := map[string]float64{}, 0
	for _, p := range periods {
		for _, c := range p.cells {
			if len(c.points) > 0 {
				publishers[c.publisher] += weigh(p, c)
				size += len(c.points)
			}
		}
	}
	if len(publishers) < minPublishers {
		return nil
	}
	most := publisherCap(slices.Sorted(maps.Values(publishers)))
	points := make([]weighedPoint, 0, size)
	for _, p := range periods {
		for _, c := range p.cells {
			each := weigh(p, c) * min(1, most/publishers[c.publisher]) / float64(len(c.points))
			for _, kept := range c.points {
				points = append(points, weighedPoint{kept, each})
			}
		}
	}
	return points
}

func medianPeriod(periods []*period) int {
	seen := make([]int, len(periods))
	for i, p := range periods {
		seen[i] = p.seen
	}
	slices.Sort(seen)
	return seen[(len(seen)-1)/2]
}

// publisherCap returns the weight to which the heaviest of at least three
// publishers, given in ascending order, must be cut to keep maxPublisherShare.
func publisherCap(weights []float64) float64 {
	var rest float64
	for _, w := range weights {
		rest += w
	}
	most := math.Inf(1)
	for cut := 0.0; cut*maxPublisherShare < 1; cut++ {
		most = maxPublisherShare * rest / (1 - cut*maxPublisherShare)
		heaviest := weights[len(weights)-1-int(cut)]
		if heaviest <= most {
			break
		}
		rest -= heaviest
	}
	return most
}
