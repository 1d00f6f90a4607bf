package authority

import (
	"cmp"
	"crypto/sha256"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
)

// Revoked is narrower than [Trust.Refuse]: what a key signed before it was replaced still counts.
func (t *Trust) Revoked(c *identity.Credential) bool { return t.revocation(c) != nil }

func (t *Trust) revocation(c *identity.Credential) error {
	return cmp.Or(t.revoked.Check(c), t.partners[c.FirstRoot()].Check(c))
}

// Refuse refuses a verified credential that is revoked, or has a key whose replacement
// has taken over. It leaves the credential's own dates aside.
func (t *Trust) Refuse(now time.Time, c *identity.Credential) *wire.Refusal {
	_, r := t.validUntil(now, c)
	return r
}

// validUntil refuses a chain with a key that is revoked or has been replaced. Otherwise
// it returns when the chain will stop holding.
func (t *Trust) validUntil(now time.Time, cred *identity.Credential) (ends time.Time, _ *wire.Refusal) {
	if err := t.revocation(cred); err != nil {
		return ends, wire.Refuse(wire.Revoked, "%v", err)
	}
	ends = cred.Expires()
	for _, s := range cred.Steps() {
		id := identity.IDOf(s.Key)
		until := t.register.get(id).Until
		if retired, ok := t.retired[id]; ok {
			until = retired.Until
		} else if heard, ok := t.replaced[id]; ok {
			until = heard
		}
		switch {
		case until.IsZero():
		case !now.Before(until):
			return ends, wire.Refuse(wire.Revoked, "the key of %q was replaced, and its overlap ended at %s; use the new key, or get a new credential",
				s.Name, until.UTC().Format(time.RFC3339))
		case until.Before(ends):
			ends = until
		}
	}
	return ends, nil
}

// So many verified chains are kept, each of at most usualChain bytes.
const maxVerified, usualChain = 8192, 4 << 10

// Verify returns the credential in a chain, or nil if its root is not trusted. It remembers
// chains, since several links bring the same ones.
func (a *Authority) Verify(chain string) *identity.Credential {
	t, key := a.Trust(), sha256.Sum256([]byte(chain))
	if cred, known := t.verified.Get(key); known {
		return cred
	}
	cred, err := t.Roots.Verify(chain)
	if err != nil {
		return nil
	}
	if len(chain) <= usualChain {
		t.verified.Add(key, cred)
	}
	return cred
}
