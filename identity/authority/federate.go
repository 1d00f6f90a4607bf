package authority

import (
	"crypto/ed25519"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

type trustedRoot struct {
	admin.Trusted
	Ours bool `json:"ours,omitzero"` // an admin on record added it
}

var errNoVoucher = wire.Refuse(wire.NotGranted, "this relay's home has no issuer that can vouch for a root; ask the relay of the home that `weir init` made, which tells those linked to it")

// AddTrust vouches for another organisation's root.
func (a *Authority) AddTrust(c admin.Caller, other admin.Trusted) ([]admin.Trusted, *wire.Refusal) {
	unlock, r := a.lockFor(c)
	defer unlock()
	if r != nil {
		return nil, r
	}
	t := a.Trust()
	if t.Voucher() == nil {
		return nil, errNoVoucher
	}
	other.Root, other.Former = identity.IDOf(other.Key), nil
	shown := other
	// A successor that is followed already changes the terms of its organisation. The name must
	// agree, since a root can name any key as its successor.
	for _, known := range t.Trusted() {
		if first := a.trusted[known.FirstRoot()]; known.HasRoot(other.Root.String()) && known.Name == other.Name && !t.revoked.Has(first.Root.String()) {
			other.Root, other.Key = first.Root, first.Key
		}
	}
	_, known := a.trusted[other.Root]
	vouch, err := t.issuer.Vouch(other.Key, other.Name, other.Types, other.Wide, c.Now)
	switch {
	case err != nil:
		return nil, wire.Refuse(wire.Invalid, "%v", err)
	case slices.ContainsFunc(t.Roots.Keys(), func(own ed25519.PublicKey) bool { return identity.IDOf(own) == other.Root }):
		return nil, wire.Refuse(wire.Invalid, "that is this organisation's own root; add the one that the other organisation's `weir trust export` prints")
	case t.revoked.Has(other.Root.String()):
		return nil, wire.Refuse(wire.Revoked, "that root was revoked here, which cannot be undone")
	case len(other.Name) > 64:
		return nil, wire.Refuse(wire.Invalid, "the name is longer than 64 bytes; choose a shorter one")
	case len(strings.Join(t.Statements, ""))+len(vouch) > maxStatementBytes && (!known || len(vouch) > 4<<10):
		return nil, wire.Refuse(wire.TooLarge, "the relay vouches for as many roots and types as its greeting can hold; remove one first")
	}
	if r := a.checkPartnerName(c.Now, other); r != nil {
		return nil, r
	}
	record := trustedRoot{other, a.onRecord(c)}
	if r := a.db.Refusal(a.tables.trusted.Put(other.Root.String(), record)); r != nil {
		return nil, r
	}
	a.trusted[other.Root] = record
	a.db.Audit(c.Entry("trust", fmt.Sprintf("the root %s %q for %q, wide %t", other.Root, other.Name, other.Types, other.Wide)))
	return []admin.Trusted{shown}, a.db.Refusal(a.updateTrust(c.Now))
}

// RemoveTrust stops vouching for a root, with those that it has succeeded or that succeed it.
func (a *Authority) RemoveTrust(c admin.Caller, target admin.Target) ([]admin.Trusted, *wire.Refusal) {
	unlock, r := a.lockFor(c)
	defer unlock()
	if r != nil {
		return nil, r
	}
	if a.Trust().Voucher() == nil {
		return nil, errNoVoucher
	}
	named := slices.DeleteFunc(a.Trust().Trusted(), func(other admin.Trusted) bool {
		return target.Target == "" || !other.HasRoot(target.Target) && other.Name != target.Target
	})
	if len(named) != 1 {
		return nil, wire.Refuse(wire.Invalid, "no one trusted root is called %.80q; give an id from `weir trust list`", target.Target)
	}
	other := named[0]
	if r := a.distrust(other.FirstRoot()); r != nil {
		return nil, r
	}
	a.db.Audit(c.Entry("distrust", fmt.Sprintf("the root %s %q", other.Root, other.Name)))
	return []admin.Trusted{other}, a.db.Refusal(a.updateTrust(c.Now))
}

func (a *Authority) distrust(root identity.ID) *wire.Refusal {
	r := a.db.Refusal(a.tables.trusted.Delete(root.String()))
	if r == nil {
		delete(a.trusted, root)
	}
	return r
}
