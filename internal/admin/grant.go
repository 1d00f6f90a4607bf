package admin

import (
	"slices"

	"github.com/weir-relay/weir/identity"
)

// Grant changes the terms of an identity, or of all under an invite.
const Grant Method[Amendment, Amended] = "grant"

// An Amendment changes some of a target's terms.
type Amendment struct {
	Target string `json:"target,omitempty"`
	Terms  Terms  `json:"terms"`
	// Named are the members of Terms that count, by their names in JSON.
	Named []string `json:"named"`
}

// Amendable are the terms that an [Amendment] can name.
var Amendable = []string{"publish", "subscribe", "wide", "roles", "domain", "rate", "burst", "byte_rate", "ttl", "renewable"}

// Amended says whom an amendment covered.
type Amended struct {
	Kind    string `json:"kind"` // "identity", "issuer" or "invite"
	ID      string `json:"id"`
	Name    string `json:"name,omitempty"`
	Holders int    `json:"identities"` // known ones
}

// Names reports whether a changes a term.
func (a *Amendment) Names(term string) bool { return slices.Contains(a.Named, term) }

// Apply changes the named terms of c, but for how long it may be renewed. New grants are wide if the old ones were,
// and a burst or a byte rate that was its rate's default stays that.
func (a *Amendment) Apply(c *identity.Claims) error {
	next := a.Terms
	if !a.Names("wide") {
		next.Wide = isWide(c)
	}
	given, err := next.Claims(c.IssuedAt)
	if err != nil {
		return err
	}
	if a.Names("publish") {
		c.Publish = given.Publish
	}
	if a.Names("subscribe") {
		c.Subscribe = given.Subscribe
	}
	if a.Names("wide") {
		c.Publish, c.Subscribe = withWide(c.Publish, next.Wide), withWide(c.Subscribe, next.Wide)
	}
	if a.Names("roles") {
		c.Roles = given.Roles
	}
	if a.Names("domain") {
		c.Domain = given.Domain
	}
	if a.Names("ttl") {
		c.Expires = given.Expires
	}
	a.applyRates(&c.Allowance)
	return nil
}

func (a *Amendment) applyRates(to *identity.Allowance) {
	if a.Names("rate") {
		usual := identity.Allowance{Events: to.Events, Bytes: DefaultByteRate(to.Events)}.WithDefaults()
		if to.Burst == usual.Burst {
			to.Burst = 0
		}
		if to.Bytes == usual.Bytes {
			to.Bytes, to.ByteBurst = DefaultByteRate(a.Terms.Rate), 0
		}
		to.Events = a.Terms.Rate
	}
	if a.Names("burst") {
		to.Burst = a.Terms.Burst
	}
	if a.Names("byte_rate") {
		to.Bytes, to.ByteBurst = a.Terms.ByteRate, 0
	}
	*to = to.WithDefaults()
}

func isWide(c *identity.Claims) bool {
	return slices.ContainsFunc(slices.Concat(c.Publish, c.Subscribe), func(g identity.Grant) bool { return g.Wide })
}

func withWide(grants []identity.Grant, wide bool) []identity.Grant {
	grants = slices.Clone(grants)
	for i := range grants {
		grants[i].Wide = wide
	}
	return grants
}

// TermsOf is the reverse of [Terms.Claims].
func TermsOf(c *identity.Claims) Terms {
	t := Terms{
		Name: c.Name, Domain: c.Domain, Roles: c.Roles, Wide: isWide(c), Rate: c.Allowance.Events, Burst: c.Allowance.Burst, ByteRate: c.Allowance.Bytes,
		TTL: Seconds(c.Expires.Sub(c.IssuedAt).Seconds()), Renewable: Seconds(max(0, c.RenewUntil.Sub(c.IssuedAt).Seconds())),
	}
	for _, g := range c.Publish {
		t.Publish = append(t.Publish, g.String())
	}
	for _, g := range c.Subscribe {
		t.Subscribe = append(t.Subscribe, g.String())
	}
	return t
}
