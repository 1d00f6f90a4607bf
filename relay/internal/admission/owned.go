package admission

import (
	"iter"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/schema"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

// Owned is the types that have an owner. Its methods must be quick, and safe for concurrent use.
type Owned interface {
	// Schema returns what events of a type must fit, or nil, and when they may start.
	Schema(eventType string) (_ *schema.Checker, start time.Time)
	// Visible yields the schema of a type and then of those below it, as far as an identity may
	// discover them. It yields none if the type itself has none, and nil in place of too many.
	Visible(eventType string, to *identity.Credential) iter.Seq[*schema.Checker]
	// NotePublisher is told who advertises or publishes a type, so that nobody else can claim its name.
	NotePublisher(now time.Time, by *identity.Credential, eventType string)
}

func (g *Gate) notePublisher(now time.Time, by *identity.Credential, eventType string) {
	if g.setup.Owned != nil {
		g.setup.Owned.NotePublisher(now, by, eventType)
	}
}

// rulesFor adds what a type's owner has declared, unless the policy declares a schema itself.
func (g *Gate) rulesFor(policy *policies.Policy, eventType string) (rules policies.Rules, checker *schema.Checker, start time.Time) {
	rules = policy.For(eventType)
	checker = g.checkerOf(rules.Schema)
	if checker == nil && g.setup.Owned != nil {
		checker, start = g.setup.Owned.Schema(eventType)
	}
	rules.Schema = checker.Declared()
	return rules, checker, start
}

// Declared returns a type's schema, from the policy or from its owner, or nil.
func (g *Gate) Declared(eventType string) *event.Schema {
	rules, _, _ := g.rulesFor(g.Policy(), eventType)
	return rules.Schema
}

// checkerOf takes a schema of the policy, or nil.
func (g *Gate) checkerOf(s *event.Schema) *schema.Checker {
	if s == nil {
		return nil
	}
	made, ok := g.checkers.Load(s)
	if !ok {
		made, _ = g.checkers.LoadOrStore(s, schema.NewChecker(s))
	}
	return made.(*schema.Checker)
}

// PolicySchema returns the schema that the policy declares for a type, or nil.
func (g *Gate) PolicySchema(eventType string) *schema.Checker {
	return g.checkerOf(g.Policy().For(eventType).Schema)
}

// ForgetType drops what floodwatch has learned of a type that has ended. What it began to learn
// before the type was claimed stays, or a claim for a second would wipe any name's memory.
func (g *Gate) ForgetType(eventType string, claimed time.Time) {
	g.traffic.Forget(eventType, claimed)
	g.detector.Forget(eventType, claimed)
}

// checkSpelling tells a client of a filter that fits neither the schema of its type nor that
// of any subtype, and so would wait in silence.
func (p *Peer) checkSpelling(policy *policies.Policy, c *Claim) *wire.Refusal {
	if c.Filter == nil {
		return nil
	}
	if err := schema.Advise(c.Filter, p.schemasUnder(policy, c.Type)); err != nil {
		return wire.Refuse(wire.Schema, "the filter does not fit the schema of %s: %v", c.Type, err)
	}
	return nil
}

// schemasUnder yields the schema of a type, if it has one, and then those of its subtypes.
func (p *Peer) schemasUnder(policy *policies.Policy, eventType string) iter.Seq[*schema.Checker] {
	return func(yield func(*schema.Checker) bool) {
		g, found := p.gate, false
		offer := func(s *schema.Checker) bool { found = true; return yield(s) }
		if own := g.checkerOf(policy.For(eventType).Schema); own != nil {
			if !offer(own) {
				return
			}
		} else if g.setup.Owned != nil {
			for s := range g.setup.Owned.Visible(eventType, p.Credential()) {
				if !offer(s) {
					return
				}
			}
		}
		if !found {
			return
		}
		for _, name := range policy.TypeNames() {
			if name == eventType || !event.Includes(eventType, name) {
				continue
			}
			if s := g.checkerOf(policy.For(name).Schema); s != nil && !yield(s) {
				return
			}
		}
	}
}
