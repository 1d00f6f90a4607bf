package main

import (
	"slices"
	"testing"

	"github.com/weir-relay/weir/internal/testing/sweeps"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

func TestHonestJobsLoseNothing(t *testing.T) {
	tb.Long(t)
	for i, found := range each(sweeps.Jobs, func(j sweeps.Job) toll { return tollOn(j.Trace(1)) }) {
		if found.refused > 0 || found.held > 0 || sweeps.Jobs[i].Trajectory && found.marked+found.waited > 0 {
			t.Errorf("%s: %+v, want nobody refused, no named publisher held, and a trajectory left alone", sweeps.Jobs[i].Name, found)
		}
	}
}

// One campaign is a matter of luck, so the target holds for the mean, and a looser bound for each.
func TestSpamReachesFew(t *testing.T) {
	tb.Long(t)
	s := study{traces: []trace{{"parcels", sweeps.Sample(4500, 1)}}, seed: 1}
	kinds := slices.Concat(sweeps.Tactics, sweeps.Forms, sweeps.Rewordings)
	var undefended, defended float64
	for i, r := range each(kinds, s.venues()[0].run) {
		most := max(r.stranger, r.named)
		if most > 0.5 {
			t.Errorf("%s %s: %+v, want it to reach less than half", kinds[i].Name, kinds[i].Form, r)
		}
		undefended += r.undefended / float64(len(kinds))
		defended += most / float64(len(kinds))
	}
	if undefended < 0.6 || defended > repeatedReach {
		t.Errorf("spam reaches %s with no defence and %s with it, want over 60%% and at most %s", percent(undefended), percent(defended), percent(repeatedReach))
	}
}
