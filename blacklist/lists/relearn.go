package lists

import (
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
)

// relearnedNote stands for a private reason, which other relays are never told.
const relearnedNote = "relearned from the mesh"

// RelearnOpinions repeats bans and unbans that the relay has announced and its store has lost.
func (m *Manager) RelearnOpinions(now time.Time, added []Listing, removed []Key) error {
	if len(added)+len(removed) == 0 {
		return nil
	}
	end, _ := m.beginChange(now)
	defer end()
	by := m.setup.Authority.Trust().Self.Name()
	for _, name := range []string{Manual, admin.BlamedList, admin.LadderList} {
		if err := m.unlist(now, by, name, removed); err != nil {
			return err
		}
	}
	for i := range added {
		added[i].Note = relearnedNote
	}
	if r := m.edit(now, by, Manual, added, nil); r != nil {
		return r
	}
	for _, key := range removed {
		m.audit(now, "unban", auditDetail(Listing{Key: key, Note: relearnedNote}, ""))
	}
	for _, l := range added {
		m.audit(now, "ban", auditDetail(l, ""))
	}
	return nil
}

// unlist takes off a list those of the keys that it has. It needs m.mu.
func (m *Manager) unlist(now time.Time, by, name string, keys []Key) error {
	for _, key := range keys {
		if _, listed := m.table.Get(name, key); !listed {
			continue
		}
		if id, err := identity.ParseID(key.ID); err == nil && name == admin.LadderList {
			if _, err := m.liftVerdict(now, id); err != nil {
				return err
			}
		} else if r := m.edit(now, by, name, nil, []Key{key}); r != nil {
			return r
		}
	}
	return nil
}

// RelearnFlood repeats a verdict that the relay has announced and its store has lost. A notice
// does not say the step, so that is the first unless a harder one is known.
func (m *Manager) RelearnFlood(now time.Time, v admin.Verdict) error {
	end, _ := m.beginChange(now)
	defer end()
	v.Step, v.Forget = admin.Throttled, v.Until.Add(time.Duration(m.setup.Policy.Load().Ladder.Memory))
	if old := m.setup.Ladder.Penalties(v.ID).Like(&v); old.Active(now) && !old.Observed {
		v.Step = old.Step
	}
	m.setup.Ladder.Restore(v)
	m.changed = true
	return m.saveVerdictsOf(now, v.ID, v.ID)
}

// RelearnPardon repeats the lifting of a verdict, likewise.
func (m *Manager) RelearnPardon(now time.Time, id identity.ID) error {
	end, _ := m.beginChange(now)
	defer end()
	_, err := m.liftVerdict(now, id)
	return err
}
