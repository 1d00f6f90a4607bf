package authority

import (
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/wire"
)

// The names of the only records in two tables.
const learnedName, renewalName = "trust", "relay"

// tables is what an authority keeps in the store.
type tables struct {
	holders     records.Table[holder]
	invites     records.Table[invite]
	trusted     records.Table[trustedRoot]
	revocations records.Table[revocation] // our own organisation's
	partners    records.Table[revocation] // those of other organisations
	learned     records.Table[learnedTrust]
	amendments  records.Table[[]amendment]
	former      records.Table[string] // the relay's last credential under each root
	renewal     records.Table[string] // of the relay's credential, by a neighbour
}

// load opens the tables and takes them in. It returns their readers, for following.
func (a *Authority) load() ([]records.Reader, error) {
	t := tables{
		holders:     records.NewTable[holder](a.db, "holder."),
		invites:     records.NewTable[invite](a.db, "invite."),
		trusted:     records.NewTable[trustedRoot](a.db, "trusted."),
		revocations: records.NewTable[revocation](a.db, "revocation."),
		partners:    records.NewTable[revocation](a.db, "partner."),
		learned:     records.NewTable[learnedTrust](a.db, "hearsay."),
		amendments:  records.NewTable[[]amendment](a.db, "terms."),
		former:      records.NewTable[string](a.db, "former."),
		renewal:     records.NewTable[string](a.db, "renewal."),
	}
	a.tables = t
	readers := []records.Reader{
		t.invites.Reader(a.takeInvite),
		t.holders.Reader(a.takeHolder), // after the invites, whose uses they count
		a.jobReader(),
		t.trusted.Reader(a.takeTrusted),
		t.partners.Reader(a.takeRevocation),
		t.revocations.Reader(a.takeRevocation),
		t.learned.Reader(overwrite(&a.learned)),
		t.amendments.Reader(a.takeAmendments),
		t.former.Reader(a.takeFormer),
		t.renewal.Reader(overwrite(&a.renewal)),
	}
	return readers, a.db.Load(readers...)
}

// follow takes in a batch that another process of the cluster has stored. A reader reports a
// change if its record bears on what is trusted.
func (a *Authority) follow(read func() (changed bool)) {
	a.writing.Lock()
	defer a.release(func() {})
	if read() {
		now := time.Now()
		a.db.LogFailure(a.buildTrust(now))
		a.useStoredRenewal(now)
		a.copyToHome()
	}
}

// loading reports whether records come from the start, and not from another process.
func (a *Authority) loading() bool { return a.Trust() == nil }

func (a *Authority) takeHolder(name string, h *holder) (bool, error) {
	if h == nil {
		id, _ := identity.ParseID(name)
		a.register.forget(id)
		return false, nil
	}
	stored := *h // h passes to the register, and is then under its lock
	a.noteName(&stored)
	if a.register.take(h) {
		if i := a.invites[stored.EnrolledBy]; i != nil {
			i.Used++
		}
		if stored.Network != "" {
			a.open.count(stored.FirstSeen, stored.Network)
		}
	}
	return stored.replaced(), nil
}

func (a *Authority) takeInvite(id string, i *invite) (bool, error) {
	if i == nil {
		delete(a.invites, id)
		return false, nil
	}
	// A cancelled invite is stored after its holders, and has their count.
	if old := a.invites[i.ID]; old != nil {
		i.Used = max(i.Used, old.Used)
	} else if a.loading() {
		i.Used = 0
	}
	a.invites[i.ID] = i
	return false, nil
}

func (a *Authority) takeTrusted(name string, root *trustedRoot) (bool, error) {
	if root == nil {
		id, _ := identity.ParseID(name)
		delete(a.trusted, id)
	} else {
		a.trusted[root.Root] = *root
	}
	return true, nil
}

// takeRevocation passes over a revocation that this process has heard for itself.
func (a *Authority) takeRevocation(_ string, r *revocation) (bool, error) {
	isNew := func(entry string) bool {
		if r.Root == (identity.ID{}) {
			return !a.Trust().revoked.Has(entry)
		}
		return !a.Trust().partners[r.Root].Has(identity.RevokedUnder(r.Root, entry))
	}
	if r == nil || !a.loading() && !slices.ContainsFunc(r.Entries, isNew) {
		return false, nil
	}
	a.revocations.add(*r)
	return true, nil
}

func (a *Authority) takeFormer(_ string, chain *string) (bool, error) {
	// With an issuer, each process renews the relay's credential for itself, and notes its own.
	if a.loading() {
		a.keys.former = append(a.keys.former, *chain)
	}
	return false, nil
}

// overwrite takes in the only record of a table.
func overwrite[V any](field *V) func(string, *V) (bool, error) {
	return func(_ string, value *V) (bool, error) {
		if value != nil {
			*field = *value
		}
		return value != nil, nil
	}
}

// Backup returns the whole store, between two changes.
func (a *Authority) Backup(c admin.Caller, _ admin.None) ([]admin.Record, *wire.Refusal) {
	a.saveNoted()
	unlock, _ := a.lock()
	defer unlock()
	a.db.Audit(c.Entry("backup", "read the whole store"))
	items, err := a.db.Backup()
	return items, a.db.Refusal(err)
}

// prune forgets invites and holders that have been of no use for a month. It needs
// a.writing.
func (a *Authority) prune(now time.Time) {
	long := now.AddDate(0, -1, 0)
	for id, i := range a.invites {
		if i.Expires.Before(long) && a.db.Refusal(a.tables.invites.Delete(id)) == nil {
			delete(a.invites, id)
		}
	}
	for _, h := range a.register.all() {
		if h.Expires.Before(long) && h.RenewUntil.Before(long) && a.invites[h.EnrolledBy] == nil && a.db.Refusal(a.tables.holders.Delete(h.ID.String())) == nil {
			a.register.forget(h.ID)
		}
	}
	known := map[string]bool{}
	for _, h := range a.register.all() {
		known[h.ID.String()], known[inviteEntry(h.Invite)] = true, true
	}
	for id := range a.invites {
		known[inviteEntry(id)] = true
	}
	_ = a.dropAmendments(func(entry string, old *amendment) bool {
		return !known[entry] && time.UnixMilli(old.Revision).Before(now.AddDate(-1, 0, 0))
	}) // or else the next time
}
