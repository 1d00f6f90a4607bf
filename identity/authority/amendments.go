package authority

import (
	"cmp"
	"maps"
	"slices"
	"strings"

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
