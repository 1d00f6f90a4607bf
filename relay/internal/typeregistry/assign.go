package typeregistry

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/typerecord"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// checkUncontested leaves to admins the names that others publish, since a schema binds them all.
// held is the claimant's own retired type, or nil.
func (reg *Registry) checkUncontested(v *viewer, name string, held *typerecord.Type) *wire.Refusal {
	if v.admin || held != nil && held.Assign != nil || !reg.publishers.others(v.now, name, v.Credential) {
		return nil
	}
	return wire.Refuse(wire.NotGranted, "others publish %s or a type below it, so claiming the name needs an admin; "+
		"ask the operator to create the type or to run `weir type reassign %s %s`, or choose another name", name, name, v.ID())
}

// shutsOut reports whether a claim made at another relay is for a name that others were publishing
// before it, as this relay knows and that one may not. Another organisation's admin speaks only for its own publishers.
func (reg *Registry) shutsOut(now time.Time, t *typerecord.Type) bool {
	u, owner := reg.publishers.get(t.Name), t.Owner.By
	if u == nil || t.Retired {
		return false
	}
	_, foreign := owner.Voucher()
	return u.has(now, func(p party) bool {
		spokenFor := t.ByAdmin() && (!foreign || p.Root == owner.FirstRoot())
		return p.First.Before(t.Since) && p.Key != partyKey(owner) && !spokenFor
	})
}

// draftAssignment returns the terms by which an admin gives a name to a target. held may be nil.
func (reg *Registry) draftAssignment(v *viewer, target string, held *typerecord.Type) (*typerecord.Assignment, *wire.Refusal) {
	if r := v.checkMayAssign(held); r != nil {
		return nil, r
	}
	id, found, r := reg.setup.Authority.Find(target)
	if !found {
		return nil, cmp.Or(r, wire.Refuse(wire.Invalid, "the relay knows no identity called %.80q; give a name or an id from `weir ids`", target))
	}
	owner := reg.setup.Authority.Party(v.now, id)
	if owner.State == "revoked" || owner.State == "replaced" || slices.Contains(owner.Roles, identity.RoleRelay) && id != v.ID() {
		return nil, wire.Refuse(wire.Invalid, "%.80q is a relay, or is revoked or replaced, so it cannot own a type; choose a publisher from `weir ids`", target)
	}
	name := fmt.Sprintf("%.64s", cmp.Or(owner.Name, id.String()[:8]))
	a := &typerecord.Assignment{Time: v.now.UTC(), Owner: id, OwnerName: name, Claimant: name}
	if held != nil {
		a.Claimant = held.AsParent().Owner
		if !a.Time.After(held.Assigned.Time) {
			a.Time = held.Assigned.Time.Add(time.Nanosecond)
		}
	}
	return a, nil
}

func (v *viewer) checkMayAssign(held *typerecord.Type) *wire.Refusal {
	switch {
	case !v.admin:
		return wire.Refuse(wire.NotGranted, "only an admin can reassign a type; ask the operator")
	case held != nil && !identity.SameOrganisation(held.Owner.By, v.Credential):
		return wire.Refuse(wire.NotGranted, "%s is another organisation's; to stop it from counting here, set `owner` for that type in the policy", held.Name)
	default:
		return nil
	}
}

// checkAssignment does not ask for the next version, or the owner could keep an admin out by making new ones.
func (v *viewer) checkAssignment(t, held *typerecord.Type) *wire.Refusal {
	if r := v.checkMayAssign(held); r != nil {
		return r
	}
	switch {
	case held == nil && v.now.Sub(t.Since).Abs() > pla.IngressTolerance:
		return errMeanwhile
	case held != nil && (!t.Since.Equal(held.Since) || !t.Assign.Time.After(held.Assigned.Time)):
		return errMeanwhile
	default:
		return nil
	}
}

func auditAssignment(caller admin.Caller, t, held *typerecord.Type) admin.AuditEntry {
	action, detail := "reassign", fmt.Sprintf("the type %s, to %q (%s)", t.Name, t.OwnerName(), t.OwnerID())
	if t.Retired && t.OwnerID() == caller.Credential.ID() {
		action, detail = "retire", "the type "+t.Name
	}
	if held != nil {
		detail += fmt.Sprintf("; its owner was %q (%s)", held.OwnerName(), held.OwnerID())
	}
	return caller.Entry(action, detail)
}
