package desk

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	verdictKind = "verdict"
	// maxUnstored bounds the verdicts that wait for the store. One past it still binds,
	// but only until the relay stops.
	maxUnstored = 1 << 16
	// verdictsPerRound keeps a wave of verdicts from holding up an admin's order.
	verdictsPerRound = 256
)

func verdictKey(id identity.ID) string { return verdictKind + "." + id.String() }

// Flush stores the verdicts that are still waiting.
func (d *Desk) Flush() {
	for more := true; more; {
		now, ids := time.Now(), d.setup.Ladder.Take(verdictsPerRound)
		d.change(now, func() bool { return d.saveVerdicts(now, ids) })
		more = len(ids) == verdictsPerRound
	}
}

// saveVerdicts reports whether the table has changed. It needs d.writing.
func (d *Desk) saveVerdicts(now time.Time, ids []identity.ID) (changed bool) {
	// Those that the store did not take are tried again, so that they bind at the cluster's other processes.
	n := min(len(d.unstored), verdictsPerRound)
	ids = slices.Concat(d.unstored[:n], ids)
	d.unstored = d.unstored[n:]
	if len(ids) > 0 {
		defer d.changes.Notify()
	}
	for _, offender := range ids {
		// The ladder's verdict is the one that counts: a pardon or another step may have come since.
		v, ok := d.setup.Ladder.Verdict(now, offender)
		if !ok {
			continue
		}
		var failure error
		for _, id := range d.setup.Authority.Party(now, v.ID).Live {
			listed, err := d.impose(now, id, v)
			changed, failure = changed || listed, cmp.Or(failure, err)
		}
		if d.logFault(failure); failure != nil && len(d.unstored) < maxUnstored {
			d.unstored = append(d.unstored, offender)
		}
	}
	return changed
}

// impose gives a party's verdict to one of its keys, unless that has a harder one, and
// stores it. It reports whether the key is newly listed. It needs d.writing.
func (d *Desk) impose(now time.Time, id identity.ID, v admin.Verdict) (listed bool, _ error) {
	if id != v.ID {
		if own, ok := d.setup.Ladder.Verdict(now, id); ok && !own.Observed && (v.Observed || !own.Until.Before(v.Until)) {
			return false, nil
		}
		v.ID = id
		d.setup.Ladder.Restore(v)
	}
	if listed = d.adopt(now, v); listed {
		self := d.setup.Authority.Trust().Self
		detail := fmt.Sprintf("%s %q until %s: %s", id, v.Name, v.Until.UTC().Format(time.RFC3339), v.Why)
		d.setup.Authority.Audit(admin.Entry{Time: now.UTC(), By: self.ID(), Name: self.Name(), Action: "ladder", Detail: detail})
	}
	if len(v.Evidence) > records.MaxValue-(16<<10) {
		v.Evidence = nil
	}
	return listed, put(d.setup.Store, verdictKey(id), v)
}

// adopt remembers a verdict, and reports whether that lists its identity anew.
func (d *Desk) adopt(now time.Time, v admin.Verdict) (listed bool) {
	v.Evidence = nil
	d.verdicts[v.ID] = v
	l := lists.Listing{Key: idKey(v.ID), Reason: v.Rule + ": " + v.Why, Until: v.Until}
	if old, _ := d.table.Get(admin.LadderList, l.Key); v.Step != admin.Listed || v.Observed || !now.Before(v.Until) || old.Until.Equal(l.Until) {
		return false
	}
	d.table.Put(admin.LadderList, l)
	d.noteEnds([]lists.Listing{l})
	return true
}

func (d *Desk) loadVerdict(now time.Time, text []byte) error {
	var v admin.Verdict
	if err := json.Unmarshal(text, &v); err != nil {
		return err
	}
	if d.adopt(now, v); now.Before(v.Forget) {
		d.setup.Ladder.Restore(v)
	}
	return nil
}

// pardon takes one key off the ladder, and reports whether it was on it. It needs d.writing.
func (d *Desk) pardon(now time.Time, id identity.ID) (bool, error) {
	if _, stored := d.verdicts[id]; stored {
		if err := d.setup.Store.Delete(verdictKey(id)); err != nil {
			return false, err
		}
	}
	return d.forgive(now, id), nil
}

// forgive is the part of pardon that leaves the store alone.
func (d *Desk) forgive(now time.Time, id identity.ID) bool {
	delete(d.verdicts, id)
	_, was := d.setup.Ladder.Verdict(now, id)
	d.setup.Ladder.Pardon(id)
	return d.table.Remove(admin.LadderList, idKey(id)) || was
}

func (d *Desk) forgetVerdicts(now time.Time) {
	for id, v := range d.verdicts {
		if now.Before(v.Forget) {
			continue
		}
		if err := d.setup.Store.Delete(verdictKey(id)); err != nil {
			d.logFault(err)
			return
		}
		delete(d.verdicts, id)
	}
}

// Rungs counts the verdicts in force, from the lowest step.
func (d *Desk) Rungs(now time.Time) (rungs []admin.Rung) {
	counts := map[admin.Rung]int{}
	d.writing.Lock()
	for _, v := range d.verdicts {
		if now.Before(v.Until) {
			counts[admin.Rung{Step: v.Step, Observed: v.Observed}]++
		}
	}
	d.writing.Unlock()
	for _, observed := range []bool{false, true} {
		for _, step := range []admin.Step{admin.Throttled, admin.Quarantined, admin.Listed} {
			r := admin.Rung{Step: step, Observed: observed}
			if r.Identities = counts[r]; r.Identities > 0 {
				rungs = append(rungs, r)
			}
		}
	}
	return rungs
}

// Rotated gives a party's next key the verdict, the ban and the exemption of its old one.
func (d *Desk) Rotated(now time.Time, old, next identity.ID) (r *wire.Refusal) {
	d.change(now, func() (changed bool) {
		if v, ok := d.setup.Ladder.Verdict(now, old); ok {
			var err error
			changed, err = d.impose(now, next, v)
			r = d.setup.Authority.StoreFault(err)
		}
		for _, name := range []string{lists.Manual, lists.Allowed} {
			if l, ok := d.table.Get(name, idKey(old)); ok && r == nil {
				l.Key = idKey(next)
				r = d.edit(now, d.shelf.indexes[name].By, name, []lists.Listing{l}, nil)
				changed = changed || r == nil
			}
		}
		return changed
	})
	return r
}
