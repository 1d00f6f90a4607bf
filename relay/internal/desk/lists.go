package desk

import (
	"fmt"
	"slices"

	"github.com/weir-relay/weir/blacklist/lists"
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

func (d *Desk) size() int { return d.Listings() + d.table.Len(lists.Allowed) }

// describe needs d.writing.
func (d *Desk) describe(name string) admin.List {
	x := d.shelf.indexes[name]
	return admin.List{Name: name, Entries: d.table.Len(name), Changed: x.Changed, By: x.By}
}

// Lists describes the relay's own lists.
func (d *Desk) Lists(admin.Caller, admin.None) (lists []admin.List, _ *wire.Refusal) {
	d.writing.Lock()
	defer d.writing.Unlock()
	for _, name := range d.table.Lists() {
		lists = append(lists, d.describe(name))
	}
	return lists, nil
}

// Stage takes one part of an import.
func (d *Desk) Stage(c admin.Caller, p admin.Part) ([]admin.None, *wire.Refusal) {
	return nil, d.uploads.add(c.Now, p)
}

// Import puts the staged parts into a list.
func (d *Desk) Import(c admin.Caller, request admin.Import) ([]admin.Imported, *wire.Refusal) {
	name := request.List
	listings, r := d.uploads.take(request)
	if r != nil {
		return nil, r
	}
	if err := admin.CheckListName(name); err != nil {
		return nil, wire.Refuse(wire.Invalid, "%v", err)
	}
	done := admin.Imported{Read: len(listings), Mode: string(d.setup.Policy.Load().Blacklist.Mode)}
	d.change(c.Now, func() bool {
		done.Before = d.table.Len(name)
		how := "in place of"
		if !request.Replace {
			listings, how = d.joined(name, listings), "beside"
		}
		if r = d.replace(c, name, listings); r != nil {
			return false
		}
		done.List = d.describe(name)
		d.setup.Authority.Audit(c.Entry("import", fmt.Sprintf("the list %q: %d entries %s its %d", name, done.Read, how, done.Before)))
		return true
	})
	return []admin.Imported{done}, r
}

// joined returns new listings, but for those that a list already has, and then the list's.
func (d *Desk) joined(name string, listings []lists.Listing) []lists.Listing {
	listings = slices.DeleteFunc(listings, func(l lists.Listing) bool {
		old, _ := d.table.Get(name, l.Key)
		return old == l
	})
	return slices.AppendSeq(slices.Grow(listings, d.table.Len(name)), d.table.Entries(name))
}

// replace needs d.writing.
func (d *Desk) replace(c admin.Caller, name string, listings []lists.Listing) *wire.Refusal {
	before := d.table.Len(name)
	switch {
	case len(listings) > before && d.size()-before+len(listings) > maxListings:
		return errFull
	case before == 0 && len(d.table.Lists()) >= maxLists:
		return wire.Refuse(wire.TooLarge, "the relay has its limit of %d lists; add to one with --name, or use `weir list remove`", maxLists)
	}
	if err := d.shelf.replace(name, slices.Values(listings), c.Now.UTC(), c.Credential.Name()); err != nil {
		return d.setup.Authority.StoreFault(err)
	}
	d.table.Replace(name, listings)
	d.noteEnds(listings)
	return nil
}

func noList(name string) *wire.Refusal {
	return wire.Refuse(wire.Invalid, "the relay has no list called %.80q; `weir list` shows those that it has", name)
}

// Remove deletes a list.
func (d *Desk) Remove(c admin.Caller, t admin.Target) (removed []admin.List, r *wire.Refusal) {
	name := t.Target
	if admin.IsOwnList(name) {
		return nil, wire.Refuse(wire.Invalid, "the relay fills the list %q by itself; take an entry off it with `weir unban`", name)
	}
	d.change(c.Now, func() bool {
		list := d.describe(name)
		if list.Entries == 0 {
			r = noList(name)
		} else if r = d.setup.Authority.StoreFault(d.shelf.remove(name)); r == nil {
			d.table.Replace(name, nil)
			d.setup.Authority.Audit(c.Entry("unlist", fmt.Sprintf("the list %q, of %d entries", name, list.Entries)))
			removed = []admin.List{list}
		}
		return r == nil
	})
	return removed, r
}

// Export gives one list as it is, or else all that the relay lists as one.
func (d *Desk) Export(c admin.Caller, t admin.Target) ([]admin.Batch, *wire.Refusal) {
	if t.Target == "" {
		return slices.Collect(lists.Pack(d.merged(c.Now))), nil
	}
	if d.table.Len(t.Target) == 0 && t.Target != lists.Manual && t.Target != lists.Allowed && !admin.IsOwnList(t.Target) {
		return nil, noList(t.Target)
	}
	return slices.Collect(lists.Pack(d.table.Entries(t.Target))), nil
}
