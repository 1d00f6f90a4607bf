package typeregistry

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/schema"
	"github.com/weir-relay/weir/internal/typerecord"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// uniqueLabel is the length of a label that the relay chooses: 80 bits.
const uniqueLabel = 16

// errTaken is the same whether the name or one above it is hidden, and says nothing of whose it is.
func errTaken(name string) *wire.Refusal {
	return wire.Refuse(wire.NotGranted, "the name %s is not available; choose another", name)
}

// Draft says what a definition for a name must state.
func (reg *Registry) Draft(caller admin.Caller, asked admin.TypeName) ([]admin.Draft, *wire.Refusal) {
	d := admin.Draft{Name: asked.Name, Version: 1, Since: caller.Now.UTC()}
	if asked.Unique {
		d.Name += "." + strings.ToLower(rand.Text()[:uniqueLabel])
	}
	v := reg.viewerOf(caller.Now, caller.Credential)
	r := reg.checkName(v, d.Name, asked.To != "")
	if r != nil {
		return nil, r
	}
	held, to := reg.current(caller.Now, d.Name), asked.To
	if held != nil {
		d.Version, d.Since, d.Reserved, d.Live, d.Assigned = held.Version+1, held.Since, held.End, !held.Retired, held.Assign != nil
		d.Kept = held.Kept
		if held.Retired {
			d.Reserved = held.KeptUntil()
		}
		if held.Retired && v.admin && !v.owns(held) {
			to = cmp.Or(to, v.ID().String()) // no reservation keeps an admin out
		}
	}
	if to != "" {
		d.Assign, r = reg.draftAssignment(v, to, held)
	} else {
		r = reg.checkFree(v, d.Name, held)
	}
	if r == nil {
		d.Parents, r = reg.parentsFor(v, d.Name)
	}
	if r != nil {
		return nil, r
	}
	return []admin.Draft{d}, nil
}

// checkFree reports why the viewer cannot create a type, given the record of its name, which may be nil.
func (reg *Registry) checkFree(v *viewer, name string, held *typerecord.Type) *wire.Refusal {
	switch {
	case held == nil:
	case !v.owns(held):
		return v.checkOwns(held)
	case !held.Retired:
		return wire.Refuse(wire.Invalid, "you own %s already; change it with `weir type update`", name)
	}
	return reg.checkUncontested(v, name, held)
}

// checkName looks at no record, so that a name outside the caller's grant gets one answer, taken or not.
// An admin needs no grant to assign a name.
func (reg *Registry) checkName(v *viewer, name string, assigning bool) *wire.Refusal {
	if err := event.CheckType(name); err != nil {
		return wire.Refuse(wire.Invalid, "%v", err)
	}
	if assigning {
		return v.checkMayAssign(nil)
	}
	if err := typerecord.MayOwn(v.Credential, name); err != nil {
		return wire.Refuse(wire.NotGranted, "%v", err)
	}
	if !identity.SameOrganisation(v.Credential, reg.setup.Authority.Trust().Self) {
		return wire.Refuse(wire.NotGranted, "this relay is another organisation's; create and change types at one of your own")
	}
	if !reg.allows(v.Credential, name) {
		return wire.Refuse(wire.NotGranted, "%v", errPinned)
	}
	return nil
}

// parentsFor returns the types that a new one inherits from.
func (reg *Registry) parentsFor(v *viewer, name string) (parents []typerecord.Parent, _ *wire.Refusal) {
	for above := range event.Lineage(parentOf(name)) {
		switch t := reg.current(v.now, above); {
		case t == nil || t.Retired:
		case !v.sees(t):
			return nil, errTaken(name)
		default:
			parents = append(parents, t.AsParent())
		}
	}
	return parents, nil
}

// Put countersigns a definition, and answers once that is in the store.
func (reg *Registry) Put(caller admin.Caller, request typerecord.Signed) ([]typerecord.Record, *wire.Refusal) {
	now, v := caller.Now, reg.viewerOf(caller.Now, caller.Credential)
	t, r := reg.countersign(v, request)
	if r == nil {
		r = reg.judge(v, t)
	}
	if r != nil {
		return nil, r
	}
	done, err := reg.beginSaving()
	defer done()
	if err != nil {
		return nil, reg.setup.Records.Refusal(err)
	}
	held := reg.current(now, t.Name)
	if r := reg.checkDefinition(v, t, held); r != nil { // again, since it may have changed
		return nil, r
	}
	if held != nil && t.Assign == nil {
		if t, err = t.Following(held); err != nil {
			return nil, wire.Refuse(wire.Invalid, "%v", err)
		}
	}
	if held != nil && typerecord.SameClaim(held, t) {
		t = typerecord.Merge(held, t) // which keeps the confirmation
	}
	t = reg.confirm(now, t, held)
	if held != nil && typerecord.Merge(held, t) == held {
		return nil, admin.NotOwner(held) // a new key, and no issuer here to pass the type to it
	}
	reg.mu.Lock()
	over := reg.table.Overdraft(now, reg.newEntry(t))
	reg.mu.Unlock()
	if over != nil {
		return nil, errNoRoom(t.Name, over)
	}
	if r := reg.setup.Records.Refusal(reg.stored.Put(keyOf(t.Name), t.Record().Encode())); r != nil {
		return nil, r
	}
	if !reg.takeOwn(now, t, held) {
		return nil, errMeanwhile
	}
	if t.Assign != nil {
		reg.setup.Records.Audit(auditAssignment(caller, t, held))
	}
	// The audit log is bounded, so what any publisher can cause stays out of it.
	reg.setup.Log.Info("countersigned a type", "type", t.Name, "version", t.Version, "owner", v.Name())
	return []typerecord.Record{t.Record()}, nil
}

