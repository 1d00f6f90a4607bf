package lists

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/records"
)

const (
	// maxUnstored bounds the verdicts that wait for the store. One past it still binds,
	// but only until the relay stops.
	maxUnstored = 1 << 16
	// verdictsPerRound keeps a wave of verdicts from holding up an admin's order.
	verdictsPerRound = 256
)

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
		// The ladder's verdict is the one that counts: a pardon or another step may have come since.
		v, ok := m.setup.Ladder.Verdict(now, offender)
		if !ok {
			continue
		}
		var failure error
		for _, id := range m.setup.Authority.Party(now, v.ID).Live {
			failure = cmp.Or(failure, m.saveVerdict(now, id, v))
		}
		m.setup.Records.LogFailure(failure)
		if failure != nil && len(m.unstored) < maxUnstored {
			m.unstored = append(m.unstored, offender)
		}
	}
}

// saveVerdict gives a party's verdict to one of its keys, unless that has a harder one, and
// stores it. It needs m.mu.
func (m *Manager) saveVerdict(now time.Time, id identity.ID, v admin.Verdict) error {
	if id != v.ID {
		if own, ok := m.setup.Ladder.Verdict(now, id); ok && !own.Observed && (v.Observed || !own.Until.Before(v.Until)) {
			return nil
		}
		v.ID = id
		m.setup.Ladder.Restore(v)
	}
	if listed := m.keepVerdict(now, v); listed {
		m.changed = true
		m.audit(now, "ladder", fmt.Sprintf("%s %q until %s: %s", id, v.Name, v.Until.UTC().Format(time.RFC3339), v.Why))
	}
	if len(v.Evidence) > records.MaxValue-(16<<10) {
		v.Evidence = nil
	}
	return m.storedVerdicts.Put(id.String(), v)
}

// keepVerdict reports whether the verdict lists its identity anew.
func (m *Manager) keepVerdict(now time.Time, v admin.Verdict) (listed bool) {
	v.Evidence = nil
	m.verdicts[v.ID] = v
	l := Listing{Key: idKey(v.ID), Reason: v.Rule + ": " + v.Why, Until: v.Until}
	if old, _ := m.table.Get(admin.LadderList, l.Key); v.Step != admin.Listed || v.Observed || !now.Before(v.Until) || old.Until.Equal(l.Until) {
		return false
	}
	m.table.Put(admin.LadderList, l)
	return true
}

func (m *Manager) readVerdict(name string, v *admin.Verdict) (changed bool, _ error) {
	now := time.Now()
	if v == nil {
		id, err := identity.ParseID(name)
		m.dropVerdict(now, id)
		return true, err
	}
	m.keepVerdict(now, *v)
	if now.Before(v.Forget) {
		m.setup.Ladder.Restore(*v)
	}
	return true, nil
}

// liftVerdicts takes each of the target's keys off the ladder.
func (m *Manager) liftVerdicts(o *order) error {
	for _, id := range o.target.party.Keys {
		if _, stored := m.verdicts[id]; stored {
			if err := m.storedVerdicts.Delete(id.String()); err != nil {
				return err
			}
		}
		if had := m.dropVerdict(o.Now, id); had {
			o.outcome.Pardoned, m.changed = true, true
		}
	}
	return nil
}

// dropVerdict takes a key off the ladder, in memory only.
func (m *Manager) dropVerdict(now time.Time, id identity.ID) (had bool) {
	delete(m.verdicts, id)
	_, had = m.setup.Ladder.Verdict(now, id)
	m.setup.Ladder.Pardon(id)
	return m.table.Remove(admin.LadderList, idKey(id)) || had
}

func (m *Manager) pruneVerdicts(now time.Time) error {
	for id, v := range m.verdicts {
		if now.Before(v.Forget) {
			continue
		}
		if err := m.storedVerdicts.Delete(id.String()); err != nil {
			return err
		}
		delete(m.verdicts, id)
	}
	return nil
}

// StepCounts counts the verdicts in force at each step of the ladder, from the lowest.
func (m *Manager) StepCounts(now time.Time) (steps []admin.StepCount) {
	m.mu.Lock()
	defer m.mu.Unlock()
	counts := map[admin.StepCount]int{}
	for _, v := range m.verdicts {
		if now.Before(v.Until) {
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
