package desk

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
)

const (
	pardonKind = "pardon"
	// maxEvidenceAge holds whatever the policy says, so that pardons can be forgotten.
	maxEvidenceAge = 30 * 24 * time.Hour
)

// A pardon voids the evidence of every flood that had begun by its time.
type pardon struct {
	ID   identity.ID `json:"id"`
	Time time.Time   `json:"time"`
}

func (d *Desk) loadPardon(text []byte) error {
	var p pardon
	err := json.Unmarshal(text, &p)
	d.pardons[p.ID] = p.Time
	return err
}

// An adoption is a charge that counts here.
type adoption struct {
	lists.Listing
	charge Charge
	report *filed
}

func (a *adoption) finding() admin.Finding {
	f := finding(admin.FromList, lists.Found{Listing: a.Listing, List: admin.MeshList})
	f.From, f.FromName, f.Proven = a.report.Signer, a.report.Name, a.report.proven()
	return f
}

// Reconsider judges other relays' reports again, for when one may have been revoked.
func (d *Desk) Reconsider(now time.Time) { d.change(now, func() bool { return d.reconsider(now) }) }

// reconsider makes the mesh list anew from the reports, and reports whether it has
// changed. It needs d.writing.
func (d *Desk) reconsider(now time.Time) (changed bool) {
	adopted, believed := map[lists.Key][]adoption{}, map[string]bool{}
	for _, f := range d.reports.filed {
		if len(f.Charges) == 0 || !f.proven() && !d.believes(f, believed) {
			continue
		}
		if !f.stored {
			d.logFault(d.store(f))
		}
		for _, c := range f.Charges {
			if l, ok := d.weigh(now, f, c); ok {
				adopted[l.Key] = append(adopted[l.Key], adoption{l, c, f})
			}
		}
	}
	var listings []lists.Listing
	for key, all := range adopted {
		slices.SortFunc(all, func(x, y adoption) int {
			return cmp.Or(y.Until.Compare(x.Until), cmp.Compare(x.report.key(), y.report.key()))
		})
		old, _ := d.table.Get(admin.MeshList, key)
		changed = changed || old.Reason != all[0].Reason || !old.Until.Equal(all[0].Until)
		listings = append(listings, all[0].Listing)
	}
	if d.adopted = adopted; !changed && len(listings) == d.table.Len(admin.MeshList) {
		return false
	}
	d.table.Replace(admin.MeshList, listings)
	d.noteEnds(listings)
	return true
}

// believes reports whether a report's signer is trusted, and still in good standing.
func (d *Desk) believes(f *filed, byChain map[string]bool) bool {
	if !d.trusts(f.Signer) {
		return false
	}
	if _, known := byChain[f.Chain]; !known {
		trust := d.setup.Authority.Trust()
		cred, err := trust.Roots.Verify(f.Chain)
		byChain[f.Chain] = err == nil && trust.Check(cred) == nil
	}
	return byChain[f.Chain]
}

// weigh returns the listing that a charge comes to here, if any.
func (d *Desk) weigh(now time.Time, f *filed, c Charge) (l lists.Listing, _ bool) {
	key, err := lists.ParseKey(c.Key)
	if err != nil || slices.ContainsFunc(f.Lifted, c.same) {
		return l, false
	}
	id, err := identity.ParseID(key.ID)
	if err == nil && (id == d.setup.Authority.Trust().Self.ID() || d.setup.Authority.IsAdmin(id)) {
		return l, false
	}
	ends := []time.Time{f.Expiry}
	if !c.Until.IsZero() {
		ends = append(ends, c.Until)
	}
	if f.proven() {
		if !f.From.After(d.pardons[id]) {
			return l, false
		}
		ends = append(ends, f.To.Add(min(maxEvidenceAge, time.Duration(d.setup.Policy.Load().Ladder.List))))
	}
	l = lists.Listing{Key: key, Reason: c.Reason, Until: slices.MinFunc(ends, time.Time.Compare).UTC()}
	return l, now.Before(l.Until)
}

// lift takes a target's own entries off the mesh list. An opinion stays off until its
// relay changes it, and evidence until there is a new flood. It needs d.writing.
func (d *Desk) lift(now time.Time, t target, out *admin.Outcome) (err error) {
	lifted, latest := map[string]*filed{}, now
	for _, key := range t.keys(t.party.Keys) {
		for _, a := range d.adopted[key] {
			if now.Before(a.Until) {
				out.Removed = append(out.Removed, a.finding())
			}
			if f := a.report; !f.proven() {
				f.Lifted, lifted[f.key()] = append(f.Lifted, a.charge), f
			} else if f.From.After(latest) {
				latest = f.From // the publisher's clock is ahead
			}
		}
	}
	for f := range maps.Values(lifted) {
		err = errors.Join(err, d.store(f))
	}
	for _, id := range t.party.Keys {
		d.pardons[id] = latest
		err = errors.Join(err, put(d.setup.Store, pardonKind+"."+id.String(), pardon{id, latest}))
	}
	d.reconsider(now)
	return err
}

// attribute gives a finding on the mesh list way to one for each relay that is behind it.
func (d *Desk) attribute(now time.Time, findings []admin.Finding) (all []admin.Finding) {
	d.writing.Lock()
	defer d.writing.Unlock()
	for _, f := range findings {
		if f.Source != admin.FromList || f.List != admin.MeshList {
			all = append(all, f)
			continue
		}
		key, _ := lists.ParseKey(f.Entry)
		for _, a := range d.adopted[key] {
			if now.Before(a.Until) {
				all = append(all, a.finding())
			}
		}
	}
	return all
}
