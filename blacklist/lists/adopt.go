package lists

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
)

// maxEvidenceAge holds whatever the policy says, so that pardons can be forgotten.
const maxEvidenceAge = 30 * 24 * time.Hour

// A pardon voids the evidence of every flood that had begun by its time.
type pardon struct {
	ID   identity.ID `json:"id"`
	Time time.Time   `json:"time"`
}

// An adoption is an entry of a report that counts here.
type adoption struct {
	Listing
	entry  ReportEntry
	report *keptReport
}

// adoptions are those of one key, by their report, which can repeat the key.
type adoptions map[*keptReport][]adoption

func (all adoptions) live(now time.Time) (live []adoption) {
	for _, some := range all {
		live = append(live, some...)
	}
	return slices.DeleteFunc(live, func(a adoption) bool { return !a.Live(now) })
}

func longestFirst(x, y adoption) int {
	return cmp.Or(y.Until.Compare(x.Until), cmp.Compare(x.report.name, y.report.name))
}

// ReviewReports judges other relays' reports again, for when a relay may have been revoked.
func (m *Manager) ReviewReports(now time.Time) {
	end, _ := m.beginChange(now)
	defer end()
	m.reviewReports(now)
}

func (m *Manager) reviewReports(now time.Time) {
	for _, r := range m.reports {
		m.adopt(now, r)
	}
}

// adopt works out which entries of one report count. The mesh list follows when the change ends.
func (m *Manager) adopt(now time.Time, r *keptReport) {
	m.dropAdoptions(r)
	if len(r.Entries) == 0 || !r.proven() && !m.believes(now, r) {
		return
	}
	if !r.stored {
		m.setup.Records.LogFailure(m.saveReport(r))
	}
	for _, e := range r.Entries {
		l, ok := m.listingFor(now, r, e)
		if !ok {
			continue
		}
		if m.adopted[l.Key] == nil {
			m.adopted[l.Key] = adoptions{}
		}
		m.adopted[l.Key][r] = append(m.adopted[l.Key][r], adoption{l, e, r})
		m.readopted[l.Key], r.adopted = true, append(r.adopted, l.Key)
	}
}

func (m *Manager) dropAdoptions(r *keptReport) {
	for _, key := range r.adopted {
		delete(m.adopted[key], r)
		m.readopted[key] = true
	}
	r.adopted = nil
}

// readopt judges again the reports that list a key.
func (m *Manager) readopt(now time.Time, key Key) {
	for r := range maps.Clone(m.adopted[key]) {
		m.adopt(now, r)
	}
}

// updateMeshList lists each key whose adoptions have changed on the terms that last longest.
func (m *Manager) updateMeshList(now time.Time) {
	var add []Listing
	var remove []Key
	for key := range m.readopted {
		old, listed := m.table.Get(admin.MeshList, key)
		if live := m.adopted[key].live(now); len(live) == 0 {
			delete(m.adopted, key)
			if listed {
				remove = append(remove, key)
			}
		} else if best := slices.MinFunc(live, longestFirst); old.Reasons() != best.Reasons() || !old.Until.Equal(best.Until) {
			add = append(add, best.Listing)
		}
	}
	// Ranging over a cleared map would cost what it once held.
	m.readopted = map[Key]bool{}
	if len(add)+len(remove) > 0 {
		m.table.Change(admin.MeshList, add, remove)
		m.changed = true
	}
}

// believes reports whether a report's signer is trusted, and still in good standing.
func (m *Manager) believes(now time.Time, r *keptReport) bool {
	if !m.trusts(r.Signer) {
		return false
	}
	cred := m.setup.Authority.Verify(r.Chain)
	return cred != nil && m.setup.Authority.Trust().Refuse(now, cred) == nil
}

// listingFor returns the listing that a report's entry comes to here, if any.
func (m *Manager) listingFor(now time.Time, r *keptReport, e ReportEntry) (l Listing, _ bool) {
	key, err := ParseKey(e.Key)
	if err != nil || slices.ContainsFunc(r.Lifted, e.equal) {
		return l, false
	}
	id, err := identity.ParseID(key.ID)
	if err == nil && (id == m.setup.Authority.Trust().Self.ID() || m.setup.Authority.IsAdmin(id)) {
		return l, false
	}
	ends := []time.Time{r.Expiry}
	if !e.Until.IsZero() {
		ends = append(ends, e.Until)
	}
	if r.proven() {
		if !r.From.After(m.pardons[id]) {
			return l, false
		}
		ends = append(ends, r.To.Add(min(maxEvidenceAge, time.Duration(m.setup.Policy.Load().Ladder.List))))
	}
	l = Listing{Key: key, Reason: e.Public, Note: e.Reason, Until: slices.MinFunc(ends, time.Time.Compare).UTC()}
	return l, now.Before(l.Until)
}

// liftAdopted takes a target's own entries off the mesh list. An opinion stays off until its
// relay changes it, and evidence until there is a new flood.
func (m *Manager) liftAdopted(o *order) (err error) {
	keys, lifted, latest := o.target.keys(o.target.party.Keys), map[*keptReport]bool{}, o.Now
	for _, key := range keys {
		o.outcome.Removed = append(o.outcome.Removed, m.adoptedFindings(o.Now, key)...)
		for _, a := range m.adopted[key].live(o.Now) {
			if r := a.report; !r.proven() {
				r.Lifted, lifted[r] = append(r.Lifted, a.entry), true
			} else if r.From.After(latest) {
				latest = r.From // the publisher's clock is ahead
			}
		}
	}
	for r := range lifted {
		err = errors.Join(err, m.saveReport(r))
	}
	for _, id := range o.target.party.Keys {
		m.pardons[id] = latest
		err = errors.Join(err, m.storedPardons.Put(id.String(), pardon{id, latest}))
	}
	for _, key := range keys {
		m.readopt(o.Now, key)
	}
	return err
}

func (m *Manager) readPardon(name string, p *pardon) (changed bool, _ error) {
	if p == nil {
		id, err := identity.ParseID(name)
		delete(m.pardons, id)
		return false, err
	}
	m.pardons[p.ID] = p.Time
	m.readopt(time.Now(), idKey(p.ID))
	return false, nil
}

// adoptedFindings returns a finding for each relay that is behind an entry of the mesh list. It needs m.mu.
func (m *Manager) adoptedFindings(now time.Time, key Key) (all []admin.Finding) {
	for _, a := range slices.SortedFunc(slices.Values(m.adopted[key].live(now)), longestFirst) {
		f := Found{a.Listing, admin.MeshList}.finding(admin.FromList)
		f.From, f.FromName, f.Proven = a.report.Signer, a.report.Name, a.report.proven()
		all = append(all, f)
	}
	return all
}
