package authority

import (
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
)

// This file says what a relay leaves to the one that has the organisation's issuer.

// Enrols reports whether an enrolment is for this relay's own issuer. A delegate's relay takes only its own invites.
func (a *Authority) Enrols(e *wire.Enrolment) bool {
	t := a.Trust()
	if t.issuer == nil || t.Voucher() != nil || t.issuerDated.IsZero() {
		return t.issuer != nil
	}
	a.writing.Lock()
	defer a.writing.Unlock()
	return e.Secret != nil || a.invites[e.Invite] != nil || e.Invite == "" && e.OIDC == nil && a.setup.Policy.Load().Enrolment.Open
}

// RenewalElsewhere returns from when the issuer's relay should be asked to renew cred, which is zero
// for at once. It reports false if that is no matter for another relay.
func (t *Trust) RenewalElsewhere(cred *identity.Credential) (due time.Time, elsewhere bool) {
	if !cred.OfOwnOrganisation() {
		// Another organisation's relay may have no other way to its issuer.
		return cred.Expires(), cred.Has(identity.RoleRelay) && !t.Revoked(cred)
	}
	steps := cred.Steps()
	below, top := steps[:len(steps)-1], steps[len(steps)-1]
	// A delegate's relay renews its own holders, but not to terms that the organisation's issuer has changed.
	if own, _ := t.stepsBelowIssuer(cred); own != nil && t.bundle.Amendments.pendingFor(cred) == nil || t.Voucher() != nil || len(below) == 0 || slices.ContainsFunc(below, t.revokes) {
		return due, false
	}
	issuer := identity.IDOf(top.Key)
	_, rootReplaced := t.Roots.Ends(cred.Root())
	if rootReplaced || t.revoked.Has(issuer.String()) || issuer == t.issuerID && top.IssuedAt.Before(t.issuerDated) || t.Outdated(cred) || t.namesFormerKey(cred) ||
		slices.ContainsFunc(steps[1:], func(s identity.Step) bool { return !t.replaced[identity.IDOf(s.Key)].IsZero() }) {
		return due, true
	}
	due = cred.Expires()
	for i := range below {
		if at := renewalTime(&below[i]); at.Before(due) {
			due = at
		}
		// Its terms may be among the changes that the trust bundle has no room for.
		if forgotten := time.UnixMilli(t.bundle.Forgotten); !below[i].IssuedAt.After(forgotten.Add(time.Second)) {
			due = forgotten
		}
	}
	return due, true
}

// Settled reports false while the relay has yet to hear whom its organisation trusts under a new root or issuer.
func (t *Trust) Settled(now time.Time) bool {
	steps := t.Self.Steps()
	return t.Voucher() != nil || t.issuerDated.IsZero() || t.Self.ValidAt(now) == nil && !t.issuerDated.Before(steps[len(steps)-1].IssuedAt)
}

func (t *Trust) revokes(s identity.Step) bool {
	return slices.ContainsFunc(entriesOf(&s), t.revoked.Has)
}

// entriesOf returns what a revocation or a change of terms can call a step's holder.
func entriesOf(s *identity.Step) []string {
	if s.Invite == "" {
		return []string{identity.IDOf(s.Key).String()}
	}
	return []string{identity.IDOf(s.Key).String(), inviteEntry(s.Invite)}
}
