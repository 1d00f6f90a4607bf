package floodwatch

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

const (
	// maxPublisherShare is the most that one of three or more publishers weighs in a sample.
	// Two that collude then stay below the default limit on a subscription's share.
	maxPublisherShare = 0.4
	// leastCap is how many of the others' events a loud publisher always counts for, or a few
	// stray events would hide that a filter reads all of the feed.
	leastCap = 200
)

// A snapshot is events that stand for a type's traffic. It never changes.
type snapshot struct {
	series  uint64 // is the same for all snapshots of one sample
	version int64
	seen    int64 // by the sample and its digests, until then
	points  []weighedPoint
	own     *snapshot // without other relays' digests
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

// ownPart returns what has entered at this relay, or nil if that is too little or s is nil.
func (s *snapshot) ownPart() *snapshot {
	if s == nil {
		return nil
	}
	return s.own.ifEnough()
}

func (s *snapshot) ifEnough() *snapshot {
	if s.seen < clearEvents || len(s.points) == 0 {
		return nil
	}
	return s
}

// varied reports whether the events are from at least minPublishers.
func (s *snapshot) varied() bool {
	var ids []string
	for _, p := range s.points {
		if !slices.Contains(ids, p.by.ID) {
			ids = append(ids, p.by.ID)
		}
		if len(ids) == minPublishers {
			return true
		}
	}
	return false
}

// where returns the events that pass a test.
func (s *snapshot) where(test func(*point) bool) (points []*point) {
	for _, p := range s.points {
		if test(p.point) {
			points = append(points, p.point)
		}
	}
	return points
}

// snapshot returns nil if the sample is too small to judge by.
func (s *sample) snapshot() *snapshot {
	latest := s.latest.Load()
	if latest == nil || latest.version != s.seen.Load()+s.merges.Load() {
		own, periods, remote := s.copyParts()
		own.points = weighed(periods)
		latest = joined(own, remote)
		s.latest.Store(latest)
	}
	return latest.ifEnough()
}

// copyParts is all that a subscriber does under the lock that publishers take.
func (s *sample) copyParts() (own *snapshot, periods []*period, remote []*remotePart) {
	s.mu.Lock()
	defer s.mu.Unlock()
	periods = slices.Clone(s.periods)
	if last := len(periods) - 1; last >= 0 {
		open := &period{seen: periods[last].seen}
		for _, c := range periods[last].cells {
			open.cells = append(open.cells, &cell{publisher: c.publisher, seen: c.seen, points: slices.Clone(c.points)})
		}
		periods[last] = open
	}
	return &snapshot{series: s.series, version: s.seen.Load() + s.merges.Load(), seen: s.seen.Load()}, periods, slices.Clone(s.remote)
}

// joined weighs each relay, this one too, as if it were one publisher.
func joined(own *snapshot, remote []*remotePart) *snapshot {
	all := *own
	all.own = own
	if len(remote) == 0 {
		return &all
	}
	if len(own.points) > 0 {
		remote = append(remote, &remotePart{seen: own.seen, points: own.points})
	}
	var loads []load
	for _, r := range remote {
		loads = append(loads, load{float64(r.seen), float64(r.seen)})
	}
	most := weightCap(loads)
	all.seen, all.points = 0, nil
	for _, r := range remote {
		all.seen += r.seen
		scale := min(most, float64(r.seen)) / totalWeight(r.points)
		for _, p := range r.points {
			all.points = append(all.points, weighedPoint{p.point, p.weight * scale})
		}
	}
	return &all
}

func totalWeight(points []weighedPoint) (total float64) {
	for _, p := range points {
		total += p.weight
	}
	return total
}

// A load is a publisher's weight, and how many events that stands for.
type load struct{ weight, events float64 }

// weighed weights each event by the traffic that it stands for.
func weighed(periods []*period) []weighedPoint {
	if len(periods) == 0 {
		return nil
	}
	// A period counts for no more than a usual one, however much came in it.
	usual := float64(max(matureEvents, medianPeriod(periods)))
	weigh := func(p *period, c *cell) float64 { return float64(c.seen) * min(1, usual/float64(p.seen)) }

	publishers, size := map[string]load{}, 0
	for _, p := range periods {
		for _, c := range p.cells {
			if l := publishers[c.publisher]; len(c.points) > 0 {
				publishers[c.publisher] = load{l.weight + weigh(p, c), l.events + float64(c.seen)}
				size += len(c.points)
			}
		}
	}
	most := weightCap(slices.Collect(maps.Values(publishers)))
	points := make([]weighedPoint, 0, size)
	for _, p := range periods {
		for _, c := range p.cells {
			each := weigh(p, c) * min(1, most/publishers[c.publisher].weight) / float64(len(c.points))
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

// weightCap returns the weight to which the heaviest publishers are cut. Of two, each has half.
func weightCap(loads []load) float64 {
	if len(loads) < 2 {
		return math.Inf(1)
	}
	slices.SortFunc(loads, func(a, b load) int { return cmp.Or(cmp.Compare(a.weight, b.weight), cmp.Compare(a.events, b.events)) })
	most, rest := loads[0].weight, loads[0]
	if len(loads) >= minPublishers {
		for cut := 0; float64(cut)*maxPublisherShare < 1; cut++ {
			rest = load{}
			for _, l := range loads[:len(loads)-cut] {
				rest = load{rest.weight + l.weight, rest.events + l.events}
			}
			most = maxPublisherShare * rest.weight / (1 - float64(cut)*maxPublisherShare)
			if loads[len(loads)-1-cut].weight <= most {
				break
			}
		}
	}
	return max(most, leastCap*rest.weight/rest.events)
}
