package lists

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

// An order is an admin's ban, exemption or the undoing of either, while it is carried out.
type order struct {
	admin.Caller
	admin.ListRequest
	target  target
	outcome admin.ListResult
	added   bool
}

// Ban lists a target.
func (m *Manager) Ban(c admin.Caller, given admin.ListRequest) ([]admin.ListResult, *wire.Refusal) {
	return m.carryOut(c, given, "ban", func(o *order) *wire.Refusal {
		if o.target.isAdmin() {
			return nil // it would bind nowhere but at the relays that use our zone
		}
		return m.addTarget(o, Manual)
	})
}

// Allow exempts a target from every listing.
func (m *Manager) Allow(c admin.Caller, given admin.ListRequest) ([]admin.ListResult, *wire.Refusal) {
	return m.carryOut(c, given, "allow", func(o *order) *wire.Refusal { return m.addTarget(o, Allowed) })
}

// Disallow undoes Allow.
func (m *Manager) Disallow(c admin.Caller, given admin.ListRequest) ([]admin.ListResult, *wire.Refusal) {
	return m.carryOut(c, given, "disallow", func(o *order) *wire.Refusal { return m.removeTarget(o, Allowed) })
}

// Unban takes a target off the relay's own lists and the ladder.
func (m *Manager) Unban(c admin.Caller, given admin.ListRequest) ([]admin.ListResult, *wire.Refusal) {
	return m.carryOut(c, given, "unban", func(o *order) *wire.Refusal {
		for _, name := range []string{Manual, admin.BlamedList} {
			if r := m.removeTarget(o, name); r != nil {
				return r
			}
		}
		if err := m.liftAdopted(o); err != nil {
			return m.setup.Records.Refusal(err)
		}
		return m.setup.Records.Refusal(m.liftVerdicts(o))
	})
}

func (m *Manager) carryOut(c admin.Caller, given admin.ListRequest, action string, do func(*order) *wire.Refusal) ([]admin.ListResult, *wire.Refusal) {
	t, r := m.resolve(c.Now, given.Target)
	if r != nil {
		return nil, r
	}
	given.Reason, given.PublicReason = admin.ClipReason(given.Reason), admin.ClipReason(given.PublicReason)
	o := order{Caller: c, ListRequest: given, target: t}
	end, err := m.beginChange(c.Now)
	// An order that writes nothing must also know what the other processes have stored.
	r = m.setup.Records.Refusal(err)
	if r == nil {
		r = do(&o)
	}
	if o.added || o.outcome.Pardoned || len(o.outcome.Removed) > 0 {
		m.setup.Records.Audit(c.Entry(action, auditDetail(Listing{Key: t.key, Reason: o.PublicReason, Note: o.Reason, Until: o.outcome.Until}, t.party.Name)))
	}
	end()
	if r != nil {
		return nil, r
	}
	o.outcome.Explanation = m.explain(t)
	return []admin.ListResult{o.outcome}, nil
}

// auditDetail starts with the listing's key, by which [Manager.history] finds it.
func auditDetail(l Listing, name string) string {
	text := l.String()
	if name != "" {
		text += fmt.Sprintf(" %q", name)
	}
	if !l.Until.IsZero() {
		text += " until " + l.Until.Format(time.RFC3339)
	}
	if l.Note != "" {
		text += fmt.Sprintf(" (%.200s)", l.Note)
	}
	if l.Reason != "" {
		text += fmt.Sprintf(" (in public: %.200s)", l.Reason)
	}
	return text
}

func (m *Manager) addTarget(o *order, name string) *wire.Refusal {
	old, had := m.ownEntry(o.Now, &o.target, name)
	if t := &o.target; t.similar != "" && !had {
		return wire.Refuse(wire.Invalid, "no identity is called %[1]q, so it would be taken for a domain; did you mean %[2]q? For the domain, write .%[1]s", t.key, t.similar)
	}
	if o.For > 0 {
		o.outcome.Until = o.Now.Add(o.For.Duration()).UTC()
	}
	if had {
		o.Reason, o.PublicReason = cmp.Or(o.Reason, old.Note), cmp.Or(o.PublicReason, old.Reason)
		if !o.Shorten && endsLater(old.Until, o.outcome.Until) {
			o.outcome.Until, o.outcome.Kept = old.Until, true
		}
	}
	var add []Listing
	for _, key := range o.target.keys(o.target.party.Live) {
		add = append(add, Listing{Key: key, Reason: o.PublicReason, Note: o.Reason, Until: o.outcome.Until})
	}
	r := m.edit(o.Now, o.Credential.Name(), name, add, nil)
	o.added = r == nil
	return r
}

