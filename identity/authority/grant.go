package authority

import (
	"cmp"
	"crypto/ed25519"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

// maxRevised keeps a trust bundle within a notice.
const maxRevised = 256

// An amendment is a change of terms. A credential's step has all of those up to its own Revision.
type amendment struct {
	admin.Amendment
	Revision int64 `json:"revision"`      // its time in Unix milliseconds, and higher than any before
	Ours     bool  `json:"ours,omitzero"` // an admin on record made it
}

// amendments are those of each id and invite, oldest first. They are replaced, never changed.
type amendments map[string][]amendment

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
	holders := a.register.where(func(h *holder) bool {
		return slices.Contains(entries, h.ID.String()) || h.Share == "" && slices.Contains(entries, inviteEntry(h.Invite))
	})
	if r := cmp.Or(a.checkTarget(c, target, &request), checkAmendment(c.Now, t, &request)); r != nil {
		return nil, r
	}
	request.Target = ""
	next := amendment{request, max(c.Now.UnixMilli(), a.amendments.latest()+1), a.onRecord(c)}
	if r := a.addAmendment(next, entries, holders); r != nil {
		return nil, r
	}
	a.db.Audit(c.Entry("grant", fmt.Sprintf("the %s %q, %s: %.600s", target.Kind, target.Name, target.ID, describeAmendment(&request))))
	done := admin.Amended{Kind: target.Kind, ID: target.ID, Name: target.Name, Holders: len(slices.DeleteFunc(holders, holder.replaced))}
	return []admin.Amended{done}, a.db.Refusal(a.buildTrust(c.Now))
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
	case t.revoked.Has(entry):
		return wire.Refuse(wire.Invalid, "%.80q is revoked, which cannot be undone; invite it anew", request.Target)
	case id == t.Self.ID() || id == t.issuer.Credential.ID():
		return wire.Refuse(wire.Invalid, "this relay and its issuer keep the terms that they have; name another party")
	case target.Kind != "invite" && !ours:
		return wire.Refuse(wire.Invalid, "this relay's issuer has not issued %.80q, or has not seen it yet; `weir ids` lists those that it knows", request.Target)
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

func describeAmendment(request *admin.Amendment) string {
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
			if r := a.save(h.ID, func(h *holder) { h.Extended, h.RenewUntil = true, until }); r != nil {
				return r
			}
		}
	}
	overwritten := func(old amendment) bool {
		return !slices.ContainsFunc(old.Named, func(term string) bool { return !next.Names(term) })
	}
	for _, entry := range entries {
		if r := a.setAmendments(entry, append(slices.DeleteFunc(slices.Clone(a.amendments[entry]), overwritten), next)); r != nil {
			return r
		}
	}
	return nil
}

// setAmendments needs a.writing.
func (a *Authority) setAmendments(entry string, list []amendment) *wire.Refusal {
	name := strings.ReplaceAll(entry, ":", "-")
	var err error
	if len(list) == 0 {
		err = a.tables.amendments.Delete(name)
	} else {
		err = a.tables.amendments.Put(name, list)
	}
	if err == nil {
		_, err = a.takeAmendments(name, &list)
	}
	return a.db.Refusal(err)
}

func (a *Authority) takeAmendments(name string, list *[]amendment) (bool, error) {
	entry := strings.Replace(name, "-", ":", 1)
	if !a.loading() {
		a.amendments = maps.Clone(a.amendments)
	}
	if list == nil || len(*list) == 0 {
		delete(a.amendments, entry)
	} else {
		a.amendments[entry] = *list
	}
	return true, nil
}

// dropAmendments forgets those that match. It needs a.writing.
func (a *Authority) dropAmendments(match func(entry string, old *amendment) bool) *wire.Refusal {
	for entry, list := range a.amendments {
		kept := slices.DeleteFunc(slices.Clone(list), func(old amendment) bool { return match(entry, &old) })
		if len(kept) == len(list) {
			continue
		}
		if r := a.setAmendments(entry, kept); r != nil {
			return r
		}
	}
	return nil
}

func (all amendments) revision(entry string) int64 {
	if list := all[entry]; len(list) > 0 {
		return list[len(list)-1].Revision
	}
	return 0
}

func (all amendments) latest() (revision int64) {
	for entry := range all {
		revision = max(revision, all.revision(entry))
	}
	return revision
}

// revised returns the latest revisions, for a trust bundle, and the latest of those that it leaves out.
func (all amendments) revised() (revisions map[string]int64, forgotten int64) {
	revisions = map[string]int64{}
	for i, entry := range slices.SortedFunc(maps.Keys(all), func(x, y string) int { return cmp.Or(cmp.Compare(all.revision(y), all.revision(x)), cmp.Compare(x, y)) }) {
		if i == maxRevised {
			return revisions, all.revision(entry)
		}
		revisions[entry] = all.revision(entry)
	}
	return revisions, 0
}

// pending returns the amendments of some entries that are later than a revision, oldest first.
func (all amendments) pending(entries []string, revision int64) (list []amendment) {
	for _, entry := range entries {
		list = append(list, all[entry]...)
	}
	list = slices.DeleteFunc(list, func(old amendment) bool { return old.Revision <= revision })
	slices.SortFunc(list, func(x, y amendment) int { return cmp.Compare(x.Revision, y.Revision) })
	return list
}

// amend gives claims the terms of some entries. With starts, their time for renewals starts now too.
func (all amendments) amend(c *identity.Claims, entries []string, starts bool) {
	for _, next := range all.pending(entries, c.Revision) {
		_ = next.Apply(c) // it has passed checkAmendment
		c.Revision = next.Revision
		if starts && next.Names("renewable") {
			c.RenewUntil = c.IssuedAt.Add(next.Terms.Renewable.Duration())
		}
	}
}

// setsRate reports whether an admin has chosen a party's rate.
func (all amendments) setsRate(s *identity.Step) bool {
	return slices.ContainsFunc(all.pending(entriesOf(s), 0), func(old amendment) bool { return old.Names("rate") })
}

// Outdated reports whether the terms of a party in cred's chain have been changed since it was signed.
func (t *Trust) Outdated(cred *identity.Credential) bool {
	if len(t.amendments)+len(t.bundle.Revised) == 0 || !cred.OfOwnOrganisation() {
		return false
	}
	return slices.ContainsFunc(cred.Steps(), func(s identity.Step) bool {
		return slices.ContainsFunc(entriesOf(&s), func(entry string) bool {
			return s.Revision < max(t.amendments.revision(entry), t.bundle.Revised[entry])
		})
	})
}
