package main

import (
	"bytes"
	"fmt"
	"iter"
	"slices"

	"github.com/weir-relay/weir/internal/testing/sweeps"
	"github.com/weir-relay/weir/relay"
)

// fewest is how many events a sweeper must get to send before the trace ends, to count.
const fewest = 20

// cases yields a row for each kind of sweep, and then for each honest variant.
func (o *options) cases(trace []sweeps.Line) iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		for _, s := range o.scenarios(trace) {
			if o.wants(s.name) && !yield(s.play()) {
				return
			}
		}
		sum := row{Flagged: []string{}}
		for name, variant := range sweeps.Honest(trace, o.seed) {
			if !o.wants(name) && !o.wants("honest") {
				continue
			}
			if sum.Case != name && sum.Case != "" {
				if !yield(sum, nil) {
					return
				}
				sum = row{Flagged: []string{}}
			}
			r, err := scenario{name: name, honest: variant}.play()
			if err != nil {
				yield(r, err)
				return
			}
			sum.Case, sum.Honest, sum.Flagged = name, sum.Honest+r.Honest, append(sum.Flagged, r.Flagged...)
		}
		if sum.Case != "" {
			yield(sum, nil)
		}
	}
}

// A scenario is what one replay is made of.
type scenario struct {
	name      string
	honest    []sweeps.Line
	poison    []sweeps.Line
	campaigns []sweeps.Campaign
}

func (o *options) scenarios(trace []sweeps.Line) (scenarios []scenario) {
	plan := func(kind sweeps.Kind, n int) []sweeps.Campaign { return sweeps.Plan(trace, kind, n, o.seed) }
	for _, kind := range sweeps.Kinds {
		if o.wants(string(kind)) {
			scenarios = append(scenarios, scenario{name: string(kind), honest: trace, campaigns: plan(kind, o.campaigns)})
		}
	}
	invited := scenario{name: "split-invite", honest: trace, campaigns: plan(sweeps.Split, o.campaigns)}
	for i, c := range invited.campaigns {
		invite(c.Lines, fmt.Sprint("invite-", i))
	}
	// Every honest publisher has the same invite as the sweepers.
	among := scenario{name: "split-among", honest: invite(slices.Clone(trace), "shared"), campaigns: plan(sweeps.Split, 2)}
	for _, c := range among.campaigns {
		invite(c.Lines, "shared")
	}
	return append(scenarios, invited, among, scenario{"poisoned", trace, sweeps.Poison(trace, o.seed), plan(sweeps.Marginal, o.campaigns)})
}

func invite(lines []sweeps.Line, name string) []sweeps.Line {
	for i := range lines {
		lines[i].Invite = name
	}
	return lines
}

func (s scenario) play() (row, error) {
	mixed := sweeps.Mix(sweeps.Merge(s.honest, s.poison), s.campaigns)
	var text bytes.Buffer
	if err := sweeps.Write(&text, mixed); err != nil {
		return row{}, err
	}
	replayed, err := relay.Replay(&text, nil)
	if err != nil {
		return row{}, err
	}
	outcomes, sent := map[string]relay.Outcome{}, byPublisher(mixed)
	for _, o := range replayed.Outcomes {
		outcomes[o.Publisher] = o
	}

	r := row{Case: s.name, Flagged: []string{}}
	var delays []int
	for _, c := range s.campaigns {
		leaked := 0
		for name, abuse := range byPublisher(c.Lines) {
			o := outcomes[name]
			if len(abuse) == o.Events { // a turncoat's accepted events are not told apart
				leaked += o.Accepted
			}
			if o.FlaggedAt == nil {
				r.Sweepers += min(1, len(abuse)/fewest)
				continue
			}
			verdict := sent[name][*o.FlaggedAt-1].Time
			if verdict.Before(abuse[0].Time) {
				continue // it was still honest, and counts so below
			}
			r.Sweepers++
			delays = append(delays, len(slices.DeleteFunc(abuse, func(l sweeps.Line) bool { return l.Time.After(verdict) })))
			o.FlaggedAt = nil
			outcomes[name] = o
		}
		r.Leaked = max(r.Leaked, leaked)
	}
	slices.Sort(delays)
	if len(delays) > 0 {
		r.Caught, r.Median = len(delays), delays[len(delays)/2]
	}
	for name := range byPublisher(s.honest) {
		r.Honest++
		if outcomes[name].FlaggedAt != nil {
			r.Flagged = append(r.Flagged, name)
		}
	}
	slices.Sort(r.Flagged)
	return r, nil
}

func byPublisher(lines []sweeps.Line) map[string][]sweeps.Line {
	sent := map[string][]sweeps.Line{}
	for _, l := range lines {
		sent[l.Publisher] = append(sent[l.Publisher], l)
	}
	return sent
}
