package admission

import (
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/pla"
)

// A union answers whether any of some claims takes in an event.
type union struct {
	filters filter.ByType[*Claim]
	current filter.Indexes[*Claim] // those for the type last selected
	hits    []*Claim
}

func (u *union) selectType(eventType string) {
	u.current = u.filters.For(u.current[:0], eventType)
}

func (u *union) match(e event.Event, by *filter.Signer) bool {
	u.hits = u.current.Match(u.hits[:0], e, by)
	return len(u.hits) > 0
}

// advertised is what one connection has advertised.
type advertised struct {
	union
	whole map[string]int // advertisements without a filter, by type
}

func (a *advertised) add(c *Claim) {
	if c.Filter != nil {
		a.filters.Add(c.Type, c, c.Filter)
		return
	}
	if a.whole == nil {
		a.whole = map[string]int{}
	}
	a.whole[c.Type]++
}

func (a *advertised) remove(c *Claim) {
	if c.Filter != nil {
		a.filters.Remove(c.Type, c)
	} else if a.whole[c.Type]--; a.whole[c.Type] == 0 {
		delete(a.whole, c.Type)
	}
}

// load selects a type, and reports whether all of it is advertised.
func (a *advertised) load(eventType string) bool {
	for name := range event.Lineage(eventType) {
		if a.whole[name] > 0 {
			return true
		}
	}
	a.selectType(eventType)
	return a.whole[event.AnyType] > 0
}

// A claimSet is one identity's claims of one kind, over all its connections.
// Those that are exempt from black-hole checks are only counted.
type claimSet struct {
	union
	byType              map[string]map[*Claim]bool
	count, text, stored int
	reported            map[string]bool // types whose standing breadth the operator has been told of
}

func (p *party) claimsOf(kind pla.Kind) *claimSet { return &p.claims[kind-pla.KindSubscription] }

func (s *claimSet) add(c *Claim) {
	s.count++
	s.text += len(c.text)
	if c.Options.Stored {
		s.stored++
	}
	if c.exempt {
		return
	}
	if s.byType == nil {
		s.byType, s.reported = map[string]map[*Claim]bool{}, map[string]bool{}
	}
	if s.byType[c.Type] == nil {
		s.byType[c.Type] = map[*Claim]bool{}
	}
	s.byType[c.Type][c] = true
	s.filters.Add(c.Type, c, c.Filter)
}

func (s *claimSet) remove(c *Claim) {
	s.count--
	s.text -= len(c.text)
	if c.Options.Stored {
		s.stored--
	}
	if c.exempt {
		return
	}
	s.filters.Remove(c.Type, c)
	if delete(s.byType[c.Type], c); len(s.byType[c.Type]) == 0 {
		delete(s.byType, c.Type)
		delete(s.reported, c.Type)
	}
}

// filtersFor returns the filters that apply to events of a type.
func (s *claimSet) filtersFor(eventType string) []*filter.Filter {
	var filters []*filter.Filter
	collect := func(name string) {
		for c := range s.byType[name] {
			filters = append(filters, c.Filter)
		}
	}
	collect(event.AnyType)
	for name := range event.Lineage(eventType) {
		collect(name)
	}
	return filters
}

// bearingOn counts the claims that can take in events of a type or its subtypes.
func (s *claimSet) bearingOn(eventType string) (n int) {
	for name, claims := range s.byType {
		if event.Related(name, eventType) {
			n += len(claims)
		}
	}
	return n
}
