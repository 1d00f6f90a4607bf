package main

import (
	"log"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir-relay/weir/filter"
)

const (
	rounds = 200
	// Spammers strike after each of the last rounds, which steadies the figures.
	strikes = 20
)

// A result holds means over strikes and seeds.
type result struct {
	hits    [len(spammers)][tieBreaks]float64 // subscribers for each crafted event
	random  float64                           // the same for a random event
	traffic float64                           // the share of events on the link
	entries float64
}

// spammer returns the hits of the ith spammer, with its better way to break ties.
func (r result) spammer(i int) float64 { return slices.Max(r.hits[i][:]) }

func (r result) best() (most float64) {
	for i := range spammers {
		most = max(most, r.spammer(i))
	}
	return most
}

func (o *options) average(w *world, subscribers int, view string) (mean result) {
	for seed := range uint64(o.seeds) {
		o.simulate(w, subscribers, view, seed, &mean)
	}
	return mean
}

// simulate adds one seed's part to mean.
func (o *options) simulate(w *world, subscribers int, view string, seed uint64, mean *result) {
	r := rand.New(rand.NewPCG(seed, 1))
	all, choose := w.interests(o, r), zipf(r)
	l := o.newLink(view, seed)
	held := make([]*filter.Filter, subscribers)
	subscribe := func(who int) {
		held[who] = all[choose()]
		l.subscribe(who, held[who])
	}
	for who := range held {
		subscribe(who)
	}
	now, owed := time.Unix(0, 0), 0
	seen := newWatcher(w, rand.New(rand.NewPCG(seed, 2)))
	for round := -o.unwatched; round < rounds; round++ {
		for range o.ticks {
			for owed += subscribers; owed >= 10*o.ticks; owed -= 10 * o.ticks {
				subscribe(r.IntN(subscribers))
			}
			now = now.Add(o.round / time.Duration(o.ticks))
			l.tick(now)
		}
		if round >= 0 {
			seen.watch(l.table())
		}
		if round >= rounds-strikes {
			o.strike(seen, held, mean)
		}
	}
}

func (o *options) strike(seen *watcher, held []*filter.Filter, mean *result) {
	hits := make([]float64, len(seen.events))
	for _, f := range held {
		for _, e := range seen.matches[f.String()] {
			hits[e]++
		}
	}
	part := 1 / float64(strikes*o.seeds)
	for e, n := range hits {
		if seen.depth[e] > 0 {
			mean.traffic += part / float64(len(hits))
		} else if n > 0 {
			log.Fatal("secrecy: the link leaves out a wanted event, which is a bug in secretfilters")
		}
		mean.random += part * n / float64(len(hits))
	}
	mean.entries += part * float64(seen.size)
	for i, s := range spammers {
		for tie := range tieBreaks {
			targets := seen.aim(s, tie, o.targets)
			for _, events := range targets {
				for _, e := range events {
					mean.hits[i][tie] += part * hits[e] / float64(len(events)*len(targets))
				}
			}
		}
	}
}
