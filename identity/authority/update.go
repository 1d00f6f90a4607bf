package authority

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/lru"
	"github.com/weir-relay/weir/internal/wire"
)

// updateTrust makes a new Trust of the keys and the records. It needs a.writing.
func (a *Authority) updateTrust(now time.Time) error {
	err := a.buildTrust(now)
	if err == nil {
		a.saveFormer()
		a.copyToHome()
	}
	return err
}

// buildTrust is the part of updateTrust that does no I/O.
func (a *Authority) buildTrust(now time.Time) (err error) {
	old, r := a.Trust(), &a.revocations
	if old == nil {
		old = new(Trust)
	}
	t := &Trust{Self: a.keys.self.Credential, keys: a.keys, register: a.register, Log: slices.Clip(r.forClients), own: slices.Clip(r.own)}
	if t.TLS, err = a.keys.self.TLSConfig(); err != nil {
		return err
	}
	t.revoked, t.Digest, t.partners = old.revoked, old.Digest, r.byPartner()
	if len(t.Log) > len(old.Log) {
		t.revoked = old.revoked.With(t.Log[len(old.Log):]...)
		t.Digest = wire.Digest(t.revoked)
	}
	t.amendments, t.issuerID, t.issuerDated = a.amendments, a.learned.Signer, a.learned.Since
	t.bundle, t.replaced = a.learned.TrustBundle, map[identity.ID]time.Time{}
	for _, retired := range t.bundle.Retired {
		// The issuer's relay must stay usable with the keys of its backup, or nobody could replace them.
		if t.Voucher() == nil || !t.holds(retired.ID) {
			t.replaced[retired.ID] = retired.Until
		}
	}
	if t.Voucher() != nil {
		t.bundle = a.ownBundle(now)
	}
	t.basis = fmt.Sprint(t.bundle.Statements, a.learned.Successions)
	for _, other := range t.bundle.Trusted {
		t.basis += fmt.Sprint(other.Root, other.Name, other.Types, other.Wide)
	}
	if old.basis == t.basis && old.home == t.home {
		t.Roots, t.Statements, t.verified = old.Roots, old.Statements, old.verified
	} else {
		t.Roots, t.Statements = a.keys.self.Roots, a.statements(now)
		if t.home != nil || len(t.Statements) > 0 {
			t.Roots, _ = t.Roots.With(now, t.Statements)
		}
		a.register.rename(t.Roots)
		t.verified = lru.NewShared[[sha256.Size]byte, *identity.Credential](maxVerified)
	}
	a.trust.Store(t)
	a.changed = true
	a.changes.Notify()
	return nil
}

// copyToHome serves `weir issue` and `weir verify`; the store has the originals. It
// needs a.writing.
func (a *Authority) copyToHome() {
	t := a.Trust()
	if t.home == nil {
		return
	}
	if err := errors.Join(t.home.SaveStatements(t.Statements), t.home.SaveRevoked(t.revoked)); err != nil {
		a.setup.Log.Warn("cannot note trusted roots and revocations in the home", "error", err)
	}
}

// copyRevocationsToHome copies the revocations alone, which only grow, and so needs no lock.
func (a *Authority) copyRevocationsToHome() {
	if t := a.Trust(); t.home != nil {
		if err := t.home.SaveRevoked(t.revoked); err != nil {
			a.setup.Log.Warn("cannot note revocations in the home", "error", err)
		}
	}
}

func (a *Authority) trustedIDs() []identity.ID {
	return slices.SortedFunc(maps.Keys(a.trusted), compareIDs)
}

func compareIDs(x, y identity.ID) int { return slices.Compare(x[:], y[:]) }

// statements returns the successions that are known, and then the vouches: fresh ones
// if the relay can sign them, else those that it has heard, else those in its home.
func (a *Authority) statements(now time.Time) (statements []string) {
	k := &a.keys
	if k.home != nil {
		statements = slices.Clone(k.home.Statements())
	}
	if k.Voucher() != nil || a.learned.Seq > 0 {
		statements = slices.DeleteFunc(statements, identity.IsVouch)
	}
	statements = identity.MergeStatements(statements, a.learned.Successions)
	if k.Voucher() == nil {
		return append(statements, a.learned.Statements...)
	}
	add := func(s string, err error) {
		if err != nil {
			a.setup.Log.Warn("cannot vouch for a root", "error", err)
			return
		}
		statements = append(statements, s)
	}
	// Those who enrolled under a new root learn of the old one in this way, and need it for as long as its types last.
	for _, root := range k.home.Roots().Keys() {
		if end, replaced := k.home.Roots().Ends(identity.IDOf(root)); replaced {
			add(k.issuer.VouchFormer(root, end))
		}
	}
	for _, id := range a.trustedIDs() {
		add(k.issuer.Vouch(a.trusted[id].Key, a.trusted[id].Name, a.trusted[id].Types, a.trusted[id].Wide, now.Add(vouchLife)))
	}
	// A successor gets a vouch too, for readers that follow only their own root's successions.
	roots, _ := k.self.Roots.With(now, statements)
	for _, id := range a.trustedIDs() {
		for _, key := range roots.Successors(id) {
			add(k.issuer.VouchSuccessor(id, key, a.trusted[id].Name, a.trusted[id].Types, a.trusted[id].Wide, now.Add(vouchLife)))
		}
	}
	return statements
}
