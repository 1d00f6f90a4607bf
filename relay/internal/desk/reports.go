package desk

import (
	"encoding/hex"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/pla"
)

const (
	reportKind = "report"
	// The room, in bytes, of one relay's reports, and of one organisation's. An organisation
	// has that for its proofs, and again for the opinions that the policy does not trust.
	signerRoom = 4 << 20
	rootRoom   = 8 << 20
)

// A Report is what another relay lists under one subject. It replaces the one before.
type Report struct {
	Signer  identity.ID  `json:"signer"`
	Name    string       `json:"name"`
	Root    identity.ID  `json:"root"`
	Chain   string       `json:"chain"`
	Subject pla.StreamID `json:"subject"`
	Seq     uint64       `json:"seq"`
	Expiry  time.Time    `json:"expiry"`
	Charges []Charge     `json:"charges,omitempty"`
	// From and To are the signed times of a flood, if its evidence has been verified.
	// The one charge is then against its publisher.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
}

// A Charge is one listing in a report.
type Charge struct {
	Key    string    `json:"key"`
	Reason string    `json:"reason,omitempty"`
	Until  time.Time `json:"until,omitzero"`
}

func (c Charge) same(other Charge) bool {
	return c.Key == other.Key && c.Reason == other.Reason && c.Until.Equal(other.Until)
}

// A filed report is kept for as long as it, or one that it replaced, could be replayed.
type filed struct {
	Report
	Forget time.Time `json:"forget"`
	Lifted []Charge  `json:"lifted,omitempty"` // by an admin here
	stored bool
}

func (r *Report) proven() bool { return !r.To.IsZero() }

func (r *Report) key() string {
	return reportKind + "." + r.Signer.String() + "." + hex.EncodeToString(r.Subject[:])
}

func (r *Report) size() int {
	size := 512 + len(r.Chain)
	for _, c := range r.Charges {
		size += 64 + len(c.Key) + len(c.Reason)
	}
	return size
}

// An account is a signer, or an organisation's proofs or opinions.
type account struct {
	id           identity.ID
	root, proven bool
}

// reports holds also those that do not count, since a reload may trust their signer.
type reports struct {
	filed map[string]*filed
	used  map[account]int
}

func (all *reports) charge(r *Report, sign int) {
	for _, a := range []account{{id: r.Signer}, {r.Root, true, r.proven()}} {
		if all.used[a] += sign * r.size(); all.used[a] == 0 {
			delete(all.used, a)
		}
	}
}

func (all *reports) put(f *filed) {
	all.remove(f.key())
	all.filed[f.key()] = f
	all.charge(&f.Report, 1)
}

func (all *reports) remove(key string) {
	if old := all.filed[key]; old != nil {
		all.charge(&old.Report, -1)
		delete(all.filed, key)
	}
}

func (all *reports) fits(r *Report, trusted bool) bool {
	if old := all.filed[r.key()]; old != nil {
		all.charge(&old.Report, -1)
		defer all.charge(&old.Report, 1)
	}
	return all.used[account{id: r.Signer}]+r.size() <= signerRoom &&
		(trusted || all.used[account{r.Root, true, r.proven()}]+r.size() <= rootRoom)
}

func (all *reports) load(text []byte) error {
	f := &filed{stored: true}
	err := json.Unmarshal(text, f)
	all.put(f)
	return err
}

func (d *Desk) trusts(signer identity.ID) bool {
	return slices.Contains(d.setup.Policy.Load().Mesh.TrustListings, signer)
}

// File takes a report, unless a later one is held or its signer has no room left.
func (d *Desk) File(now time.Time, r Report) {
	d.change(now, func() bool {
		f, old, trusted := &filed{Report: r, Forget: r.Expiry}, d.reports.filed[r.key()], d.trusts(r.Signer)
		if old != nil && old.Seq >= r.Seq {
			return false
		}
		if !d.reports.fits(&r, trusted) {
			d.setup.Monitor.Log.Warn("a relay has used up its room for listings, so some are not adopted", "id", r.Signer)
			if f.Charges, f.Chain = nil, ""; old == nil {
				return false
			}
		}
		if old != nil {
			f.stored = old.stored
			f.Lifted = slices.DeleteFunc(old.Lifted, func(c Charge) bool { return !slices.ContainsFunc(f.Charges, c.same) })
			if old.Forget.After(f.Forget) {
				f.Forget = old.Forget
			}
		}
		if d.reports.put(f); !trusted && !r.proven() && !f.stored {
			return false
		}
		d.logFault(d.store(f))
		return d.reconsider(now)
	})
}

func (d *Desk) store(f *filed) error {
	f.stored = true
	return put(d.setup.Store, f.key(), f)
}

// forgetReports needs d.writing.
func (d *Desk) forgetReports(now time.Time) {
	for key, f := range d.reports.filed {
		if now.Before(f.Forget) {
			continue
		}
		if f.stored {
			if err := d.setup.Store.Delete(key); err != nil {
				d.logFault(err)
				return
			}
		}
		d.reports.remove(key)
	}
	for id, at := range d.pardons {
		if now.Sub(at) > maxEvidenceAge+24*time.Hour && d.setup.Store.Delete(pardonKind+"."+id.String()) == nil {
			delete(d.pardons, id)
		}
	}
}
