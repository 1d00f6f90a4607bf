package lists

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/floodwatch/ladder"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
)

const (
	// maxUnstored bounds the verdicts that wait for the store. One past it still binds,
	// but only until the relay stops.
	maxUnstored = 1 << 16
	// verdictsPerRound keeps a wave of verdicts from holding up an admin's order.
	verdictsPerRound = 256
	// maxVerdictBytes leaves room in a frame for the rest of an explanation.
	maxVerdictBytes = 255 << 10
)

// A verdictRecord has the verdicts on one key.
type verdictRecord struct {
	admin.Verdict                 // the hardest
	Others        []admin.Verdict `json:"others,omitempty"`
}

// Flush stores the verdicts that are still waiting.
func (m *Manager) Flush() {
	for more := true; more; {
		now, ids := time.Now(), m.setup.Ladder.Take(verdictsPerRound)
		end, _ := m.beginChange(now)
		m.saveVerdicts(now, ids)
		end()
		more = len(ids) == verdictsPerRound
	}
}

// saveVerdicts needs m.mu.
func (m *Manager) saveVerdicts(now time.Time, ids []identity.ID) {
	// Those that the store did not take are tried again, so that they bind at the cluster's other processes.
	n := min(len(m.unstored), verdictsPerRound)
	ids = slices.Concat(m.unstored[:n], ids)
	m.unstored = m.unstored[n:]
	if len(ids) > 0 {
		defer m.changes.Notify()
	}
	for _, offender := range ids {
		// The ladder's verdicts are those that count: a pardon or another step may have come since.
		var failure error
		for _, id := range m.setup.Authority.Party(now, offender).Live {
			failure = cmp.Or(failure, m.saveVerdictsOf(now, offender, id))
		}
		m.setup.Records.LogFailure(failure)
		if failure != nil && len(m.unstored) < maxUnstored {
			m.unstored = append(m.unstored, offender)
		}
	}
}

// saveVerdictsOf gives the verdicts on one key of a party to id, which is that key or another,
// unless id has harder ones. It then stores those of id. It needs m.mu.
func (m *Manager) saveVerdictsOf(now time.Time, from, id identity.ID) error {
	steps := m.setup.Ladder
	given := steps.Verdicts(now, from)
	if len(given) == 0 {
		return nil
	}
	for _, v := range given {
		own := steps.Penalties(id).Like(&v)
		if id != from && (own == nil || own.Observed || !v.Observed && own.Until.Before(v.Until)) {
			v.ID = id
			steps.Restore(v)
		}
	}
	all := steps.Verdicts(now, id)
	if len(all) == 0 {
		return nil // the ladder is full
	}
	if listed := m.keepVerdicts(now, all); listed {
		v := all[0]
		m.changed = true
		m.audit(now, "ladder", fmt.Sprintf("%s %q until %s: %s", id, v.Name, v.Until.UTC().Format(time.RFC3339), v.Why))
	}
	if text, _ := json.Marshal(all); len(text) > maxVerdictBytes {
		all = withoutEvidence(all)
	}
	return m.storedVerdicts.Put(id.String(), verdictRecord{all[0], all[1:]})
}

func withoutEvidence(verdicts []admin.Verdict) []admin.Verdict {
	verdicts = slices.Clone(verdicts)
	for i := range verdicts {
		verdicts[i].Evidence = nil
	}
	return verdicts
}

// keepVerdicts takes those on one key, the hardest first, and reports whether they list it anew.
func (m *Manager) keepVerdicts(now time.Time, all []admin.Verdict) (listed bool) {
	v := all[0]
	m.verdicts[v.ID] = withoutEvidence(all)
	l := Listing{Key: idKey(v.ID), Reason: v.Rule, Note: v.Rule + ": " + v.Why, Until: v.Until}
	if old, _ := m.table.Get(admin.LadderList, l.Key); v.Step != admin.Listed || v.Observed || !now.Before(v.Until) || old.Until.Equal(l.Until) {
		return false
	}
	m.table.Put(admin.LadderList, l)
	return true
}

func (m *Manager) readVerdicts(name string, r *verdictRecord) (changed bool, _ error) {
	now := time.Now()
	if r == nil {
		id, err := identity.ParseID(name)
		m.dropVerdict(now, id)
		return true, err
	}
	all := append([]admin.Verdict{r.Verdict}, r.Others...)
	for _, v := range all {
		// One that was stored before may since have been replaced here by one that waits for the store.
		known := slices.ContainsFunc(m.verdicts[v.ID], func(old admin.Verdict) bool {
			return ladder.Alike(&old, &v) && old.Step == v.Step && old.Until.Equal(v.Until)
		})
		if !known && now.Before(v.Forget) {
			m.setup.Ladder.Restore(v)
		}
	}
	m.keepVerdicts(now, all)
	return true, nil
}

// liftVerdicts takes each of the target's keys off the ladder.
func (m *Manager) liftVerdicts(o *order) error {
	for _, id := range o.target.party.Keys {
		had, err := m.liftVerdict(o.Now, id)
		if err != nil {
			return err
		}
		o.outcome.Pardoned = o.outcome.Pardoned || had
	}
	return nil
}

// liftVerdict takes one key off the ladder. It needs m.mu.
func (m *Manager) liftVerdict(now time.Time, id identity.ID) (had bool, _ error) {
	if _, stored := m.verdicts[id]; stored {
		if err := m.storedVerdicts.Delete(id.String()); err != nil {
			return false, err
		}
	}
	had = m.dropVerdict(now, id)
	m.changed = m.changed || had
	return had, nil
}

// dropVerdict takes a key off the ladder, in memory only.
func (m *Manager) dropVerdict(now time.Time, id identity.ID) (had bool) {
	delete(m.verdicts, id)
	_, had = m.setup.Ladder.Verdict(now, id)
	m.setup.Ladder.Pardon(id)
	return m.table.Remove(admin.LadderList, idKey(id)) || had
}

func (m *Manager) pruneVerdicts(now time.Time) error {
	for id, all := range m.verdicts {
		if slices.ContainsFunc(all, func(v admin.Verdict) bool { return now.Before(v.Forget) }) {
			continue
		}
		if err := m.storedVerdicts.Delete(id.String()); err != nil {
			return err
		}
		delete(m.verdicts, id)
	}
	return nil
}

// StepCounts counts the identities on each step of the ladder, from the lowest. Each is on its
// highest, and those that are exempt are on none.
func (m *Manager) StepCounts(now time.Time) (steps []admin.StepCount) {
	var serving []identity.ID
	m.mu.Lock()
	for id, all := range m.verdicts {
		if slices.ContainsFunc(all, func(v admin.Verdict) bool { return now.Before(v.Until) }) {
			serving = append(serving, id)
		}
	}
	m.mu.Unlock()
	counts := map[admin.StepCount]int{}
	for _, id := range serving {
		party := m.setup.Authority.Party(now, id)
		if _, v := m.Standing(now, &party.Holder); v != nil && now.Before(v.Until) {
			counts[admin.StepCount{Step: v.Step, Observed: v.Observed}]++
		}
	}
	for _, observed := range []bool{false, true} {
		for _, step := range []admin.Step{admin.Throttled, admin.Quarantined, admin.Listed} {
			if n := counts[admin.StepCount{Step: step, Observed: observed}]; n > 0 {
				steps = append(steps, admin.StepCount{Step: step, Observed: observed, Identities: n})
			}
		}
	}
	return steps
}
