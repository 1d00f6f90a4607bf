package desk

import (
	"fmt"
	"slices"
	"time"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

// A deed carries out an order under d.writing, and reports whether it changed anything.
type deed func(admin.Caller, admin.Order, target, *admin.Outcome) (bool, *wire.Refusal)

func (d *Desk) order(c admin.Caller, action string, o admin.Order, do deed) ([]admin.Outcome, *wire.Refusal) {
	t, r := d.aim(c.Now, o.Target)
	if r != nil {
		return nil, r
	}
	done, err := d.setup.Store.Lock()
	defer done()
	if err != nil {
		return nil, d.setup.Authority.StoreFault(err)
	}
	var out admin.Outcome
	o.Reason = admin.ClipReason(o.Reason)
	d.change(c.Now, func() (changed bool) {
		if changed, r = do(c, o, t, &out); changed {
			d.setup.Authority.Audit(c.Entry(action, detail(t, out.Until, o.Reason)))
		}
		return changed
	})
	if r != nil {
		return nil, r
	}
	out.Dossier = d.dossier(t)
	return []admin.Outcome{out}, nil
}

// detail starts with the target's key, by which [Desk.history] finds it.
func detail(t target, until time.Time, reason string) string {
	text := t.key.String()
	if t.party.Name != "" {
		text += fmt.Sprintf(" %q", t.party.Name)
	}
	if !until.IsZero() {
		text += " until " + until.Format(time.RFC3339)
	}
	if reason != "" {
		text += fmt.Sprintf(" (%.200s)", reason)
	}
	return text
}

// Ban lists a target.
func (d *Desk) Ban(c admin.Caller, o admin.Order) ([]admin.Outcome, *wire.Refusal) {
	return d.order(c, "ban", o, d.enter(lists.Manual))
}

// Allow exempts a target from every listing.
func (d *Desk) Allow(c admin.Caller, o admin.Order) ([]admin.Outcome, *wire.Refusal) {
	return d.order(c, "allow", o, d.enter(lists.Allowed))
}

func (d *Desk) enter(name string) deed {
	return func(c admin.Caller, o admin.Order, t target, out *admin.Outcome) (bool, *wire.Refusal) {
		if name == lists.Manual && t.admin() {
			return false, nil // it would bind nowhere but at the relays that use our zone
		}
		if o.For > 0 {
			out.Until = c.Now.Add(o.For.Duration()).UTC()
		}
		var add []lists.Listing
		for _, key := range t.keys(t.party.Live) {
			add = append(add, lists.Listing{Key: key, Reason: o.Reason, Until: out.Until})
		}
		r := d.edit(c.Now, c.Credential.Name(), name, add, nil)
		return r == nil, r
	}
}

// Unban takes a target off the lists and the ladder.
func (d *Desk) Unban(c admin.Caller, o admin.Order) ([]admin.Outcome, *wire.Refusal) {
	return d.order(c, "unban", o, func(c admin.Caller, _ admin.Order, t target, out *admin.Outcome) (bool, *wire.Refusal) {
		r := d.strike(c, lists.Manual, t, out)
		if r == nil {
			r = d.strike(c, admin.BlamedList, t, out)
		}
		if r == nil {
			r = d.setup.Authority.StoreFault(d.lift(c.Now, t, out))
		}
		for i := 0; i < len(t.party.Keys) && r == nil; i++ {
			was, err := d.pardon(c.Now, t.party.Keys[i])
			out.Pardoned, r = out.Pardoned || was, d.setup.Authority.StoreFault(err)
		}
		return out.Pardoned || len(out.Removed) > 0, r
	})
}

// Disallow undoes Allow.
func (d *Desk) Disallow(c admin.Caller, o admin.Order) ([]admin.Outcome, *wire.Refusal) {
	return d.order(c, "disallow", o, func(c admin.Caller, _ admin.Order, t target, out *admin.Outcome) (bool, *wire.Refusal) {
		r := d.strike(c, lists.Allowed, t, out)
		return len(out.Removed) > 0, r
	})
}

// strike takes the target's own entries off a list.
func (d *Desk) strike(c admin.Caller, name string, t target, out *admin.Outcome) *wire.Refusal {
	var (
		keys    []lists.Key
		removed []admin.Finding
	)
	for _, key := range t.keys(t.party.Keys) {
		if l, ok := d.table.Get(name, key); ok && !l.Except {
			keys, removed = append(keys, key), append(removed, finding(admin.FromList, lists.Found{Listing: l, List: name}))
		}
	}
	r := d.edit(c.Now, c.Credential.Name(), name, nil, keys)
	if r == nil {
		out.Removed = append(out.Removed, removed...)
	}
	return r
}

// Blame lists a neighbouring relay until a time, whatever its roles.
func (d *Desk) Blame(now time.Time, relay *identity.Credential, why string, until time.Time) {
	self := d.setup.Authority.Trust().Self
	l := lists.Listing{Key: idKey(relay.ID()), Reason: why, Until: until.UTC()}
	d.change(now, func() bool {
		// Under observe, or when it is exempt, a neighbour can be blamed over and over.
		if old, ok := d.table.Get(admin.BlamedList, l.Key); ok && until.Sub(old.Until) < time.Minute && now.Before(old.Until) {
			return false
		}
		if d.edit(now, self.Name(), admin.BlamedList, []lists.Listing{l}, nil) != nil {
			d.table.Put(admin.BlamedList, l) // it binds until the relay stops
			d.noteEnds([]lists.Listing{l})
		}
		blamed := target{key: l.Key, party: authority.Party{Holder: admin.Holder{Name: relay.Name()}}}
		d.setup.Authority.Audit(admin.Entry{Time: now.UTC(), By: self.ID(), Name: self.Name(), Action: "blame", Detail: detail(blamed, l.Until, why)})
		return true
	})
}

// Update carries out a dynamic DNS update of the bans, by the holder of a TSIG key.
func (d *Desk) Update(now time.Time, keyName string, add []lists.Listing, remove []lists.Key) (err error) {
	by := "TSIG " + keyName
	d.change(now, func() bool {
		if r := d.edit(now, by, lists.Manual, add, remove); r != nil {
			err = r
			return false
		}
		entry := admin.Entry{Time: now.UTC(), Name: by, Action: "update", Detail: fmt.Sprintf("added %d and removed %d", len(add), len(remove))}
		if len(add) == 1 && len(remove) == 0 {
			entry.Action, entry.Detail = "ban", detail(target{key: add[0].Key}, add[0].Until, add[0].Reason)
		} else if len(add) == 0 && len(remove) == 1 {
			entry.Action, entry.Detail = "unban", remove[0].String()
		}
		d.setup.Authority.Audit(entry)
		return true
	})
	return err
}

// edit removes and then adds a few entries of a list, all or none. It needs d.writing.
func (d *Desk) edit(now time.Time, by, name string, add []lists.Listing, remove []lists.Key) *wire.Refusal {
	if len(add) > 0 && d.size()+len(add) > maxListings+spareListings {
		return errFull
	}
	if x := d.shelf.indexes[name]; d.shelf.cluttered(name) {
		if err := d.shelf.replace(name, d.table.Entries(name), x.Changed, x.By); err != nil {
			return d.setup.Authority.StoreFault(err)
		}
	}
	add = slices.Clone(add)
	for i := range add {
		add[i].Reason = admin.ClipReason(add[i].Reason)
	}
	if err := d.shelf.edit(name, add, remove, now.UTC(), by); err != nil {
		return d.setup.Authority.StoreFault(err)
	}
	d.table.Change(name, add, remove)
	d.noteEnds(add)
	return nil
}
