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
	whole, filtered filter.ByType[*Claim]
	current         filter.Indexes[*Claim] // those for the type last loaded
	hits            []*Claim
}

func (a *advertised) setOf(c *Claim) *filter.ByType[*Claim] {
	if c.Filter == nil {
		return &a.whole
	}
	return &a.filtered
}

// load selects a type, and reports whether all of it is advertised.
func (a *advertised) load(eventType string) bool {
	a.current = a.whole.For(a.current[:0], eventType)
	if len(a.current) > 0 {
		return true
	}
	a.current = a.filtered.For(a.current, eventType)
	return false
}

func (a *advertised) match(e event.Event, by *filter.Signer) bool {
	a.hits = a.current.Match(a.hits[:0], e, by)
	return len(a.hits) > 0
}
