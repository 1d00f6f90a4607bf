package main

import (
	"fmt"
	"log"
	"slices"

	"github.com/weir-relay/weir/internal/testing/sweeps"
)

// The most subscribers that an advert may reach, on average.
const (
	repeatedReach = 0.15
	rewordedReach = 0.25
)

func (s *study) tactics() *table {
	return s.reachTable("Reach of a repeated advert, by tactic", sweeps.Tactics, repeatedReach)
}

func (s *study) forms() *table {
	return s.reachTable("Reach of a repeated advert in copies of honest events, by form", sweeps.Forms, repeatedReach)
}

func (s *study) reworded() *table {
	return s.reachTable("Reach of reworded adverts from one invite, in ten minutes", sweeps.Rewordings, rewordedReach)
}

// A venue is where one campaign of each kind is run.
type venue struct {
	trace
	seed     uint64
	audience sweeps.Audience
}

func (s *study) venues() (venues []venue) {
	for i := range max(s.campaigns, len(s.traces)) {
		v := venue{trace: s.traces[i%len(s.traces)], seed: s.seed<<16 + uint64(i)}
		v.audience = sweeps.NewAudience(v.lines[minLines/2:min(len(v.lines), minLines*3/2)], v.seed)
		if v.audience != nil {
			venues = append(venues, v)
		} else if i < len(s.traces) {
			log.Printf("%s has too little that subscribers could filter on, so no spam is mixed into it", v.name)
		}
	}
	if venues == nil {
		log.Fatal("name a trace with two or more attributes that are numbers or names")
	}
	return venues
}

// A reach is the share of subscribers who get an advert: with no defence, from a stranger if
// they take marked events, and from a named publisher if they drop them.
type reach struct {
	venue                       string
	undefended, stranger, named float64
}

func (v venue) run(kind sweeps.Spam) reach {
	lines := kind.Mix(v.lines, v.seed)
	r := reach{venue: v.name, stranger: v.reach(lines, "delivered", "marked")}
	if kind.Form != sweeps.Reworded {
		r.named = v.reach(invited(lines, named), "delivered")
	}
	r.undefended = v.audience.Reach(slices.DeleteFunc(lines, func(l sweeps.Line) bool { return !l.Advert }))
	return r
}

func (v venue) reach(lines []sweeps.Line, taken ...string) float64 {
	var arrived []sweeps.Line
	for i, fate := range slices.Collect(replay(lines).Fates) {
		if lines[i].Advert && slices.Contains(taken, fate.Outcome) && fate.Delay <= sweeps.Patience.Seconds() {
			arrived = append(arrived, lines[i])
		}
	}
	return v.audience.Reach(arrived)
}

func (s *study) reachTable(title string, kinds []sweeps.Spam, target float64) *table {
	venues := s.venues()
	t := newTable(fmt.Sprintf("%s (the mean of %d campaigns)", title, len(venues)),
		"Spam", "No defence", "From a stranger", "Named, if marks are dropped", "Target", "Worst campaign")
	for _, kind := range kinds {
		var mean, worst reach
		for _, r := range each(venues, func(v venue) reach { return v.run(kind) }) {
			n := float64(len(venues))
			mean = reach{"", mean.undefended + r.undefended/n, mean.stranger + r.stranger/n, mean.named + r.named/n}
			if max(r.stranger, r.named) >= max(worst.stranger, worst.named) {
				worst = r
			}
		}
		asNamed := t.judged(percent(mean.named), mean.named <= target)
		if kind.Form == sweeps.Reworded {
			asNamed = "" // slow start is only for strangers
		}
		t.row(kind.Name, percent(mean.undefended), t.judged(percent(mean.stranger), mean.stranger <= target), asNamed,
			fmt.Sprintf("%.0f%%", 100*target), percent(max(worst.stranger, worst.named))+", "+worst.venue)
	}
	return t
}
