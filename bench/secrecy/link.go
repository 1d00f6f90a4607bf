package main

import (
	"log"
	"maps"
	"slices"
	"time"

	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/secretfilters"
)

// The views other than a level's.
const (
	everySubscription = "every subscription"
	coveringSet       = "covering"
)

// A link shows a neighbour something of the subscriptions.
type link interface {
	subscribe(who int, f *filter.Filter) // in place of an earlier one
	tick(now time.Time)
	table() []*filter.Filter
}

func (o *options) newLink(view string, seed uint64) link {
	switch level := secretfilters.Level(view); level {
	case everySubscription:
		return openLink{}
	case coveringSet:
		return coveringLink{openLink{}, secretfilters.NewForest[int]()}
	case secretfilters.Exact, secretfilters.Coarse, secretfilters.Hidden, secretfilters.Opaque:
		p := level.Privacy()
		if o.linger > 0 && level != secretfilters.Exact {
			p.Linger = o.linger
		}
		return newVeiledLink(p, [32]byte{byte(seed), byte(seed >> 8)})
	}
	log.Fatalf("secrecy: %q is not a level; use exact, coarse, hidden or opaque", view)
	return nil
}

type openLink map[int]*filter.Filter

func (l openLink) subscribe(who int, f *filter.Filter) { l[who] = f }
func (l openLink) tick(time.Time)                      {}
func (l openLink) table() []*filter.Filter             { return slices.Collect(maps.Values(l)) }

type coveringLink struct {
	openLink
	forest *secretfilters.Forest[int]
}

func (l coveringLink) subscribe(who int, f *filter.Filter) {
	l.openLink[who] = f
	l.forest.Add(who, f)
}

func (l coveringLink) table() (roots []*filter.Filter) {
	for who := range l.forest.Roots() {
		roots = append(roots, l.openLink[who])
	}
	return roots
}

// A veiledLink has a relay's two stages, toward a neighbour that advertises everything.
type veiledLink struct {
	own     *secretfilters.Veil[int]
	mapping *secretfilters.Mapping[string, int]
	sent    *secretfilters.Veil[string]
}

func newVeiledLink(p secretfilters.Privacy, seed [32]byte) veiledLink {
	l := veiledLink{secretfilters.NewVeil[int](p, seed), secretfilters.NewMapping[string, int](), secretfilters.NewVeil[string](p, seed)}
	l.mapping.Advertise(0, nil)
	return l
}

func (l veiledLink) subscribe(who int, f *filter.Filter) { l.own.Add(who, f) }
func (l veiledLink) table() []*filter.Filter             { return l.sent.Entries() }

func (l veiledLink) tick(now time.Time) {
	added, removed := l.own.Tick(now)
	for _, f := range added {
		l.mapping.Subscribe(f.String(), f)
	}
	for _, f := range removed {
		l.mapping.Unsubscribe(f.String())
	}
	wanted, unwanted := l.mapping.Changes()
	for text, f := range wanted {
		l.sent.Add(text, f)
	}
	for _, text := range unwanted {
		l.sent.Drop(text)
	}
	l.sent.Tick(now)
}
