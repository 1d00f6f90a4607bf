package identity

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// ErrUntrusted is wrapped by errors about a credential that is malformed,
// forged, from an unknown root or not yet valid.
var ErrUntrusted = errors.New("credential not trusted")

const (
	maxChainSize   = 64 << 10
	maxChainTokens = 4
	tokenSeparator = "~"
)

// A publicKey is a public key that has passed checkKey, with its id.
type publicKey struct {
	key ed25519.PublicKey
	id  ID
}

func newPublicKey(key ed25519.PublicKey) publicKey { return publicKey{slices.Clone(key), IDOf(key)} }

// Roots is an immutable set of trust anchors: the public keys at which a chain
// may end. The zero Roots trusts nobody.
type Roots struct {
	anchors []anchor
}

// An anchor is a root: one of our own, or another's that our issuer vouches for.
type anchor struct {
	publicKey
	successor ID
	end       time.Time // when its successor has wholly taken over, or its vouch is over

	limit   []Grant // what another's root is trusted for
	name    string  // and what the voucher calls it
	voucher *Credential
	former  bool      // the voucher says that it was our own
	first   ID        // of the organisation's roots, the one that we trusted first
	until   time.Time // the end of the vouch, which holds for its successors too
}

func (r Roots) find(id ID) int {
	return slices.IndexFunc(r.anchors, func(a anchor) bool { return a.id == id })
}

func (r Roots) publicKeys() []publicKey {
	keys := make([]publicKey, len(r.anchors))
	for i, a := range r.anchors {
		keys[i] = a.publicKey
	}
	return keys
}

// NewRoots returns the set of the given keys. It leaves out any that is
// malformed or for which anyone could sign.
func NewRoots(keys ...ed25519.PublicKey) Roots {
	var r Roots
	for _, key := range keys {
		if checkKey(key) == nil && r.find(IDOf(key)) < 0 {
			r.anchors = append(r.anchors, anchor{publicKey: newPublicKey(key)})
		}
	}
	return r
}

// Keys returns a copy of the keys given to [NewRoots], in order, then their successors.
func (r Roots) Keys() (keys []ed25519.PublicKey) {
	for _, a := range r.anchors {
		if a.limit == nil {
			keys = append(keys, slices.Clone(a.key))
		}
	}
	return keys
}

// Verify checks the structure and every signature of a chain, as written by
// [Credential.String]. Its errors wrap [ErrUntrusted].
//
// It does not look at the time. The caller must also call
// [Credential.ValidAt], with the present or with the time of a signature.
func (r Roots) Verify(chain string) (*Credential, error) {
	c, err := r.verify(chain)
	if err != nil {
		return nil, fmt.Errorf("%w: %w; get a credential from an issuer under a root that both sides trust", ErrUntrusted, err)
	}
	return c, nil
}

func (r Roots) verify(chain string) (*Credential, error) {
	tokens, err := splitChain(chain)
	if err != nil {
		return nil, err
	}

	// Going down from the root, a stranger's chain fails at its first token.
	var root anchor
	signers := r.publicKeys()
	steps := make([]step, len(tokens))
	payloads := make([]*payload, len(tokens))
	for i, token := range slices.Backward(tokens) {
		top := i == len(tokens)-1
		p, signer, err := openToken(token, signers)
		if id, ok := errors.AsType[unknownSignerError](err); ok && top {
			return nil, fmt.Errorf("its chain ends at the unknown root %s", ID(id))
		} else if err != nil {
			return nil, err
		}
		parent := signer.id
		if top {
			root, signers = r.anchors[r.find(signer.id)], nil
		} else {
			parent = steps[i+1].id
		}
		steps[i].proxied = signer.id != parent
		if p.Issuer != parent.String() {
			return nil, errors.New("a token's iss is not the next key in the chain")
		}
		// Any issuer can put another's key below itself. If it could also sign in
		// that key's stead, it could pose as that issuer and spend its budget.
		if steps[i].proxied && signer.id != steps[len(steps)-1].id {
			return nil, errors.New("a token is signed in its issuer's stead, which only the issuer directly below the root may do")
		}
		if steps[i].publicKey, err = p.holder(); err != nil {
			return nil, err
		}
		if i > 0 && !slices.Contains(p.Roles, RoleIssuer) {
			return nil, fmt.Errorf("%.64q signed a token but is not an issuer", p.Name)
		}
		payloads[i], signers = p, append(signers, steps[i].publicKey)
	}

	for i, p := range slices.Backward(payloads) {
		if steps[i].Claims, err = p.claims(); err != nil {
			return nil, err
		}
	}
	return newCredential(chain, root, steps, r.prefixes())
}

func splitChain(chain string) ([]string, error) {
	switch {
	case chain == "":
		return nil, errors.New("it is empty")
	case len(chain) > maxChainSize:
		return nil, fmt.Errorf("its chain takes %d bytes, and the limit is %d", len(chain), maxChainSize)
	case strings.Count(chain, tokenSeparator) >= maxChainTokens:
		return nil, fmt.Errorf("its chain has more than %d tokens", maxChainTokens)
	case strings.ContainsFunc(chain, strayRune):
		// Even strict base64 decoding skips line breaks.
		return nil, errors.New("it has a character that no token can have")
	}
	return strings.Split(chain, tokenSeparator), nil
}

func strayRune(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("-_.~", r)
}
