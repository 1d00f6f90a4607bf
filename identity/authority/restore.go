package authority

import (
	"fmt"
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/records"
)

// cancelRestoredInvites ends the open invites of a backup, which may have been spent or cancelled
// since. The mark goes last, so that after a crash it is done again.
func (a *Authority) cancelRestoredInvites(now time.Time) error {
	marks := records.NewTable[bool](a.db, records.RestoreMark)
	if mark, err := marks.Get(""); mark == nil {
		return err
	}
	for _, i := range a.invites {
		if i.state(now, a.Trust()) != "open" {
			continue
		}
		i.Restored = true
		if r := a.cancel(i); r != nil {
			return r
		}
		a.auditOwn(now, "cancel", fmt.Sprintf("the invite %q, %s, which was open in the backup that was restored", i.Name, i.ID))
		a.setup.Log.Warn("cancelled an invite, since it may have been used after the backup; make another with `weir invite`", "name", i.Name, "invite", i.ID)
	}
	return marks.Delete("")
}

// RelearnRoots repeats changes to the trusted roots that the issuer has signed and the store has lost.
func (a *Authority) RelearnRoots(now time.Time, added []admin.Trusted, removed []identity.ID) error {
	if len(added)+len(removed) == 0 {
		return nil
	}
	unlock, _ := a.lock()
	defer unlock()
	for _, root := range removed {
		if r := a.distrust(root); r != nil {
			return r
		}
		a.auditOwn(now, "distrust", fmt.Sprintf("the root %s (relearned from the mesh)", root))
	}
	for _, other := range added {
		record := trustedRoot{Trusted: other}
		if err := a.tables.trusted.Put(other.Root.String(), record); err != nil {
			return err
		}
		a.trusted[other.Root] = record
		a.auditOwn(now, "trust", describeTrusted([]admin.Trusted{other})+" (relearned from the mesh)")
	}
	return a.updateTrust(now)
}

// RelearnRetired takes the replaced keys in a trust bundle of the issuer's own that the store does not know of.
func (a *Authority) RelearnRetired(now time.Time, retired []home.Retired) {
	a.learn(now, func(held *learnedTrust) bool {
		t, all := a.Trust(), slices.Clone(held.Retired)
		for _, old := range retired {
			if hasRetired(t.bundle.Retired, old.ID) || a.register.get(old.ID).replaced() {
				continue
			}
			all = append(all, old)
			if t.holds(old.ID) {
				a.setup.Log.Error("a key in this home was replaced after its backup, and other relays refuse it; restore a later backup, or replace it again with `weir rotate`", "id", old.ID)
			}
		}
		all = latestRetired(all)
		changed := !slices.Equal(all, held.Retired)
		held.Retired = all
		return changed
	})
}

// RelearnAmendments takes the changes of terms in a trust bundle of the issuer's own that the store has lost.
func (a *Authority) RelearnAmendments(now time.Time, bundle TrustBundle) {
	unlock, _ := a.lock()
	defer unlock()
	relearned := false
	for entry, list := range bundle.Amendments {
		for _, next := range list {
			if next.Revision <= a.amendments.revision(entry) || !admin.IsRevocation(entry) {
				continue
			}
			if a.addAmendment(next, []string{entry}, a.holdersOf([]string{entry})) == nil {
				a.auditOwn(now, "grant", fmt.Sprintf("%s: %.600s (relearned from the mesh)", entry, auditText(&next.Amendment)))
				relearned = true
			}
		}
	}
	if relearned {
		a.db.LogFailure(a.buildTrust(now))
	}
}

func hasRetired(retired []home.Retired, id identity.ID) bool {
	return slices.ContainsFunc(retired, func(r home.Retired) bool { return r.ID == id })
}

// holds reports whether a key is the issuer's, the relay's or the operator's.
func (k *keys) holds(id identity.ID) bool {
	return id == k.self.Credential.ID() || k.issuer != nil && id == k.issuer.Credential.ID() || k.home != nil && id == k.home.Credential().ID()
}

func (a *Authority) auditOwn(now time.Time, action, detail string) {
	self := a.Trust().Self
	a.db.Audit(admin.AuditEntry{Time: now.UTC(), By: self.ID(), Name: self.Name(), Action: action, Detail: detail})
}
