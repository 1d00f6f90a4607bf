package identity

import (
	"slices"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
)

// This file is how a grant reads $publisher, $issuer and $custodian. The names in a chain are those of its own
// organisation, whichever relay or subscriber judges it.

// readings has another reading of each filter in a chain that names a signer.
type readings map[*filter.Filter]*filter.Filter

// apply returns unions with their filters so read, or nil if that changes none.
func (r readings) apply(unions [][]*filter.Filter) (read [][]*filter.Filter) {
	if !slices.ContainsFunc(unions, func(union []*filter.Filter) bool {
		return slices.ContainsFunc(union, func(f *filter.Filter) bool { return r[f] != nil })
	}) {
		return nil
	}
	for _, union := range unions {
		union = slices.Clone(union)
		for i, f := range union {
			if r[f] != nil {
				union[i] = r[f]
			}
		}
		read = append(read, union)
	}
	return read
}

// ownReadings puts the holder in the place of the signer in its publish grants. It goes by its home name, and in
// its own step also by the name that this gives it. So a delegate chooses what its devices call themselves
// only where the grants above it leave that open.
func (c *Credential) ownReadings() readings {
	r := readings{}
	for i := range c.steps {
		names := []*filter.Signer{&c.home}
		if i == 0 {
			names = append(names, &c.portable)
		}
		for _, g := range c.steps[i].held.publish {
			if g.Filter.NamesSigner() {
				r[g.Filter] = g.Filter.For(names...)
			}
		}
	}
	return r
}

// localReadings puts the grants of another organisation's chain in our names.
func (c *Credential) localReadings() readings {
	r := readings{}
	for i := range c.steps {
		for _, g := range slices.Concat(c.steps[i].held.publish, c.steps[i].held.subscribe) {
			if g.Filter.NamesSigner() {
				r[g.Filter], _ = filter.Parse(c.LocalFilter(g.Filter).String()) // so that it is not nil
			}
		}
	}
	return r
}

// OwnFilter returns a filter on the holder's own events of a type, such as an advertisement,
// with the signer read as its grants read it.
func (c *Credential) OwnFilter(eventType string, f *filter.Filter) *filter.Filter {
	bindsName := func(g Grant) bool { return event.Related(g.Type, eventType) && g.Filter.NamesSigner() }
	if slices.ContainsFunc(c.steps[1:], func(s step) bool { return slices.ContainsFunc(s.Publish, bindsName) }) {
		return f.For(&c.home)
	}
	return f.For(&c.home, &c.portable)
}

// HasOneName reports whether the holder and its issuer are called the same here, at home and on links.
func (c *Credential) HasOneName() bool { return c.signer == c.home && c.home == c.portable }

// scopeOfOthers returns a scope that is for the events of any signer.
func (c *Credential) scopeOfOthers(d direction, typ string) (Scope, bool) {
	s, granted := c.scope(d, typ)
	if len(s.unions) > 0 && !c.OfOwnOrganisation() {
		if local := c.local().apply(s.unions); local != nil {
			s.partner = &partnerScope{c.Prefix(), local}
		}
	}
	return s, granted
}

// A partnerScope is for another organisation's grants that name a signer.
type partnerScope struct {
	prefix string
	unions [][]*filter.Filter // in our names, and perhaps wider
}

// allowsForPartner is exact for the partner's own publishers. For others it may say a wrong yes.
func (s Scope) allowsForPartner(e event.Event, by *filter.Signer) bool {
	if !s.Knows(by) {
		return Scope{unions: s.partner.unions, granted: s.granted}.Allows(e, by)
	}
	home := *by
	home.Name, home.IssuerName = by.Name[len(s.partner.prefix):], strings.TrimPrefix(by.IssuerName, s.partner.prefix)
	home.CustodianName = strings.TrimPrefix(by.CustodianName, s.partner.prefix)
	return s.everyStep(func(f *filter.Filter) bool { return f.Match(e, &home) })
}

// Knows reports whether [Scope.Allows] is exact for a signer. It is not where another organisation's grants
// name signers, and the signer is not of that organisation.
func (s Scope) Knows(by *filter.Signer) bool {
	return s.partner == nil || by != nil && strings.HasPrefix(by.Name, s.partner.prefix)
}
