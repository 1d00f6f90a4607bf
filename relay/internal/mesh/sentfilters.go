package mesh

import (
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/secretfilters"
)

// maxInherited bounds the copies that a link's filter sets hold of filters on broader types.
// Publishers could otherwise multiply those by inventing subtypes.
const maxInherited = 16384

// sentFilters is the subscriptions that one neighbour has been sent. They go under the types that it
// advertises, so subscribers cannot multiply its tables by inventing subtypes.
type sentFilters struct {
	outdated bool
	byType   map[string]*filterSet
}

// A filterSet passes the subscriptions that overlap a neighbour's advertisements of one type
// through a veil, which merges those of all other neighbours with our own.
type filterSet struct {
	privacy secretfilters.Privacy
	mapping *secretfilters.Mapping[string, *advert]
	veil    *secretfilters.Veil[string]
	ads     map[*advert]bool
	inputs  map[string]input // by text
	sent    map[string]bool
	renewed bool // the veil is a new one
}

type input struct {
	filter *filter.Filter
	// lingers says that it comes from a neighbour that is trusted with more than this one,
	// and so is taken to hide less.
	lingers bool
}

// sendFilters brings each neighbour's subscriptions up to date.
func (n *Node) sendFilters(now time.Time, f *family) {
	for _, e := range f.edges {
		sent := &e.sentFilters
		if !e.link.flush() {
			continue
		}
		if sent.outdated {
			sent.outdated = false
			n.updateFilterSets(now, f, e)
		}
		for _, eventType := range sortedKeys(sent.byType) {
			set := sent.byType[eventType]
			e.link.sendRoutes(now, f.root, eventType, set.changes(now))
			if len(set.ads) == 0 {
				delete(sent.byType, eventType)
				e.link.filterSets--
			}
		}
	}
}

func (n *Node) updateFilterSets(now time.Time, f *family, e *edge) {
	sent, adsByType := &e.sentFilters, map[string]map[*advert]bool{}
	for _, ad := range e.receivedAds {
		if !f.attracts(e, ad) {
			continue
		}
		if adsByType[ad.eventType] == nil {
			adsByType[ad.eventType] = map[*advert]bool{}
		}
		adsByType[ad.eventType][ad] = true
	}
	for eventType, set := range sent.byType {
		if adsByType[eventType] == nil {
			set.start(set.privacy, [32]byte{}) // nothing need linger where nothing is advertised
		}
	}
	for eventType := range adsByType {
		if sent.byType[eventType] == nil {
			sent.byType[eventType] = &filterSet{sent: map[string]bool{}}
			e.link.filterSets++
		}
	}
	for eventType, ads := range adsByType {
		set, privacy := sent.byType[eventType], n.setup.Gate.Policy().Privacy(e.link.level, eventType)
		if set.veil == nil || !set.privacy.Equal(privacy) {
			set.start(privacy, n.seedFor("request", e.link.id.String(), eventType))
		}
		set.update(ads, n.inputsFor(now, f, e, eventType))
	}
}

// downstreamTables calls visit with each table whose events come by an edge, and whether
// what leaves that table has yet to linger.
func (n *Node) downstreamTables(now time.Time, f *family, from *edge, visit func(t *filterTable, lingers bool)) {
	visit(n.subscriptionsAt(now, from.link.level), false)
	for _, e := range f.edges {
		if table := e.link.filters.byRoot[f.root]; table != nil && e != from && e.onTree {
			visit(table, e.link.level.Privacy().Linger < from.link.level.Privacy().Linger)
		}
	}
}

// inputsFor returns the filters that bear on an advertised type. If those on broader types are
// more than its share, it returns one that matches everything.
func (n *Node) inputsFor(now time.Time, f *family, to *edge, advertised string) map[string]input {
	inputs, room := map[string]input{}, maxInherited/to.link.filterSets
	n.downstreamTables(now, f, to, func(t *filterTable, lingers bool) {
		for eventType, entries := range t.byType {
			if !event.Related(eventType, advertised) || !to.link.touches(eventType) {
				continue
			}
			if !event.Includes(advertised, eventType) {
				room -= len(entries)
			}
			if room < 0 {
				return
			}
			for text, entry := range entries {
				inputs[text] = input{entry.filter, lingers || inputs[text].lingers}
			}
		}
	})
	if room < 0 {
		return map[string]input{everything: {}}
	}
	return inputs
}

func (set *filterSet) start(privacy secretfilters.Privacy, seed [32]byte) {
	*set = filterSet{
		privacy: privacy, sent: set.sent, renewed: true,
		mapping: secretfilters.NewMapping[string, *advert](), veil: secretfilters.NewVeil[string](privacy, seed),
	}
}

func (set *filterSet) update(ads map[*advert]bool, inputs map[string]input) {
	for ad := range ads {
		if !set.ads[ad] {
			set.mapping.Advertise(ad, ad.scope)
		}
	}
	for ad := range set.ads {
		if !ads[ad] {
			set.mapping.Unadvertise(ad)
		}
	}
	for text := range set.inputs {
		if _, stays := inputs[text]; !stays {
			set.mapping.Unsubscribe(text)
		}
	}
	for text, in := range inputs {
		if _, known := set.inputs[text]; !known {
			set.mapping.Subscribe(text, in.filter)
		}
	}
	wanted, unwanted := set.mapping.Changes()
	for text, f := range wanted {
		set.veil.Add(text, f)
	}
	for _, text := range unwanted {
		if _, stays := inputs[text]; !stays && set.inputs[text].lingers {
			set.veil.Remove(text)
		} else {
			set.veil.Drop(text)
		}
	}
	set.ads, set.inputs = ads, inputs
}

// changes returns the leaves that bring the neighbour up to date: sorted, and the new
// filters first, so that nothing is uncovered between two packets.
func (set *filterSet) changes(now time.Time) (leaves [][]byte) {
	if added, removed := set.veil.Tick(now); len(added)+len(removed) == 0 && !set.renewed {
		return nil
	}
	entries := map[string]bool{}
	for _, f := range set.veil.Entries() {
		entries[f.String()] = true
		if !set.sent[f.String()] {
			leaves = append(leaves, append([]byte{wire.OpSet}, f.String()...))
		}
	}
	for _, text := range sortedKeys(set.sent) {
		if !entries[text] {
			leaves = append(leaves, append([]byte{wire.OpWithdraw}, text...))
		}
	}
	set.sent, set.renewed = entries, false
	return leaves
}
