package authority

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

// Revoke revokes an identity, an issuer or an invite, with all that is below it.
func (a *Authority) Revoke(c admin.Caller, target admin.Target) ([]admin.Revoked, *wire.Refusal) {
	unlock, r := a.lockFor(c)
	defer unlock()
	if r != nil {
		return nil, r
	}
	done, entries, r := a.resolveRevocation(target.Target)
	if r != nil {
		return nil, r
	}
	t, revoked := a.Trust(), identity.Revocations{}.With(entries...)
	switch {
	case revoked.Check(t.Self) != nil:
		return nil, wire.Refuse(wire.Invalid, "that would revoke this relay itself; to replace its issuer, use `weir rotate issuer`")
	case revoked.Check(c.Credential) != nil:
		return nil, wire.Refuse(wire.Invalid, "that would revoke the admin who asks; use another admin, or `weir rotate`")
	}
	entries = slices.DeleteFunc(entries, t.revoked.Has)
	if len(entries) > 0 {
		if r := a.addRevocation(causeBy(c.Now, c.Credential, target.Reason), entries...); r != nil {
			return nil, r
		}
		if err := a.updateTrust(c.Now); err != nil {
			return nil, a.db.Refusal(err)
		}
		a.db.Audit(c.Entry("revoke", strings.TrimSuffix(fmt.Sprintf("the %s %q, %s: %.200s", done.Kind, done.Name, done.ID, target.Reason), ": ")))
	}
	done.Holders = len(a.register.where(func(h *holder) bool { return h.coveredBy(revoked.Has) }))
	done.Unsigned = t.Revoker() == nil
	if id, err := identity.ParseID(done.ID); err == nil && done.Unsigned {
		done.Credential = a.register.get(id).Shown
	}
	return []admin.Revoked{done}, nil
}

func (h *holder) coveredBy(revoked func(entry string) bool) bool {
	return revoked(h.ID.String()) || slices.ContainsFunc(h.Under, revoked)
}

// resolveRevocation finds what a target names, and the entries that revoke it. A party goes with
// every key that it has had, since a thief may have been the one to rotate.
func (a *Authority) resolveRevocation(target string) (admin.Revoked, []string, *wire.Refusal) {
	ofInvite := func(id, name string) (admin.Revoked, []string, *wire.Refusal) {
		return admin.Revoked{Kind: "invite", ID: id, Name: name}, []string{inviteEntry(id)}, nil
	}
	// Labels come before names, which any issuer can choose. An invite is forgotten a
	// month after it ends, but its holders live on.
	if i := a.invites[target]; i != nil {
		return ofInvite(i.ID, i.Name)
	}
	if label, found := a.findRule(target); found {
		return ofInvite(label, strings.TrimPrefix(label, jobPrefix))
	}
	if target != "" && len(a.register.where(func(h *holder) bool { return h.EnrolledBy == target })) > 0 {
		return ofInvite(target, "")
	}
	id, found, r := a.Find(target)
	if r != nil {
		return admin.Revoked{}, nil, r
	}
	if !found {
		if i, _ := a.findInvite(target); i != nil {
			return ofInvite(i.ID, i.Name)
		}
		// A relay that did not make an invite knows its label only from credentials.
		if admin.IsRevocation(inviteEntry(target)) && len(a.register.where(func(h *holder) bool { return h.Invite == target })) > 0 {
			return ofInvite(target, "")
		}
		return admin.Revoked{}, nil, a.unknownTarget(target)
	}
	h := a.register.get(id)
	done := admin.Revoked{Kind: "identity", ID: id.String(), Name: h.Name}
	if slices.Contains(h.Roles, identity.RoleIssuer) {
		done.Kind = "issuer"
	}
	var entries []string
	for _, id := range a.Lineage(id) {
		entries = append(entries, id.String())
	}
	return done, entries, nil
}

// isLive reports whether a holder can connect, now or by renewing.
func (a *Authority) isLive(h *holder) bool {
	state := a.state(time.Now(), h)
	return state == "valid" || state == "renewable"
}

// noteIssued takes in the homes that `weir issue` has made.
func (a *Authority) noteIssued(h *home.Home) {
	if h != nil {
		for _, cred := range h.Issued(func(id identity.ID) bool { return a.register.get(id).Origin != "" }) {
			a.register.noteOrigin(cred)
		}
	}
}

func (a *Authority) state(now time.Time, h *holder) string {
	t := a.Trust()
	// A holder on record moves from a stolen issuer to the new one.
	revoked := func(entry string) bool {
		id, _ := identity.ParseID(entry)
		return t.revoked.Has(entry) && (h.Origin == "" || !t.retired[id].Stolen)
	}
	switch {
	case t.revoked.Has(h.ID.String()) || slices.ContainsFunc(h.Under, revoked) || t.revokedAtHome(h):
		return "revoked"
	case h.replaced():
		return "replaced"
	case h.Naming.Name != "" && !t.Roots.Trusts(h.Naming.Root), t.lostIssuer(h):
		return "untrusted"
	case now.Before(h.Expires):
		return "valid"
	case now.Before(h.RenewUntil):
		return "renewable"
	default:
		return "expired"
	}
}

// revokedAtHome reports whether h is of another organisation, which has revoked it.
func (t *Trust) revokedAtHome(h *holder) bool {
	root, err := identity.ParseID(h.Share)
	return err == nil && h.coveredBy(func(entry string) bool { return t.partners[root].Has(identity.RevokedUnder(root, entry)) })
}

// Holders returns every known identity, in the order in which their credentials end.
func (a *Authority) Holders(now time.Time) (list []admin.Holder) {
	a.noteIssued(a.Trust().home)
	filled := 0
	a.register.forgetJobs(now)
	for _, h := range a.register.all() {
		if filled < maxFilled && a.fillTerms(&h) {
			filled++
		}
		list = append(list, a.shown(now, &h))
	}
	slices.SortFunc(list, func(x, y admin.Holder) int {
		return cmp.Or(x.Expires.Compare(y.Expires), strings.Compare(x.Name, y.Name))
	})
	return list
}

// Extend lets a holder renew for longer.
func (a *Authority) Extend(c admin.Caller, e admin.Extension) ([]admin.Holder, *wire.Refusal) {
	unlock, r := a.lockFor(c)
	defer unlock()
	if r != nil {
		return nil, r
	}
	id, found, r := a.Find(e.Target)
	if r == nil && !found {
		r = a.unknownTarget(e.Target)
	}
	if r == nil && !a.register.has(id) {
		r = wire.Refuse(wire.Invalid, "the relay has not seen %s; `weir ids` lists those that it has", id)
	}
	if r == nil {
		r = a.checkRevival(c.Now, id)
	}
	until := c.Now.Add(e.Renewable.Duration()).UTC().Truncate(time.Second)
	if r == nil {
		r = a.save(id, func(h *holder) { h.Extended, h.RenewUntil = true, until })
	}
	if r != nil {
		return nil, r
	}
	a.changed = true // its connections may have a renewal due
	h := a.register.get(id)
	a.db.Audit(c.Entry("extend", fmt.Sprintf("%q, %s, may renew until %s", h.Name, id, until.Format(time.RFC3339))))
	return []admin.Holder{a.shown(c.Now, &h)}, nil
}