// ownEntry returns the longest of the entries that a target itself has on a list.
func (m *Manager) ownEntry(now time.Time, t *target, name string) (longest Listing, found bool) {
	for _, key := range t.keys(t.party.Keys) {
		l, ok := m.table.Get(name, key)
		if ok && !l.Except && l.Live(now) && (!found || endsLater(l.Until, longest.Until)) {
			longest, found = l, true
		}
	}
	return longest, found
}

// endsLater compares two ends, of which a zero one never comes.
func endsLater(a, b time.Time) bool { return !b.IsZero() && (a.IsZero() || a.After(b)) }

// removeTarget takes the target's own entries off a list.
func (m *Manager) removeTarget(o *order, name string) *wire.Refusal {
	var keys []Key
	var removed []admin.Finding
	for _, key := range o.target.keys(o.target.party.Keys) {
		if l, ok := m.table.Get(name, key); ok && !l.Except {
			keys, removed = append(keys, key), append(removed, Found{l, name}.finding(admin.FromList))
		}
	}
	r := m.edit(o.Now, o.Credential.Name(), name, nil, keys)
	if r == nil {
		o.outcome.Removed = append(o.outcome.Removed, removed...)
	}
	return r
}

// blamedReason stands in public for the details, which may name publishers and types.
const blamedReason = "it forwarded what it should have refused"

// Blame lists a neighbouring relay until a time, whatever its roles.
func (m *Manager) Blame(now time.Time, relay *identity.Credential, why string, until time.Time) {
	end, _ := m.beginChange(now)
	defer end()
	l := Listing{Key: idKey(relay.ID()), Reason: blamedReason, Note: why, Until: until.UTC()}
	// Under observe, or when it is exempt, a neighbour can be blamed over and over.
	if old, ok := m.table.Get(admin.BlamedList, l.Key); ok && until.Sub(old.Until) < time.Minute && now.Before(old.Until) {
		return
	}
	if r := m.edit(now, m.setup.Authority.Trust().Self.Name(), admin.BlamedList, []Listing{l}, nil); r != nil {
		m.table.Put(admin.BlamedList, l) // it binds until the relay stops
		m.changed = true
	}
	m.audit(now, "blame", auditDetail(l, relay.Name()))
}

// Update carries out a dynamic DNS update of the bans, by the holder of a TSIG key.
func (m *Manager) Update(now time.Time, keyName string, add []Listing, remove []Key) error {
	end, _ := m.beginChange(now)
	defer end()
	entry := admin.AuditEntry{Time: now.UTC(), Name: "TSIG " + keyName}
	if r := m.edit(now, entry.Name, Manual, add, remove); r != nil {
		return r
	}
	switch {
	case len(add) == 1 && len(remove) == 0:
		entry.Action, entry.Detail = "ban", auditDetail(add[0], "")
	case len(add) == 0 && len(remove) == 1:
		entry.Action, entry.Detail = "unban", remove[0].String()
	default:
		entry.Action, entry.Detail = "update", fmt.Sprintf("added %d and removed %d", len(add), len(remove))
	}
	m.setup.Records.Audit(entry)
	return nil
}

// Rotated gives a party's next key the verdicts, the ban and the exemption of its old one.
func (m *Manager) Rotated(now time.Time, old, next identity.ID) *wire.Refusal {
	end, _ := m.beginChange(now)
	defer end()
	if err := m.saveVerdictsOf(now, old, next); err != nil {
		return m.setup.Records.Refusal(err)
	}
	for _, name := range []string{Manual, Allowed} {
		if l, ok := m.table.Get(name, idKey(old)); ok {
			l.Key = idKey(next)
			if r := m.edit(now, m.storage.current[name].By, name, []Listing{l}, nil); r != nil {
				return r
			}
		}
	}
	return nil
}

// edit removes and then adds a few entries of a list, all or none. It needs m.mu.
func (m *Manager) edit(now time.Time, by, name string, add []Listing, remove []Key) *wire.Refusal {
	switch {
	case len(add)+len(remove) == 0:
		return nil
	case len(add) > 0 && m.size()+len(add) > maxListings+spareListings:
		return errFull
	}
	add = slices.Clone(add)
	for i := range add {
		add[i].Reason, add[i].Note = admin.ClipReason(add[i].Reason), admin.ClipReason(add[i].Note)
	}
	if err := m.storage.edit(now.UTC(), by, name, add, remove); err != nil {
		return m.setup.Records.Refusal(err)
	}
	m.changed = true
	return nil
}
