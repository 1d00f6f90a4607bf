package lists

import (
	"fmt"
	"slices"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	maxListings = 5_000_000
	// spareListings is room that imports cannot take from bans and exemptions.
	spareListings = 100_000
	// maxLists bounds a lookup, which asks each list in turn.
	maxLists = 64
)

var errFull = wire.Refuse(wire.TooLarge, "the relay's lists hold at most %d entries; import with --replace, or make room with `weir list remove`", maxListings)

// Listings returns the number of entries in the lists, other than those that allow.
func (m *Manager) Listings() (n int) {
	for _, name := range m.table.Lists() {
		if name != Allowed {
			n += m.table.Len(name)
		}
	}
	return n
}

func (m *Manager) size() int { return m.Listings() + m.table.Len(Allowed) }

// describeList needs m.mu.
func (m *Manager) describeList(name string) admin.List {
	x := m.storage.current[name]
	return admin.List{Name: name, Entries: m.table.Len(name), Changed: x.Changed, By: x.By}
}

// Lists describes the relay's own lists.
func (m *Manager) Lists(admin.Caller, admin.None) (all []admin.List, _ *wire.Refusal) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, name := range m.table.Lists() {
		all = append(all, m.describeList(name))
	}
	return all, nil
}

// Stage takes one part of an import.
func (m *Manager) Stage(c admin.Caller, p admin.Part) ([]admin.None, *wire.Refusal) {
	return nil, m.uploads.add(c.Now, p)
}

// Import puts the staged parts into a list.
func (m *Manager) Import(c admin.Caller, request admin.Import) ([]admin.Imported, *wire.Refusal) {
	name := request.List
	listings, r := m.uploads.take(request)
	if r != nil {
		return nil, r
	}
	if err := admin.CheckListName(name); err != nil {
		return nil, wire.Refuse(wire.Invalid, "%v", err)
	}
	end, _ := m.beginChange(c.Now)
	defer end()
	done := admin.Imported{Read: len(listings), Before: m.table.Len(name), Mode: string(m.setup.Policy.Load().Blacklist.Mode)}
	how := "in place of"
	if !request.Replace {
		listings, how = m.joined(name, listings), "beside"
	}
	switch {
	case len(listings) > done.Before && m.size()-done.Before+len(listings) > maxListings:
		return nil, errFull
	case done.Before == 0 && len(m.table.Lists()) >= maxLists:
		return nil, wire.Refuse(wire.TooLarge, "the relay has its limit of %d lists; add to one with --name, or use `weir list remove`", maxLists)
	}
	if err := m.storage.replace(c.Now.UTC(), c.Credential.Name(), name, listings); err != nil {
		return nil, m.setup.Records.Refusal(err)
	}
	m.changed = true
	m.setup.Records.Audit(c.Entry("import", fmt.Sprintf("the list %q: %d entries %s its %d", name, done.Read, how, done.Before)))
	done.List = m.describeList(name)
	return []admin.Imported{done}, nil
}

// joined returns new listings, but for those that a list already has, and then the list's.
func (m *Manager) joined(name string, listings []Listing) []Listing {
	listings = slices.DeleteFunc(listings, func(l Listing) bool {
		old, _ := m.table.Get(name, l.Key)
		return old == l
	})
	return slices.AppendSeq(slices.Grow(listings, m.table.Len(name)), m.table.Entries(name))
}

func noList(name string) *wire.Refusal {
	return wire.Refuse(wire.Invalid, "the relay has no list called %.80q; `weir list` shows those that it has", name)
}

// Remove deletes a list.
func (m *Manager) Remove(c admin.Caller, t admin.Target) ([]admin.List, *wire.Refusal) {
	name := t.Target
	if admin.IsOwnList(name) {
		return nil, wire.Refuse(wire.Invalid, "the relay fills the list %q by itself; take an entry off it with `weir unban`", name)
	}
	end, _ := m.beginChange(c.Now)
	defer end()
	removed := m.describeList(name)
	if removed.Entries == 0 {
		return nil, noList(name)
	}
	if err := m.storage.remove(name); err != nil {
		return nil, m.setup.Records.Refusal(err)
	}
	m.changed = true
	m.setup.Records.Audit(c.Entry("unlist", fmt.Sprintf("the list %q, of %d entries", name, removed.Entries)))
	return []admin.List{removed}, nil
}

// Export gives one list as it is, or else all that the relay lists as one.
func (m *Manager) Export(c admin.Caller, t admin.Target) ([]admin.Batch, *wire.Refusal) {
	if t.Target == "" {
		return slices.Collect(Pack(m.table.merged(c.Now))), nil
	}
	if m.table.Len(t.Target) == 0 && t.Target != Manual && t.Target != Allowed && !admin.IsOwnList(t.Target) {
		return nil, noList(t.Target)
	}
	return slices.Collect(Pack(m.table.Entries(t.Target))), nil
}
