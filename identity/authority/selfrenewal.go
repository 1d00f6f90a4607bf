package authority

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
)

// Adopt takes a renewal of the relay's own credential from a neighbour, and saves it in
// the home. One that is no newer than the credential in use changes nothing.
func (a *Authority) Adopt(now time.Time, chain string) error {
	unlock, _ := a.lock()
	defer unlock()
	changed, err := a.useRenewal(now, chain)
	if changed {
		a.db.LogFailure(a.tables.renewal.Put(renewalName, chain)) // for the cluster's other processes, which have no link
	}
	if err != nil {
		return fmt.Errorf("a neighbour's renewal of this relay's credential: %w", err)
	}
	return nil
}

// useStoredRenewal takes a renewal that another process has stored. One that does not fit is from
// before the home's key or issuer changed.
func (a *Authority) useStoredRenewal(now time.Time) {
	if a.renewal != "" {
		_, _ = a.useRenewal(now, a.renewal)
	}
}

func (a *Authority) useRenewal(now time.Time, chain string) (changed bool, _ error) {
	t := a.Trust()
	cred, err := t.Roots.Verify(chain)
	if err != nil {
		return false, err
	}
	if !renews(cred, t.Self) {
		return false, errors.New("it is for another key or role, or not from this relay's issuer; check who runs that neighbour")
	}
	if !newer(cred, t.Self) {
		return false, nil
	}
	if err := cred.ValidAt(now); err != nil {
		return false, err
	}
	if r := t.Refuse(now, cred); r != nil {
		return false, r
	}
	k := &a.keys
	self := *k.self
	self.Credential = cred
	if k.issuer != nil && k.issuer.Credential.ID() == cred.ID() {
		k.issuer = &self
	}
	k.self = &self
	if k.home != nil {
		if err := k.saveCredential(k.self, cred); err != nil {
			a.setup.Log.Warn("cannot save the relay's renewed credential; it is used until the relay stops", "error", err)
		}
	}
	return true, a.updateTrust(now)
}

// renews reports whether next can be a renewal of a relay's credential. Any delegate or
// other organisation can sign for any key, and could so take the relay under itself.
func renews(next, old *identity.Credential) bool {
	n, o := next.Steps(), old.Steps()
	if _, foreign := next.Voucher(); foreign || next.ID() != old.ID() || !next.Has(identity.RoleRelay) || len(n) != len(o) {
		return false
	}
	return len(n) <= 2 || n[0].Proxied || n[1].Key.Equal(o[1].Key)
}

// newer reports whether next is another credential, in which neither the holder's step
// nor that of the root's issuer is older.
func newer(next, old *identity.Credential) bool {
	n, o := next.Steps(), old.Steps()
	return next.Hash() != old.Hash() && !n[0].IssuedAt.Before(o[0].IssuedAt) && !n[len(n)-1].IssuedAt.Before(o[len(o)-1].IssuedAt)
}

// FormerIdentities returns the relay's identities under replaced roots that have not yet ended. A
// relay that has not heard of the new root can verify no other.
func (t *Trust) FormerIdentities(now time.Time) (former []*identity.Identity) {
	for _, chain := range t.former {
		cred, err := t.Roots.Verify(chain)
		if err != nil || cred.ID() != t.Self.ID() || cred.ValidAt(now) != nil {
			continue
		}
		if _, replaced := t.Roots.Ends(cred.Root()); replaced {
			former = append(former, &identity.Identity{Key: t.Key(), Credential: cred})
		}
	}
	return former
}

// saveFormer keeps the issuer's relay's credential for FormerIdentities, since replacing the
// root overwrites the one in the home. It needs a.writing.
func (a *Authority) saveFormer() {
	k, self := &a.keys, a.keys.self.Credential
	if k.Voucher() == nil || slices.Contains(k.former, self.String()) || a.db.Refusal(a.tables.former.Put(self.Root().String(), self.String())) != nil {
		return
	}
	k.former = append(slices.DeleteFunc(slices.Clone(k.former), func(chain string) bool {
		old, err := a.Trust().Roots.Verify(chain)
		return err != nil || old.Root() == self.Root()
	}), self.String())
}
