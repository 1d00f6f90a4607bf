package lists

import (
	"slices"
	"time"

	"github.com/weir-relay/weir/internal/admin"
)

// Opinions returns up to most of the listings that the relay or its admins have decided
// on, those of ids first, and whether there are more. What it has imported, adopted or
// exempted is not among them.
func (m *Manager) Opinions(now time.Time, most int) (_ []Listing, more bool) {
	var ids, others []Listing
	for _, name := range []string{admin.BlamedList, admin.LadderList, Manual} {
		for l := range m.table.Entries(name) {
			some := &others
			if l.ID != "" {
				some = &ids
			}
			if len(*some) <= most && !l.Except && l.Live(now) && !m.exempt(now, l.Key) {
				*some = append(*some, l)
			}
		}
	}
	all := slices.Concat(ids, others)
	return all[:min(len(all), most)], len(all) > most
}

func (m *Manager) exempt(now time.Time, key Key) bool {
	decides, _ := m.table.Find(now, key)
	return decides.List == Allowed
}

// Floods returns the verdicts for flooding that are in force, the latest first. A restart
// loses evidence that was too long for the store.
func (m *Manager) Floods(now time.Time) (floods []admin.Verdict) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id := range m.verdicts {
		p := m.setup.Ladder.Penalties(id).Like(&admin.Verdict{Rule: admin.RuleFlood})
		if p.Active(now) && !p.Observed && !m.exempt(now, idKey(id)) {
			floods = append(floods, p.Verdict)
		}
	}
	slices.SortFunc(floods, func(x, y admin.Verdict) int { return y.Time.Compare(x.Time) })
	return floods
}
