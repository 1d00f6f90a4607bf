package floodwatch

import (
	"maps"
	"math"
	"slices"
)

// maxPublisherShare is the most that one publisher weighs in a sample. Two that
// collude then stay below the default limit on a subscription's share.
const maxPublisherShare = 0.4

type weighedPoint struct {
	point
	weight float64
}

// weighed returns the sample with each event weighted by the traffic that it
// stands for, or nil if the sample is too small or too uniform to judge by.
func (s *sample) weighed() []weighedPoint {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.seen < minEvents {
		return nil
	}
	// A period counts for no more than a usual one, however much came in it.
	usual := float64(max(minEvents, s.medianPeriod()))
	weigh := func(p *period, c *cell) float64 { return float64(c.seen) * min(1, usual/float64(p.seen)) }

	publishers, size := map[string]float64{}, 0
	for _, p := range s.periods {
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
	for _, p := range s.periods {
		for _, c := range p.cells {
			each := weigh(p, c) * min(1, most/publishers[c.publisher]) / float64(len(c.points))
			for _, kept := range c.points {
				points = append(points, weighedPoint{kept, each})
			}
		}
	}
	return points
}

func (s *sample) medianPeriod() int {
	seen := make([]int, len(s.periods))
	for i, p := range s.periods {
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
