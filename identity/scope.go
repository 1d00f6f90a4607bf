package identity

import (
	"iter"
	"slices"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
)

// A Scope is what a chain grants for one type. In each step, the grants whose
// type includes that one count, and any of them may pass an event; the event
// must pass every step. The zero Scope allows nothing.
type Scope struct {
	typ string
	// unions has the filters of each step that has no unfiltered grant.
	unions                [][]*filter.Filter
	granted, wide, exempt bool
	partner               *partnerScope // or nil
}

// A direction is the verb that a list of grants permits.
type direction string

const (
	publishing  direction = "publish"
	subscribing direction = "subscribe to"
)

func (c Claims) grants(d direction) []Grant {
	if d == publishing {
		return c.Publish
	}
	return c.Subscribe
}

// PublishScope returns what the holder may publish of a type. It reports
// false if some step has no grant that includes the whole type.
func (c *Credential) PublishScope(typ string) (Scope, bool) {
	s, granted := c.scope(publishing, typ)
	if len(s.unions) == 0 {
		return s, granted
	}
	if own := c.own().apply(s.unions); own != nil {
		s.unions = own
	}
	return s, granted
}

// SubscribeScope returns what the holder may receive of a type. It reports
// false if some step has no grant that includes the whole type.
func (c *Credential) SubscribeScope(typ string) (Scope, bool) {
	return c.scopeOfOthers(subscribing, typ)
}

// CarryScope returns what a relay may carry of a type: what it may receive, or else what it may publish.
func (c *Credential) CarryScope(typ string) (Scope, bool) {
	if s, granted := c.SubscribeScope(typ); granted {
		return s, true
	}
	return c.scopeOfOthers(publishing, typ)
}

// grants yields the grants of each step from the top down. A vouch is the first step.
func (c *Credential) grants(d direction) iter.Seq[[]Grant] {
	return func(yield func([]Grant) bool) {
		more := c.root.limit == nil || yield(c.root.limit)
		for i := len(c.steps) - 1; i >= 0 && more; i-- {
			more = yield(c.steps[i].held.grants(d))
		}
	}
}

func (c *Credential) scope(d direction, typ string) (Scope, bool) {
	s := Scope{typ: typ, granted: true, wide: true, exempt: true}
	for grants := range c.grants(d) {
		var union []*filter.Filter
		var unfiltered, wide bool
		for _, g := range grants {
			if !event.Includes(g.Type, typ) {
				continue
			}
			wide = wide || g.Wide
			if g.Filter == nil {
				unfiltered = true
			} else {
				union = append(union, g.Filter)
			}
		}
		if !unfiltered {
			if len(union) == 0 {
				return Scope{}, false
			}
			s.unions = append(s.unions, union)
		}
		// The first step that is not wide settles the exemption. Its issuer
		// could have given it a whole feed, so may vouch for its filters.
		if s.wide && !wide {
			s.wide, s.exempt = false, !unfiltered
		}
	}
	return s, true
}

// Allows reports whether the event, signed by the given party, is in the scope.
func (s Scope) Allows(e event.Event, by *filter.Signer) bool {
	if s.partner != nil {
		return s.allowsForPartner(e, by)
	}
	return s.everyStep(func(f *filter.Filter) bool { return f.Match(e, by) })
}

// Cost is the [filter.Filter.Cost] of [Scope.Allows].
func (s Scope) Cost() (cost int) {
	for _, f := range slices.Concat(s.unions...) {
		cost += f.Cost()
	}
	return cost
}

// SearchCost is likewise its [filter.Filter.SearchCost].
func (s Scope) SearchCost() (cost int) {
	for _, f := range slices.Concat(s.unions...) {
		cost += f.SearchCost()
	}
	return cost
}

// Cover returns one filter that matches all of the scope, and perhaps more.
func (s Scope) Cover() *filter.Filter {
	if len(s.unions) == 0 {
		return nil
	}
	if s.partner != nil {
		s.unions = s.partner.unions
	}
	var texts []string
	for _, f := range s.unions[len(s.unions)-1] {
		texts = append(texts, "("+f.String()+")")
	}
	f, _ := filter.Parse(strings.Join(texts, " OR ")) // if that is too large, nil matches everything
	return f
}

// Unions returns, in our names, the filters of each step that has any. An event in the scope matches one of each.
func (s Scope) Unions() [][]*filter.Filter {
	if s.partner != nil {
		return slices.Clone(s.partner.unions)
	}
	return slices.Clone(s.unions)
}

// Overlaps reports whether some event that matches f may be in the scope. It
// can answer a wrong yes, never a wrong no.
func (s Scope) Overlaps(f *filter.Filter) bool {
	return s.everyStep(func(g *filter.Filter) bool { return g.Overlaps(f) })
}

func (s Scope) everyStep(passes func(*filter.Filter) bool) bool {
	for _, union := range s.unions {
		if !slices.ContainsFunc(union, passes) {
			return false
		}
	}
	return s.granted
}

// Covers reports whether every event that matches f is in the scope. It can
// answer a wrong no, never a wrong yes.
func (s Scope) Covers(f *filter.Filter) bool {
	for _, union := range s.unions {
		if !filter.CoveredBy(f, union...) {
			return false
		}
	}
	return s.granted
}

// Wide reports whether every step has a wide grant for the type.
func (s Scope) Wide() bool { return s.wide }

// Exempt reports whether the holder is free of black-hole checks: the scope is
// wide, or the step nearest the root that is not wide has only filtered grants.
// So an issuer that is not exempt cannot make anyone so by adding a filter.
func (s Scope) Exempt() bool { return s.exempt }

// String returns the scope in the form of a grant, for messages.
func (s Scope) String() string {
	if !s.granted {
		return "nothing"
	}
	var steps []string
	for _, union := range s.unions {
		var texts []string
		for _, f := range union {
			texts = append(texts, f.String())
		}
		if text := strings.Join(texts, " OR "); !slices.Contains(steps, text) {
			steps = append(steps, text)
		}
	}
	switch len(steps) {
	case 0:
		return s.typ
	case 1:
		return s.typ + ": " + steps[0]
	}
	return s.typ + ": (" + strings.Join(steps, ") AND (") + ")"
}

// Types returns, in order, the broadest types of which the holder may publish or receive
// something, as narrowed by the whole chain.
func (c *Credential) Types() []string {
	var named []string
	for _, d := range []direction{publishing, subscribing} {
		for grants := range c.grants(d) {
			for _, g := range grants {
				if _, granted := c.scope(d, g.Type); granted {
					named = append(named, g.Type)
				}
			}
		}
	}
	slices.Sort(named)
	var types []string
	for _, name := range named {
		if !slices.ContainsFunc(types, func(parent string) bool { return event.Includes(parent, name) }) {
			types = append(types, name)
		}
	}
	return types
}
