package admission

import (
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/floodwatch"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
)

// A claimSet is one identity's claims of one kind, over all its connections.
// Those that are exempt from black-hole checks are only counted.
type claimSet struct {
	judged              floodwatch.Union[*Claim]
	count, text, stored int
	reported            map[string]bool // types whose standing breadth the operator has been told of
}

// add returns the finding, if the claim makes the set a black hole.
func (s *claimSet) add(g *Gate, c *Claim) (policies.Mode, *wire.Refusal) {
	s.tally(c, 1)
	if c.exempt {
		return policies.Off, nil
	}
	s.judged.Add(c.Type, c, c.Filter)
	return s.checkBlackHole(g, c.Kind, c.Type)
}

func (s *claimSet) remove(c *Claim) {
	s.tally(c, -1)
	if c.exempt {
		return
	}
	s.judged.Remove(c.Type, c)
	if !s.judged.Has(c.Type) {
		delete(s.reported, c.Type)
	}
}

func (s *claimSet) tally(c *Claim, sign int) {
	s.count += sign
	s.text += sign * len(c.text)
	if c.Options.Stored {
		s.stored += sign
	}
}

func (s *claimSet) checkBlackHole(g *Gate, kind pla.Kind, eventType string) (policies.Mode, *wire.Refusal) {
	return s.judged.CheckBlackHole(floodwatch.Claim{Kind: kind, Type: eventType, Policy: g.Policy(), Traffic: &g.traffic, Schemas: g})
}

// advertised is what one connection has advertised.
type advertised struct {
	whole   map[string]int // advertisements without a filter, by type
	filters filter.ByType[*Claim]
	current filter.Indexes[*Claim] // those for the type last loaded
	hits    []*Claim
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
		return
	}
	a.whole[c.Type]--
	if a.whole[c.Type] == 0 {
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
	a.current = a.filters.For(a.current[:0], eventType)
	return a.whole[event.AnyType] > 0
}

func (a *advertised) match(e event.Event, by *filter.Signer) bool {
	a.hits = a.current.Match(a.hits[:0], e, by)
	return len(a.hits) > 0
}
