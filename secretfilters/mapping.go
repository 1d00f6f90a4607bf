package secretfilters

import (
	"math"

	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/filter/region"
)

// A Mapping holds subscriptions and advertisements, and tells which
// subscriptions overlap some advertisement. One that is too costly to compare
// counts as overlapping. Only Changes compares anything.
type Mapping[S, A comparable] struct {
	subs      map[S]*subscription[S]
	undecided ring[subscription[S]]
	unwanted  region.Index[*subscription[S]]
	gone      ring[subscription[S]] // were wanted, and their keys are still in subs

	ads     map[A]*advertisement[S]
	byText  map[string]*advertisement[S]
	touched []*advertisement[S] // since the last Changes
	index   region.Index[*advertisement[S]]
}

// A subscription is undecided, unwanted, gone, or on the list of an
// advertisement that it overlaps.
type subscription[S comparable] struct {
	key    S
	filter *filter.Filter
	item   region.Item[*subscription[S]]
	member ring[subscription[S]]

	unwanted       bool
	reported       bool           // it was last reported as wanted
	reportedFilter *filter.Filter // with this
}

// An advertisement stands for all those with the same text.
type advertisement[S comparable] struct {
	filter           *filter.Filter
	item             region.Item[*advertisement[S]]
	wanted           ring[subscription[S]]
	keys             int
	touched, indexed bool
}

// NewMapping returns an empty Mapping.
func NewMapping[S, A comparable]() *Mapping[S, A] {
	m := &Mapping[S, A]{subs: map[S]*subscription[S]{}, ads: map[A]*advertisement[S]{}, byText: map[string]*advertisement[S]{}}
	m.undecided.init(nil)
	m.gone.init(nil)
	return m
}

// Subscribe puts f under key, in place of any earlier subscription. Nil matches everything.
func (m *Mapping[S, A]) Subscribe(key S, f *filter.Filter) {
	s := m.subs[key]
	if s == nil {
		s = &subscription[S]{key: key}
		s.member.init(s)
		m.subs[key] = s
	}
	m.move(s, &m.undecided)
	s.filter, s.item = f, region.NewItem(s, boundingBox(f))
}

// Unsubscribe forgets a subscription, if it is there.
func (m *Mapping[S, A]) Unsubscribe(key S) {
	s := m.subs[key]
	if s == nil {
		return
	}
	m.move(s, &m.gone)
	if !s.reported {
		s.member.unlink()
		delete(m.subs, key)
	}
}

func (m *Mapping[S, A]) move(s *subscription[S], to *ring[subscription[S]]) {
	if s.unwanted {
		m.unwanted.Remove(&s.item)
	}
	s.unwanted = false
	to.push(&s.member)
}

// Advertise puts f under key, in place of any earlier advertisement. Nil matches everything.
func (m *Mapping[S, A]) Advertise(key A, f *filter.Filter) {
	m.Unadvertise(key)
	ad := m.byText[f.String()]
	if ad == nil {
		ad = &advertisement[S]{filter: f}
		ad.wanted.init(nil)
		m.byText[f.String()] = ad
	}
	m.ads[key] = ad
	m.count(ad, +1)
}

// Unadvertise forgets an advertisement, if it is there.
func (m *Mapping[S, A]) Unadvertise(key A) {
	if ad := m.ads[key]; ad != nil {
		delete(m.ads, key)
		m.count(ad, -1)
	}
}

func (m *Mapping[S, A]) count(ad *advertisement[S], change int) {
	ad.keys += change
	if !ad.touched {
		ad.touched, m.touched = true, append(m.touched, ad)
	}
}

// Changes returns the net changes since the last call: the subscriptions that
// are newly wanted or have a new filter, and those that are wanted no longer.
func (m *Mapping[S, A]) Changes() (wanted map[S]*filter.Filter, unwanted []S) {
	for _, s := range m.gone.owners() {
		s.member.unlink()
		delete(m.subs, s.key)
		unwanted = append(unwanted, s.key)
	}
	decided := m.matchUnwanted(m.updateIndex())
	undecided := m.undecided.owners()
	for _, s := range undecided {
		m.decide(s, searchWork(len(undecided)))
	}
	for _, s := range append(decided, undecided...) {
		switch {
		case s.unwanted && s.reported:
			unwanted = append(unwanted, s.key)
		case !s.unwanted && (!s.reported || s.reportedFilter.String() != s.filter.String()):
			if wanted == nil {
				wanted = map[S]*filter.Filter{}
			}
			wanted[s.key] = s.filter
		}
		s.reported, s.reportedFilter = !s.unwanted, s.filter
	}
	return wanted, unwanted
}

// updateIndex brings the index of advertisements up to date, and returns the new ones.
func (m *Mapping[S, A]) updateIndex() (fresh []*advertisement[S]) {
	for _, ad := range m.touched {
		ad.touched = false
		switch {
		case ad.keys == 0:
			delete(m.byText, ad.filter.String())
			if ad.indexed {
				m.index.Remove(&ad.item)
				m.undecided.take(&ad.wanted)
			}
		case !ad.indexed:
			ad.item, ad.indexed = region.NewItem(ad, boundingBox(ad.filter)), true
			m.index.Add(&ad.item)
			fresh = append(fresh, ad)
		}
	}
	m.touched = nil
	return fresh
}

// matchUnwanted gives new advertisements the unwanted subscriptions that they overlap,
// and returns those. If that takes too long, it leaves all the rest undecided.
func (m *Mapping[S, A]) matchUnwanted(fresh []*advertisement[S]) (found []*subscription[S]) {
	work := searchWork(1) + 64*m.unwanted.Len()
	for _, ad := range fresh {
		from := len(found)
		m.unwanted.Find(region.Overlapping, ad.item.Box(), &work, func(s *subscription[S]) bool {
			if s.filter.OverlapsWithin(ad.filter, &work) && work >= 0 {
				found = append(found, s)
			}
			return true
		})
		for _, s := range found[from:] {
			m.move(s, &ad.wanted)
		}
	}
	if work < 0 {
		for _, it := range m.unwanted.Clear() {
			it.Value.unwanted = false
			m.undecided.push(&it.Value.member)
		}
	}
	return found
}

func (m *Mapping[S, A]) decide(s *subscription[S], work int) {
	var by *advertisement[S]
	m.index.Find(region.Overlapping, s.item.Box(), &work, func(ad *advertisement[S]) bool {
		if s.filter.OverlapsWithin(ad.filter, &work) {
			by = ad
		}
		return by == nil
	})
	if by == nil && work < 0 {
		// Any will do: when it goes, s is decided again.
		m.index.Find(region.Overlapping, nil, new(math.MaxInt), func(ad *advertisement[S]) bool {
			by = ad
			return false
		})
	}
	if by != nil {
		by.wanted.push(&s.member)
		return
	}
	s.member.unlink()
	s.unwanted = true
	m.unwanted.Add(&s.item)
}
