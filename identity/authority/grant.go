package authority

import (
	"cmp"
	"crypto/ed25519"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

// Grant changes the terms of an identity or an invite. Credentials with the old terms are renewed as soon as they are shown.
func (a *Authority) Grant(c admin.Caller, request admin.Amendment) ([]admin.Amended, *wire.Refusal) {
	unlock, r := a.lockFor(c)
	defer unlock()
	if r != nil {
		return nil, r
	}
	t := a.Trust()
	if t.issuer == nil {
		return nil, errNoIssuer
	}
	target, entries, r := a.resolveRevocation(request.Target)
	if r != nil {
		return nil, r
	}
	holders := a.holdersOf(entries)
	if r := cmp.Or(a.checkTarget(c, target, &request), checkAmendment(c.Now, t, &request)); r != nil {
		return nil, r
	}
	request.Target = ""
	next := amendment{request, max(c.Now.UnixMilli(), a.amendments.latest()+1), a.onRecord(c)}
	if r := a.addAmendment(next, entries, holders); r != nil {
		return nil, r
	}
	a.db.Audit(c.Entry("grant", fmt.Sprintf("the %s %q, %s: %.600s", target.Kind, target.Name, target.ID, auditText(&request))))
	done := admin.Amended{Kind: target.Kind, ID: target.ID, Name: target.Name, Holders: len(slices.DeleteFunc(holders, holder.replaced))}
	return []admin.Amended{done}, a.db.Refusal(a.buildTrust(c.Now))
}

func (a *Authority) holdersOf(entries []string) []holder {
	return a.register.where(func(h *holder) bool {
		return slices.Contains(entries, h.ID.String()) || h.Share == "" && slices.Contains(entries, inviteEntry(h.Invite))
	})
}

func (a *Authority) checkTarget(c admin.Caller, target admin.Revoked, request *admin.Amendment) *wire.Refusal {
	t, entry := a.Trust(), inviteEntry(target.ID)
	if target.Kind != "invite" {
		entry = target.ID
	}
	id, _ := identity.ParseID(target.ID)
	h := a.register.get(id)
	ours := slices.ContainsFunc(h.Under, func(above string) bool {
		issuer, _ := identity.ParseID(above)
		return issuer == t.issuer.Credential.ID() || t.retired[issuer].ID != identity.ID{}
	})
	demotes := request.Names("roles") && !slices.Contains(request.Terms.Roles, identity.RoleAdmin)
	switch {
	case isJob(target.ID) || h.Share == jobShare:
		return errJob
	case h.Custodian != "" && len(request.Terms.Roles) > 0:
		return wire.Refuse(wire.Invalid, "%.80q is a device, and a device can have no role; leave out --role", request.Target)
	case t.revoked.Has(entry):
		return wire.Refuse(wire.Invalid, "%.80q is revoked, which cannot be undone; invite it anew", request.Target)
	case id == t.Self.ID() || id == t.issuer.Credential.ID():
		return wire.Refuse(wire.Invalid, "this relay and its issuer keep the terms that they have; name another party")
	case h.Name != "" && !ours: // an id that is unknown here may be that of a delegate's holder at another relay
		return wire.Refuse(wire.Invalid, "%.80q is not under this relay's issuer; ask its own operator", request.Target)
	case demotes && identity.Revocations{}.With(entry).Check(c.Credential) != nil:
		return wire.Refuse(wire.Invalid, "that would take the admin role from the admin who asks; use another admin")
	default:
		return nil
	}
}

// checkAmendment finds now what would otherwise fail at each renewal.
func checkAmendment(now time.Time, t *Trust, request *admin.Amendment) *wire.Refusal {
	if len(request.Named) == 0 || slices.ContainsFunc(request.Named, func(term string) bool { return !slices.Contains(admin.Amendable, term) }) {
		return wire.Refuse(wire.Invalid, "name the terms to change, from among %s", strings.Join(admin.Amendable, ", "))
	}
	claims := identity.Claims{Name: "trial", IssuedAt: now, Expires: now.Add(time.Hour), Allowance: identity.Allowance{Events: 1}}
	err := request.Apply(&claims)
	if err == nil {
		trial, _, _ := ed25519.GenerateKey(nil)
		_, err = t.issuer.Issue(trial, claims)
	}
	if err != nil {
		return wire.Refuse(wire.Invalid, "%v", err)
	}
	return nil
}

func auditText(request *admin.Amendment) string {
	var values map[string]jsontext.Value
	text, _ := json.Marshal(request.Terms) // it was read from JSON
	_ = json.Unmarshal(text, &values)
	var changes []string
	for _, term := range request.Named {
		changes = append(changes, term+" "+cmp.Or(string(values[term]), "none"))
	}
	return strings.Join(changes, ", ")
}

// addAmendment needs a.writing.
func (a *Authority) addAmendment(next amendment, entries []string, holders []holder) *wire.Refusal {
	if next.Names("renewable") {
		until := time.UnixMilli(next.Revision).Add(next.Terms.Renewable.Duration()).UTC().Truncate(time.Second)
		for _, h := range holders {
			r := a.checkRevival(time.UnixMilli(next.Revision), h.ID)
			if r != nil && !r.Temporary && !slices.Contains(entries, h.ID.String()) {
				continue // the others under the invite are extended
			} else if r != nil {
				return r
			}
			if r := a.save(h.ID, func(h *holder) { h.Extended, h.RenewUntil = true, until }); r != nil {
				return r
			}
		}
	}
	// What an admin on record has decided must outlast what a thief may have.
	overwritten := func(old amendment) bool {
		return (next.Ours || !old.Ours) && !slices.ContainsFunc(old.Named, func(term string) bool { return !next.Names(term) })
	}
	for _, entry := range entries {
		if r := a.setAmendments(entry, append(slices.DeleteFunc(slices.Clone(a.amendments[entry]), overwritten), next)); r != nil {
			return r
		}
	}
	for _, h := range holders {
		a.register.note(h.ID, h.Share, func(h *holder) { h.describeAmendment(&next.Amendment) })
	}
	return nil
}
