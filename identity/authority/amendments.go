package authority

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

// maxToldBytes keeps the amendments in a trust bundle within a notice.
const maxToldBytes = 24 << 10

// An amendment is a change of terms. A credential's step has all of those up to its own Revision.
type amendment struct {
	admin.Amendment
	Revision int64 `json:"revision"`      // its time in Unix milliseconds, and higher than any before
	Ours     bool  `json:"ours,omitzero"` // an admin on record made it
}

// amendments are those of each id and invite, oldest first. They are replaced, never changed.
type amendments map[string][]amendment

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

func (a *Authority) inheritAmendments(old, next identity.ID) *wire.Refusal {
	if list := a.amendments[old.String()]; list != nil {
		return a.setAmendments(next.String(), list)
	}
	return nil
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

// told returns the latest, for a trust bundle, and the revision of the latest that it leaves out.
func (all amendments) told() (latest amendments, forgotten int64) {
	latest, room := amendments{}, maxToldBytes
	for _, entry := range slices.SortedFunc(maps.Keys(all), func(x, y string) int { return cmp.Or(cmp.Compare(all.revision(y), all.revision(x)), cmp.Compare(x, y)) }) {
		text, _ := json.Marshal(all[entry]) // it was read from JSON
		room -= len(entry) + len(text)
		if room < 0 {
			return latest, all.revision(entry)
		}
		latest[entry] = all[entry]
	}
	return latest, 0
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
	return t.amendments.pendingFor(cred) != nil || t.bundle.Amendments.pendingFor(cred) != nil
}

// demoted reports whether the admin role has been taken from a party in cred's chain since it was signed.
func (t *Trust) demoted(cred *identity.Credential) bool {
	return slices.ContainsFunc(slices.Concat(t.amendments.pendingFor(cred), t.bundle.Amendments.pendingFor(cred)), func(next amendment) bool {
		return next.Names("roles") && !slices.Contains(next.Terms.Roles, identity.RoleAdmin)
	})
}

// lostIssuer reports whether the issuer role has been taken from a delegate above h.
func (t *Trust) lostIssuer(h *holder) bool {
	for i, entry := range h.Under {
		if i == 0 || strings.HasPrefix(entry, inviteEntry("")) { // the root, or an invite
			continue
		}
		entries := []string{entry}
		if i+1 < len(h.Under) && strings.HasPrefix(h.Under[i+1], inviteEntry("")) {
			entries = h.Under[i : i+2] // a delegate's invite follows its id
		}
		if t.amendments.endsRole(entries, identity.RoleIssuer) || t.bundle.Amendments.endsRole(entries, identity.RoleIssuer) {
			return true
		}
	}
	return false
}

// endsRole reports whether the latest change to the roles of some entries leaves one out.
func (all amendments) endsRole(entries []string, role identity.Role) bool {
	for _, next := range slices.Backward(all.pending(entries, 0)) {
		if next.Names("roles") {
			return !slices.Contains(next.Terms.Roles, role)
		}
	}
	return false
}

func (all amendments) pendingFor(cred *identity.Credential) (list []amendment) {
	if len(all) == 0 || !cred.OfOwnOrganisation() {
		return nil
	}
	for _, s := range cred.Steps() {
		list = append(list, all.pending(entriesOf(&s), s.Revision)...)
	}
	return list
}
