package main

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/weir-relay/weir/internal/testing/sweeps"
)

// The share of wide sweeps that must be found, and at how many events in the median.
const (
	leastFound  = 0.98
	latestFound = 9
)

const (
	sweepsEach = 12   // campaigns of a kind in a trace
	sweepLines = 9000 // of a trace that they are mixed into
	// fewest is how many events a sweeper must get to send before the trace ends, to count as missed.
	fewest = 20
)

// A catch has the events that each sweeper had sent when it was found, and how many never were.
type catch struct {
	found  []int
	missed int
}

func (c *catch) add(d catch) { c.found, c.missed = append(c.found, d.found...), c.missed+d.missed }

func (s *study) sweeps() *table {
	t := newTable("Sweeps that carry no text", "Sweep", "Campaigns", "Found", "Median events")
	var wide catch
	for _, kind := range []sweeps.Kind{sweeps.Grid, sweeps.Shuffled, sweeps.Uniform, sweeps.Slow, sweeps.Split, sweeps.Turncoat} {
		c := s.catch(kind)
		t.catchRow(string(kind), c, false)
		wide.add(c)
	}
	t.catchRow("All of those", wide, true)
	t.row("Target", "", fmt.Sprintf("%.0f%%", 100*leastFound), strconv.Itoa(latestFound))
	for _, kind := range []sweeps.Kind{sweeps.Enum, sweeps.Marginal, sweeps.Disguise} {
		t.catchRow(string(kind)+" (no target)", s.catch(kind), false)
	}
	return t
}

func (t *table) catchRow(name string, c catch, hasTarget bool) {
	sweepers, median := len(c.found)+c.missed, ""
	share := float64(len(c.found)) / float64(max(1, sweepers))
	if len(c.found) > 0 {
		slices.Sort(c.found)
		n := c.found[len(c.found)/2]
		median = t.judged(strconv.Itoa(n), !hasTarget || n <= latestFound)
	}
	t.row(name, strconv.Itoa(sweepers), t.judged(percent(share), !hasTarget || share >= leastFound), median)
}

func (s *study) catch(kind sweeps.Kind) (all catch) {
	for _, c := range each(s.traces, func(tr trace) catch {
		honest := tr.lines[:min(len(tr.lines), sweepLines)]
		return catchOf(honest, sweeps.Plan(honest, kind, sweepsEach, s.seed))
	}) {
		all.add(c)
	}
	return all
}

func catchOf(honest []sweeps.Line, campaigns []sweeps.Campaign) (c catch) {
	mixed := sweeps.Mix(honest, campaigns)
	sent, abuse := byPublisher(mixed), map[string][]sweeps.Line{}
	for _, campaign := range campaigns {
		// One identity stands for a split sweep, or its twenty would outweigh the other kinds.
		name := campaign.Publishers[0]
		abuse[name] = byPublisher(campaign.Lines)[name]
	}
	for _, o := range replay(mixed).Outcomes {
		own := abuse[o.Publisher]
		if o.FlaggedAt == nil {
			c.missed += min(1, len(own)/fewest)
			continue
		}
		// A turncoat's honest events do not count, nor does a finding from before it turned.
		found := sent[o.Publisher][*o.FlaggedAt-1].Time
		if n := len(slices.DeleteFunc(own, func(l sweeps.Line) bool { return l.Time.After(found) })); n > 0 {
			c.found = append(c.found, n)
		}
	}
	return c
}

func byPublisher(lines []sweeps.Line) map[string][]sweeps.Line {
	sent := map[string][]sweeps.Line{}
	for _, l := range lines {
		sent[l.Publisher] = append(sent[l.Publisher], l)
	}
	return sent
}
