package main

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/weir-relay/weir/internal/testing/sweeps"
)

// mostTroubled is the share of honest publishers that may be marked, and that may be held or delayed.
const mostTroubled = 0.03

// A toll counts honest publishers by what befell any of their events.
type toll struct {
	publishers   int
	refused      int // on suspicion, whether named or strangers
	held, marked int // if all are named
	waited       int // held or delayed, if all are strangers
	pooled       int // the same, if they all came by one invite
}

func tollOn(lines []sweeps.Line) (t toll) {
	asNamed := replay(invited(lines, named)).Outcomes
	apart := replay(invited(lines, func(l sweeps.Line) string { return cmp.Or(l.Invite, l.Publisher) })).Outcomes
	together := replay(invited(lines, func(sweeps.Line) string { return "shared" })).Outcomes
	for i, o := range asNamed {
		t.add(toll{
			publishers: 1,
			refused:    min(1, o.Refused["sweep"]+apart[i].Refused["sweep"]),
			held:       min(1, o.Held+o.Delayed),
			marked:     min(1, o.Marked),
			waited:     min(1, apart[i].Held+apart[i].Delayed),
			pooled:     min(1, together[i].Held+together[i].Delayed),
		})
	}
	return t
}

func (t *toll) add(u toll) {
	*t = toll{t.publishers + u.publishers, t.refused + u.refused, t.held + u.held, t.marked + u.marked, t.waited + u.waited, t.pooled + u.pooled}
}

func (s *study) honestTraces() *table {
	t := newTollTable("Honest publishers of the traces")
	var all toll
	for i, found := range each(s.traces, func(tr trace) toll { return tollOn(tr.lines) }) {
		t.tollRow(s.traces[i].name, found, true)
		all.add(found)
	}
	return t.tollTotal(all)
}

func (s *study) honestJobs() *table {
	t := newTollTable("Honest publishers of made-up jobs")
	var all toll
	for i, found := range each(sweeps.Jobs, func(j sweeps.Job) toll { return tollOn(j.Trace(s.seed)) }) {
		job := sweeps.Jobs[i]
		if job.Trajectory {
			job.Name += " (trajectory)"
		}
		t.tollRow(job.Name, found, !job.Trajectory || found.waited == 0)
		all.add(found)
	}
	return t.tollTotal(all)
}

func newTollTable(title string) *table {
	return newTable(title, "Traffic", "Publishers", "Refused", "Named: held", "Named: marked", "Strangers: held or delayed", "The same, all of one invite")
}

func (t *table) tollRow(name string, n toll, mayWait bool) {
	text := strconv.Itoa
	t.row(name, text(n.publishers), t.judged(text(n.refused), n.refused == 0), t.judged(text(n.held), n.held == 0),
		text(n.marked), t.judged(text(n.waited), mayWait), text(n.pooled))
}

func (t *table) tollTotal(all toll) *table {
	share := func(n int, target float64) string {
		share := float64(n) / float64(all.publishers)
		return t.judged(percent(share), share <= target)
	}
	t.row("All", strconv.Itoa(all.publishers), share(all.refused, 0), share(all.held, 0),
		share(all.marked, mostTroubled), share(all.waited, mostTroubled), share(all.pooled, 1))
	target := fmt.Sprintf("%.0f%%", 100*mostTroubled)
	t.row("Target", "", "None", "None", target, target+", and no trajectory", "")
	return t
}