// takeOwn puts in force a definition that was judged against held, unless a neighbour has told of
// another claim since. The issuer may have confirmed that one, and must not confirm two.
func (reg *Registry) takeOwn(now time.Time, t, held *typerecord.Type) bool {
	reg.mu.Lock()
	defer reg.mu.Unlock()
	if rival := reg.current(now, t.Name); rival != nil && (held == nil || !typerecord.SameClaim(held, rival)) {
		reg.saveSoon(keyOf(t.Name))
		return false
	}
	reg.takeStored(now, t)
	return true
}

func (reg *Registry) countersign(v *viewer, request typerecord.Signed) (*typerecord.Type, *wire.Refusal) {
	// Whether an admin is assigning the name shows only in the terms, which are judged below.
	if r := reg.checkName(v, typerecord.Record{Definition: request}.Name(), v.admin); r != nil {
		return nil, r
	}
	trust := reg.setup.Authority.Trust()
	r, err := typerecord.Countersign(v.now, &identity.Identity{Key: trust.Key(), Credential: trust.Self}, request)
	if err != nil {
		return nil, wire.RefusePacket(err)
	}
	t, err := reg.verifier.Open(v.now, r)
	switch {
	case err != nil:
		return nil, wire.Refuse(wire.Invalid, "%v", err)
	case t.Owner.By.ID() != v.ID():
		return nil, wire.Refuse(wire.Replay, "the definition is signed by another key than this connection's; a client may send only its own")
	case !reg.allowsType(t):
		return nil, wire.Refuse(wire.NotGranted, "%v", errPinned)
	}
	return t, nil
}

// checkDefinition holds a definition to the one before it, if there is one, and to its parents.
func (reg *Registry) checkDefinition(v *viewer, t, held *typerecord.Type) (r *wire.Refusal) {
	switch {
	case held != nil && held.Kept && !t.Kept && (v.admin || v.owns(held)):
		r = wire.Refuse(wire.Invalid, "%s has had no end, and the new version does not say so; upgrade weir, and try again", t.Name)
	case t.Assign != nil:
		r = v.checkAssignment(t, held)
	case held != nil:
		r = cmp.Or(v.checkOwns(held), checkFollows(v.now, t, held))
	case t.Version != 1 || v.now.Sub(t.Since).Abs() > pla.IngressTolerance:
		r = wire.Refuse(wire.Stale, "a new type's claim must be dated now; check the clocks, and create it again")
	}
	if r != nil || t.Assign != nil && t.Retired {
		return r
	}
	var parents []typerecord.Parent
	if held != nil && !held.Retired {
		parents = held.Parents
	} else {
		parents, r = reg.parentsFor(v, t.Name)
		if r = cmp.Or(r, reg.checkUncontested(v, t.Name, held)); r != nil {
			return r
		}
	}
	if !slices.EqualFunc(t.Parents, parents, typerecord.Parent.Equal) {
		return errMeanwhile
	}
	return nil
}

func checkFollows(now time.Time, t, held *typerecord.Type) *wire.Refusal {
	switch {
	case t.Version != held.Version+1 || !t.Since.Equal(held.Since):
		return errMeanwhile
	case !held.Retired && !held.Ends() && t.Ends():
		return wire.Refuse(wire.Invalid, "%s has no end; end it with `weir type retire`", t.Name)
	case t.End.Before(held.End) && (!held.Kept || !held.Retired):
		// Once the shorter one had been collected, anyone could bring back the longer.
		return wire.Refuse(wire.Invalid, "%s lasts until %s, which cannot be brought forward; end it with `weir type retire`", t.Name, held.End.Format(time.RFC3339))
	case !held.Retired && !t.Start.Equal(held.Start) && !now.Before(held.Start):
		return wire.Refuse(wire.Invalid, "%s has started already; leave its start as it is", t.Name)
	default:
		return nil
	}
}

var errMeanwhile = wire.Defer(wire.Unavailable, 0, "the type, or one above it, has changed meanwhile; try again")

// judge does the costly part of a change before any shared lock is taken, and charges the owner for it.
func (reg *Registry) judge(v *viewer, t *typerecord.Type) *wire.Refusal {
	if !v.admin {
		done, r := reg.paceOf(v.ID()).begin()
		if r != nil {
			return r
		}
		defer done()
	}
	held := reg.current(v.now, t.Name)
	if r := reg.checkDefinition(v, t, held); r != nil || t.Assign != nil && t.Retired {
		return r
	}
	if err := reg.checkSchema(v, t, held); err != nil {
		return wire.Refuse(wire.Schema, "%v", err)
	}
	return nil
}

// checkSchema lets a subtype only add to its parents, and a version only loosen, or add optional
// attributes. After a retirement, an owner starts afresh.
func (reg *Registry) checkSchema(v *viewer, t, held *typerecord.Type) error {
	isUpdate := held != nil && !held.Retired
	if isUpdate && string(held.Schema) == string(t.Schema) {
		return nil
	}
	own, err := schema.Parse(t.Schema)
	if err != nil {
		return err
	}
	if e := reg.table.Get(t.Name); isUpdate && e != nil && e.document() != nil {
		if err := own.Extends(e.document()); err != nil {
			return err
		}
	}
	return own.Refines(appendDocuments(nil, slices.DeleteFunc(reg.appendParents(nil, t), v.cannotSee)...)...)
}
