package lists

import (
	"encoding/hex"
	"math"
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/quota"
	"github.com/weir-relay/weir/pla"
)

// The quotas, in bytes, of one relay's reports, and of one organisation's. An organisation
// has that much for its proofs, and again for the opinions that the policy does not trust.
const (
	signerQuota = 4 << 20
	rootQuota   = 8 << 20
)

// A Report is what another relay lists under one subject. It replaces the one before.
type Report struct {
	Signer  identity.ID   `json:"signer"`
	Name    string        `json:"name"`
	Root    identity.ID   `json:"root"`
	Chain   string        `json:"chain"`
	Subject pla.StreamID  `json:"subject"`
	Seq     uint64        `json:"seq"`
	Expiry  time.Time     `json:"expiry"`
	Entries []ReportEntry `json:"charges,omitempty"`
	// From and To are the signed times of a flood, if its evidence has been verified.
	// The one entry is then its publisher.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
}

// A ReportEntry is one listing in a report.
type ReportEntry struct {
	Key    string    `json:"key"`
	Public string    `json:"public,omitempty"` // the listing's public reason
	Reason string    `json:"reason,omitempty"` // for this relay's admins only
	Until  time.Time `json:"until,omitzero"`
}

func (e ReportEntry) equal(other ReportEntry) bool {
	return e.Key == other.Key && e.Public == other.Public && e.Until.Equal(other.Until)
}

// A keptReport stays for as long as it, or a report that it replaced, could be replayed.
type keptReport struct {
	Report
	Forget time.Time     `json:"forget"`
	Lifted []ReportEntry `json:"lifted,omitempty"` // by an admin here

	name    string // of its record
	stored  bool
	adopted []Key // under which [Manager.adopted] has its entries
}

func (r *Report) proven() bool { return !r.To.IsZero() }

// charges returns who pays for a report. A trusted signer may take its organisation past the limit.
func (m *Manager) charges(r *keptReport) []quota.Charge {
	if r == nil {
		return nil
	}
	size := 512 + len(r.Chain)
	for _, e := range r.Entries {
		size += 64 + len(e.Key) + len(e.Public) + len(e.Reason)
	}
	root := quota.Charge{Account: quota.Account{Root: r.Root, Quota: "opinions"}, Amount: size, Limit: rootQuota}
	if r.proven() {
		root.Quota = "proofs"
	}
	if m.trusts(r.Signer) {
		root.Limit = math.MaxInt
	}
	return []quota.Charge{{Account: quota.Account{ID: r.Signer}, Amount: size, Limit: signerQuota}, root}
}

func (m *Manager) trusts(signer identity.ID) bool {
	return slices.Contains(m.setup.Policy.Load().Mesh.TrustListings, signer)
}

// AddReport keeps a report and adopts what counts of it, unless a later one is held or its signer
// is over its quota.
func (m *Manager) AddReport(now time.Time, given Report) {
	end, _ := m.beginChange(now)
	defer end()
	r := &keptReport{Report: given, Forget: given.Expiry, name: given.Signer.String() + "." + hex.EncodeToString(given.Subject[:])}
	old := m.reports[r.name]
	if old != nil && old.Seq >= r.Seq {
		return
	}
	if m.ledger.Overdraft(now, m.charges(r), m.charges(old)) != nil {
		m.setup.Log.Warn("a relay has used up its room for listings, so some are not adopted", "id", r.Signer)
		if old == nil {
			return
		}
		r.Entries, r.Chain = nil, ""
	}
	if old != nil {
		r.Lifted = slices.DeleteFunc(old.Lifted, func(e ReportEntry) bool { return !slices.ContainsFunc(r.Entries, e.equal) })
		if old.Forget.After(r.Forget) {
			r.Forget = old.Forget
		}
	}
	if m.trusts(r.Signer) || r.proven() || old != nil && old.stored {
		m.setup.Records.LogFailure(m.saveReport(r))
	}
	m.setReport(now, r.name, r)
}

func (m *Manager) saveReport(r *keptReport) error {
	r.stored = true
	return m.storedReports.Put(r.name, *r)
}

func (m *Manager) readReport(name string, r *keptReport) (changed bool, _ error) {
	if r != nil {
		r.name, r.stored = name, true
	}
	m.setReport(time.Now(), name, r)
	return false, nil
}

// setReport replaces a report in memory, or removes it if r is nil.
func (m *Manager) setReport(now time.Time, name string, r *keptReport) {
	if old := m.reports[name]; old != nil {
		m.ledger.Refund(m.charges(old))
		m.dropAdoptions(old)
		delete(m.reports, name)
	}
	if r != nil {
		m.reports[name] = r
		m.ledger.Pay(m.charges(r))
		m.adopt(now, r)
	}
}

// pruneReports forgets old reports and pardons.
func (m *Manager) pruneReports(now time.Time) error {
	for name, r := range m.reports {
		if now.Before(r.Forget) {
			continue
		}
		if r.stored {
			if err := m.storedReports.Delete(name); err != nil {
				return err
			}
		}
		m.setReport(now, name, nil)
	}
	for id, at := range m.pardons {
		if now.Sub(at) > maxEvidenceAge+24*time.Hour {
			if err := m.storedPardons.Delete(id.String()); err != nil {
				return err
			}
			delete(m.pardons, id)
		}
	}
	return nil
}
