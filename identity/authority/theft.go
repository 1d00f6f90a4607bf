package authority

import (
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

// revokeStolenIssuers deals with each stolen issuer that is not yet revoked. It needs a.writing.
func (a *Authority) revokeStolenIssuers(now time.Time, k *keys) error {
	revoked := identity.Revocations{}.With(a.revocations.own...)
	for id, retired := range k.retired {
		if retired.Stolen && !revoked.Has(id.String()) {
			if r := a.revokeStolenIssuer(now, k, id); r != nil {
				return r
			}
		}
	}
	return nil
}

// revokeStolenIssuer ends what a thief may have made or stolen too: open invites, roots trusted
// and terms changed by an admin of its making, and the other admins. The issuer's revocation comes last,
// so that after a crash all of it is done again.
func (a *Authority) revokeStolenIssuer(now time.Time, k *keys, issuer identity.ID) *wire.Refusal {
	for _, i := range a.invites {
		if r := a.cancel(i); r != nil {
			return r
		}
	}
	for _, root := range a.trusted {
		if root.Ours {
			continue
		}
		if r := a.distrust(root.Root); r != nil {
			return r
		}
	}
	if r := a.dropAmendments(func(_ string, old *amendment) bool { return !old.Ours }); r != nil {
		return r
	}
	operator, entries := k.home.Credential(), []string{issuer.String()}
	for _, h := range a.register.all() {
		origin, err := k.home.Roots().Verify(h.Origin)
		if err == nil && a.wasMadeAdmin(origin) && !k.isCurrent(origin) && h.ID != operator.ID() {
			entries = append(entries, h.ID.String())
		}
	}
	r := a.addRevocation(causeBy(now, operator, "the issuer was stolen"), entries...)
	if r == nil {
		a.db.Audit(admin.AuditEntry{Time: now, By: operator.ID(), Name: operator.Name(), Action: "revoke", Detail: "the stolen issuer " + issuer.String()})
	}
	return r
}

// wasMadeAdmin goes by the issuer's records, since a credential that a holder has shown may be the thief's.
func (a *Authority) wasMadeAdmin(origin *identity.Credential) bool {
	return origin.Has(identity.RoleAdmin) || slices.ContainsFunc(a.amendments.pending(entriesOf(&origin.Steps()[0]), 0), func(change amendment) bool {
		return change.Names("roles") && slices.Contains(change.Terms.Roles, identity.RoleAdmin)
	})
}
