package floodwatch

import (
	"cmp"
	"math"
	"slices"
)

// minInformation is the least that two attributes must say about each other, in nats,
// to be linked.
const minInformation = 0.05

// A link joins two attributes that go together in honest traffic.
type link struct {
	a, b int
	// odd is, for each pair of bins, the log odds that its values were picked apart.
	odd *[maxBins][maxBins]float32
}

func (l *link) oddness(s *observation) float64 {
	return float64(l.odd[s.spots[l.a].bin][s.spots[l.b].bin])
}

// pairCounts count the pairs of bins of two attributes.
type pairCounts struct {
	a, b        int
	both        [maxBins][maxBins]float32
	onA, onB    [maxBins]float32
	total       float32
	information float64
}

// fitLinks returns the forest of the strongest links, after Chow and Liu.
func fitLinks(seen []observation, axes int) (links []link) {
	var pairs []*pairCounts
	bins := binsOf(seen, axes)
	for a := range axes {
		for b := range a {
			if c := countPairs(bins, a, b); c.information > minInformation {
				pairs = append(pairs, c)
			}
		}
	}
	slices.SortStableFunc(pairs, func(x, y *pairCounts) int { return cmp.Compare(y.information, x.information) })
	var trees [maxAxes]axisSet // the axes that each is joined to
	for _, c := range pairs {
		if trees[c.a].has(c.b) {
			continue
		}
		tree := trees[c.a] | trees[c.b] | 1<<c.a | 1<<c.b
		for i := range trees {
			if tree.has(i) {
				trees[i] = tree
			}
		}
		links = append(links, c.link())
	}
	bins = binsOf(withoutOutliers(seen, links), axes)
	for i, l := range links {
		links[i] = countPairs(bins, l.a, l.b).link()
	}
	return links
}

// withoutOutliers leaves out up to a sixth of the observations, if they lack the links that
// the rest have. Else accomplices could fill the empty cells that give a sweep away.
func withoutOutliers(seen []observation, links []link) []observation {
	odd := make([]float64, len(seen))
	for i := range seen {
		odd[i] = oddness(links, &seen[i])
	}
	sorted := slices.Sorted(slices.Values(odd))
	usual := sorted[len(sorted)/2]
	if usual > -2 {
		return seen // the links are too weak to tell
	}
	limit, kept := max(usual/4, sorted[len(sorted)*5/6]), make([]observation, 0, len(seen))
	for i := range seen {
		if odd[i] <= limit {
			kept = append(kept, seen[i])
		}
	}
	return kept
}

func oddness(links []link, s *observation) (odd float64) {
	for i := range links {
		odd += links[i].oddness(s)
	}
	return odd
}

// binsOf returns a column of bins for each axis.
func binsOf(seen []observation, axes int) [][]uint8 {
	bins := make([][]uint8, axes)
	for a := range bins {
		bins[a] = make([]uint8, len(seen))
		for i := range seen {
			bins[a][i] = seen[i].spots[a].bin
		}
	}
	return bins
}

func countPairs(bins [][]uint8, a, b int) *pairCounts {
	c := &pairCounts{a: a, b: b}
	for i, x := range bins[a] {
		c.both[x][bins[b][i]]++
	}
	for x := range noBin {
		for y, n := range c.both[x][:noBin] {
			c.onA[x], c.onB[y], c.total = c.onA[x]+n, c.onB[y]+n, c.total+n
		}
	}
	for x := range noBin {
		for y, n := range c.both[x][:noBin] {
			if n > 0 {
				// Each observation is judged by the others, or chance alone would seem to link everything.
				c.information += float64(n) * c.affinity(x, y, n-1) / float64(len(bins[a]))
			}
		}
	}
	return c
}

// affinity is the log of how much fuller a cell with n observations is than it would be if the
// attributes had nothing to do with each other.
func (c *pairCounts) affinity(x, y int, n float32) float64 {
	return math.Log(float64(0.15 + 0.85*(n+1)/(c.onA[x]*c.onB[y]/c.total+1)))
}

func (c *pairCounts) link() link {
	l := link{a: c.a, b: c.b, odd: new([maxBins][maxBins]float32)}
	for x := range noBin {
		for y := range noBin {
			if c.onA[x] == 0 || c.onB[y] == 0 {
				continue
			}
			n := c.both[x][y]
			// What honest traffic has done several times is not odd, however rare.
			l.odd[x][y] = float32(min(-c.affinity(x, y, n), max(0, math.Log(float64(6/(n+1))))))
		}
	}
	return l
}
