package mesh

import (
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/secretfilters"
)

// maxInherited bounds the copies that a link's requests hold of filters on broader types.
// Publishers could otherwise multiply those by inventing subtypes.
const maxInherited = 16384

// sentFilters is the subscriptions that one side has been sent. They go under the types that it
// advertises, so subscribers cannot multiply its tables by inventing subtypes.
type sentFilters struct {
	outdated bool
	byType   map[string]*filterSet
}

// A filterSet passes the subscriptions that overlap a side's advertisements of one type
// through a veil, which merges those of all other sides with our own.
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

// sendFilters brings each side's subscriptions up to date.
func (n *Node) sendFilters(now time.Time, f *family) {
	for _, s := range f.edges {
		a := &s.sentFilters
		if !s.link.flush() {
			continue
		}
		if a.outdated {
			a.outdated = false
			n.updateFilterSets(now, f, s)
		}
		for _, eventType := range sortedKeys(a.byType) {
			r := a.byType[eventType]
			s.link.sendRoutes(now, eventType, r.changes(now))
			if len(r.ads) == 0 {
				delete(a.byType, eventType)
				s.link.filterSets--
			}
		}
	}
}

func (n *Node) updateFilterSets(now time.Time, f *family, s *edge) {
	a, adsByType := &s.sentFilters, map[string]map[*advert]bool{}
	for _, ad := range s.receivedAds {
		if !f.attracts(s, ad) {
			continue
		}
		if adsByType[ad.eventType] == nil {
			adsByType[ad.eventType] = map[*advert]bool{}
		}
		adsByType[ad.eventType][ad] = true
	}
	for eventType, r := range a.byType {
		if adsByType[eventType] == nil {
			r.start(r.privacy, [32]byte{}) // nothing need linger where nothing is advertised
		}
	}
	for eventType := range adsByType {
		if a.byType[eventType] == nil {
			a.byType[eventType] = &filterSet{sent: map[string]bool{}}
			s.link.filterSets++
		}
	}
	for eventType, ads := range adsByType {
		r, privacy := a.byType[eventType], n.setup.Gate.Policy().Privacy(s.link.level, eventType)
		if r.veil == nil || !r.privacy.Equal(privacy) {
			r.start(privacy, n.seedFor("request", s.link.id.String(), eventType))
		}
		r.update(ads, n.inputsFor(now, f, s, eventType))
	}
}

// downstreamTables calls visit with each table whose events come by a side, and whether
// what leaves that table has yet to linger.
func (n *Node) downstreamTables(now time.Time, f *family, from *edge, visit func(t *filterTable, lingers bool)) {
	visit(n.subscriptionsAt(now, from.link.level), false)
	for _, s := range f.edges {
		if s != from && s.onTree {
			visit(&s.link.filters.filterTable, s.link.level.Privacy().Linger < from.link.level.Privacy().Linger)
		}
	}
}

// inputsFor returns the filters that bear on an advertised type. If those on broader types are
// more than its share, it returns one that matches everything.
func (n *Node) inputsFor(now time.Time, f *family, to *edge, advertised string) map[string]input {
	sources, room := map[string]input{}, maxInherited/to.link.filterSets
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
			for text, e := range entries {
				sources[text] = input{e.filter, lingers || sources[text].lingers}
			}
		}
	})
	if room < 0 {
		return map[string]input{everything: {}}
	}
	return sources
}

func (r *filterSet) start(privacy secretfilters.Privacy, seed [32]byte) {
	*r = filterSet{
		privacy: privacy, sent: r.sent, renewed: true,
		mapping: secretfilters.NewMapping[string, *advert](), veil: secretfilters.NewVeil[string](privacy, seed),
	}
}

func (r *filterSet) update(ads map[*advert]bool, sources map[string]input) {
	for ad := range ads {
		if !r.ads[ad] {
			r.mapping.Advertise(ad, ad.scope)
		}
	}
	for ad := range r.ads {
		if !ads[ad] {
			r.mapping.Unadvertise(ad)
		}
	}
	for text := range r.inputs {
		if _, stays := sources[text]; !stays {
			r.mapping.Unsubscribe(text)
		}
	}
	for text, s := range sources {
		if _, known := r.inputs[text]; !known {
			r.mapping.Subscribe(text, s.filter)
		}
	}
	wanted, unwanted := r.mapping.Changes()
	for text, f := range wanted {
		r.veil.Add(text, f)
	}
	for _, text := range unwanted {
		if _, stays := sources[text]; !stays && r.inputs[text].lingers {
			r.veil.Remove(text)
		} else {
			r.veil.Drop(text)
		}
	}
	r.ads, r.inputs = ads, sources
}

// changes returns the leaves that bring the neighbour up to date: sorted, and the new
// filters first, so that nothing is uncovered between two packets.
func (r *filterSet) changes(now time.Time) (leaves [][]byte) {
	if added, removed := r.veil.Tick(now); len(added)+len(removed) == 0 && !r.renewed {
		return nil
	}
	entries := map[string]bool{}
	for _, f := range r.veil.Entries() {
		entries[f.String()] = true
		if !r.sent[f.String()] {
			leaves = append(leaves, append([]byte{wire.OpSet}, f.String()...))
		}
	}
	for _, text := range sortedKeys(r.sent) {
		if !entries[text] {
			leaves = append(leaves, append([]byte{wire.OpWithdraw}, text...))
		}
	}
	r.sent, r.renewed = entries, false
	return leaves
}
