package identity

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// An Identity is all that a party needs to connect.
type Identity struct {
	Key        ed25519.PrivateKey
	Credential *Credential // for Key
	Roots      Roots       // what the party trusts
}

// IssueFromRoot makes a credential of one step, signed by a root.
func IssueFromRoot(root ed25519.PrivateKey, holder ed25519.PublicKey, c Claims) (*Credential, error) {
	public, err := publicOf(root)
	if err != nil {
		return nil, err
	}
	if c, err = prepare(holder, c); err != nil {
		return nil, err
	}
	token, err := signToken(root, IDOf(public), holder, c)
	if err != nil {
		return nil, err
	}
	return NewRoots(public).verify(token)
}

// Issue makes a credential one step below id's own.
//
// It refuses what id plainly cannot give: a role, a type or a wide grant that
// it lacks, a domain outside its own, or anything once it has expired. A rate
// or a life beyond id's is no error; the chain narrows it.
func (id *Identity) Issue(holder ed25519.PublicKey, c Claims) (*Credential, error) {
	public, err := publicOf(id.Key)
	if err != nil {
		return nil, err
	}
	issuer := id.Credential
	if issuer == nil || !issuer.Key().Equal(public) {
		return nil, errors.New("the issuer has no credential for its key; use the key and the credential of one home")
	}
	if c, err = prepare(holder, c); err != nil {
		return nil, err
	}
	if err := issuer.canGive(c); err != nil {
		return nil, err
	}
	token, err := signToken(id.Key, issuer.ID(), holder, c)
	if err != nil {
		return nil, err
	}
	// Reading it back as anyone else would ensures that they can.
	return Roots{[]anchor{issuer.root}}.verify(token + tokenSeparator + issuer.chain)
}

// prepare fills in defaults, and refuses claims that nobody could give.
func prepare(holder ed25519.PublicKey, c Claims) (Claims, error) {
	if err := checkKey(holder); err != nil {
		return c, fmt.Errorf("the holder's key: %w", err)
	}
	for _, role := range c.Roles {
		if role.unknown() {
			return c, fmt.Errorf("%q is not a role; use relay, admin or issuer", role)
		}
	}
	for _, d := range []direction{publishing, subscribing} {
		if _, err := decodeGrants(encodeGrants(c.grants(d))); err != nil {
			return c, err
		}
	}
	if c.IssuedAt.IsZero() {
		c.IssuedAt = time.Now()
	}
	if c.Domain != "." {
		c.Domain = strings.ToLower(strings.TrimSuffix(c.Domain, "."))
	}
	c.Allowance = c.Allowance.WithDefaults()
	return c, c.check()
}

// canGive spares the holder a credential that would not do what it says.
// Nothing rests on it: readers narrow a chain whatever its issuers claim.
func (c *Credential) canGive(claims Claims) error {
	if !c.Has(RoleIssuer) {
		return fmt.Errorf("%q is not an issuer; use an identity that has the issuer role", c.Name())
	}
	if err := c.ValidAt(claims.IssuedAt); err != nil {
		return fmt.Errorf("the issuer cannot sign: %w", err)
	}
	if len(c.steps) == maxChainTokens {
		return fmt.Errorf("%q ends a chain of %d tokens, the longest allowed; use an issuer above it", c.Name(), maxChainTokens)
	}
	for _, role := range claims.Roles {
		if !c.Has(role) {
			return fmt.Errorf("the issuer %q lacks the %s role, so cannot give it; use an issuer that has it", c.Name(), role)
		}
	}
	for _, d := range []direction{publishing, subscribing} {
		for _, g := range claims.grants(d) {
			switch s, ok := c.scope(d, g.Type); {
			case !ok:
				return fmt.Errorf("the issuer %q may not %s %s, so cannot grant that; choose among its own grants, %q",
					c.Name(), d, g.Type, c.steps[0].grants(d))
			case g.Wide && !s.Wide():
				return fmt.Errorf("the issuer %q has no wide grant to %s %s, so cannot give one; leave out wide", c.Name(), d, g.Type)
			case !s.Overlaps(g.Filter) && !namesHolder(g) && !slices.ContainsFunc(c.steps, step.namesHolder):
				return fmt.Errorf("the issuer %q may %s only %q, which shares no event with %q; choose a filter within it", c.Name(), d, s, g)
			}
		}
	}
	return nil
}

// A Step is one token of a chain.
type Step struct {
	Key ed25519.PublicKey
	Claims
	// Proxied says that the issuer directly below the root signed it, in its own issuer's stead.
	Proxied bool
}

// Steps returns a copy of the chain's steps, the holder's first.
func (c *Credential) Steps() []Step {
	steps := make([]Step, len(c.steps))
	for i, s := range c.steps {
		steps[i] = Step{slices.Clone(s.key), s.clone(), s.proxied}
	}
	return steps
}

// Reissue signs a whole chain below id's own step, given with the holder first. So
// an issuer can renew the holders of those it has delegated to, without their keys;
// the holders stay below them, and within their grants and budgets. Only an issuer
// directly below a root can reissue more than one step.
func (id *Identity) Reissue(steps []Step) (*Credential, error) {
	if _, err := publicOf(id.Key); err != nil {
		return nil, err
	}
	if id.Credential == nil || len(steps) == 0 {
		return nil, errors.New("reissuing needs an issuer's credential and at least one step")
	}
	chain, parent := id.Credential.chain, id.Credential.ID()
	for _, s := range slices.Backward(steps) {
		claims, err := prepare(s.Key, s.Claims)
		if err != nil {
			return nil, err
		}
		token, err := signToken(id.Key, parent, s.Key, claims)
		if err != nil {
			return nil, fmt.Errorf("signing for %q: %w", s.Name, err)
		}
		chain, parent = token+tokenSeparator+chain, IDOf(s.Key)
	}
	return Roots{[]anchor{id.Credential.root}}.verify(chain)
}
