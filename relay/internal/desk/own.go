package desk

import (
	"slices"
	"time"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/internal/admin"
)

// This file is what a desk has to say to other relays.

// Watch gets a value after each change to the lists or the verdicts. It is for one reader.
func (d *Desk) Watch() <-chan struct{} { return d.changes.Watch() }

// Opinions returns up to most of the listings that the relay or its admins have decided
// on, those of ids first, and whether there are more. What it has imported, adopted or
// exempted is not among them.
func (d *Desk) Opinions(now time.Time, most int) (_ []lists.Listing, more bool) {
	var ids, others []lists.Listing
	for _, name := range []string{admin.BlamedList, admin.LadderList, lists.Manual} {
		for l := range d.table.Entries(name) {
			some := &others
			if l.ID != "" {
				some = &ids
			}
			if len(*some) <= most && !l.Except && (l.Until.IsZero() || now.Before(l.Until)) && !d.exempt(now, l.Key) {
				*some = append(*some, l)
			}
		}
	}
	all := slices.Concat(ids, others)
	return all[:min(len(all), most)], len(all) > most
}

func (d *Desk) exempt(now time.Time, key lists.Key) bool {
	decides, _ := d.table.Find(now, key)
	return decides.List == lists.Allowed
}

// Floods returns the verdicts for flooding that are in force, the latest first. A restart
// loses evidence that was too long for the store.
func (d *Desk) Floods(now time.Time) (floods []admin.Verdict) {
	d.writing.Lock()
	defer d.writing.Unlock()
	for id, stored := range d.verdicts {
		if stored.Rule != admin.RuleFlood || !now.Before(stored.Until) {
			continue
		}
		if v, ok := d.setup.Ladder.Verdict(now, id); ok && !v.Observed && !d.exempt(now, idKey(id)) {
			floods = append(floods, v)
		}
	}
	slices.SortFunc(floods, func(x, y admin.Verdict) int { return y.Time.Compare(x.Time) })
	return floods
}
