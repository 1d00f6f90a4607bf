package identity

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
)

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
	return Roots{anchors: []anchor{id.Credential.root}}.verify(chain)
}
