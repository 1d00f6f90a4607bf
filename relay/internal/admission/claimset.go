package admission

import (
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/floodwatch"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
)

// A claimSet is one identity's claims of one kind, over all its connections.
// Those that are exempt from black-hole checks are only counted.
type claimSet struct {
	judged              floodwatch.Union[*Claim]
	count, text, stored int
	serial              uint64          // of the latest claim
	reported            map[string]bool // types whose standing breadth the operator has been told of
	reads               map[Read]*Claim // that have ended, and are among those judged
	reader              identity.ID     // whose those are
	lapsed              map[uint64]lapse
	// passedBelow has the serial up to which claims have passed on a type. It is for claims whose
	// own type has no sample to pass on, such as "*".
	passedBelow   map[string]uint64
	lastJudgement judgement
}

// add returns the finding, if the claim makes the set a black hole.
func (s *claimSet) add(g *Gate, c *Claim) (policies.Mode, *wire.Refusal) {
	s.tally(c, 1)
	if c.exempt {
		return policies.Off, nil
	}
	c.passed = c.passed || s.hasLapsed(c)
	s.enter(g, c)
	spared := func(string) bool { return c.passed }
	b := s.check(g, c, false, spared)
	if b.Mode == policies.Enforce && !c.passed && s.isCovered(c) {
		c.passed = true
		b = s.check(g, c, false, spared)
	}
	if b.Mode != policies.Enforce && !c.passed {
		s.endGrace(c)
		s.notePass(c, b)
	}
	return b.Mode, s.explainReads(c, b.Refusal)
}

func (s *claimSet) remove(c *Claim) {
	s.tally(c, -1)
	if !c.exempt {
		s.leave(c)
	}
}

// enter and leave change the claims that are judged together.
func (s *claimSet) enter(g *Gate, c *Claim) {
	s.serial++
	c.serial, c.policy = s.serial, g.Policy()
	s.judged.Add(c.Type, c, c.localFilter())
}

func (s *claimSet) leave(c *Claim) {
	s.judged.Remove(c.Type, c)
	if c.ended() {
		delete(s.reads, c.read)
	}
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

// check judges the set's claims on the type of c. Unless the policy says otherwise, a finding on a
// type where they have passed is only observed.
func (s *claimSet) check(g *Gate, c *Claim, standing bool, passed func(eventType string) bool) floodwatch.Breadth {
	claim := g.claimOn(c.Kind, c.Type)
	claim.Standing = standing
	claim.Spared = func(name string) bool { return !g.cutsStanding(name) && passed(name) }
	switch {
	case c.remote != nil:
		claim.Publisher = c.remote.publisher.ID
	case c.Kind == pla.KindAdvertisement:
		claim.Publisher, claim.Local = c.peer.Credential().Signer().ID, true
	}
	return s.judged.CheckBlackHole(*claim)
}

func (g *Gate) claimOn(kind pla.Kind, eventType string) *floodwatch.Claim {
	return &floodwatch.Claim{Kind: kind, Type: eventType, Policy: g.Policy(), Traffic: &g.traffic, Schemas: g}
}

// advertised is what one connection has advertised.
type advertised struct {
	whole, filtered filter.ByType[*Claim]
	current         filter.Indexes[*Claim] // those for the type last loaded
	hits            []*Claim
	// The latest to be cut, for the events that were on their way.
	cutType string
	cutFor  *wire.Refusal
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
