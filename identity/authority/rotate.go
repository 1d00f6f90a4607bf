package authority

import (
	"crypto/ed25519"
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// rotationGap keeps a party from getting a fresh budget by changing its key.
const rotationGap = time.Hour

// Inherit passes on to a party's new key what is held for or against the old key, before the party
// can use the new one. It runs under the authority's lock, so it may only read the authority.
type Inherit func(now time.Time, old, next identity.ID) *wire.Refusal

// Rotate gives the caller's credential to a new key.
func (a *Authority) Rotate(c admin.Caller, request admin.Rotation, inherit Inherit) ([]admin.Issued, *wire.Refusal) {
	unlock, r := a.lockFor(c)
	defer unlock()
	if r != nil {
		return nil, r
	}
	old := c.Credential.ID()
	if _, err := pla.NewPublicKey(request.Key); err != nil || !ed25519.Verify(request.Key, admin.RotationMessage(old), request.Proof) {
		return nil, wire.Refuse(wire.Invalid, "the new key did not sign this rotation")
	}
	t, next, was := a.Trust(), identity.IDOf(request.Key), a.register.get(old)
	steps, _ := t.stepsBelowIssuer(c.Credential)
	before := a.register.get(was.Previous)
	wait := max(was.Rotated.Add(rotationGap).Sub(c.Now), min(before.Until.Sub(c.Now), before.Expires.Sub(c.Now)))
	switch {
	case c.Credential.Signer().CustodianID != "":
		return nil, wire.Refuse(wire.NotGranted, "%q is a device, whose key stays with its relay; for a key of its own, ask the operator for an invite", c.Credential.Name())
	case steps == nil:
		return nil, wire.Refuse(wire.NotGranted, "this relay does not hold the issuer of %q; rotate at the relay of the organisation that issued it", c.Credential.Name())
	case was.replaced() && was.Successor != next:
		return nil, wire.Refuse(wire.Revoked, "this key has already been replaced; if not by you, ask the operator to revoke %q", was.Name)
	case a.register.has(next) && a.register.get(next).Previous != old, t.revoked.Has(next.String()):
		return nil, wire.Refuse(wire.Invalid, "the new key is already in use; make another")
	case !was.replaced() && wait > 0 && !c.Credential.Has(identity.RoleAdmin):
		return nil, wire.Defer(wire.Rate, wait, "a key can be replaced once an hour, and only when the one before it has stopped working; try again in %v", wait.Round(time.Second))
	case a.register.size() >= maxHolders:
		return nil, errFull
	}
	cred, refusal := a.reissueTo(c.Now, t, steps, request.Key, t.amendments)
	if refusal != nil {
		return nil, refusal
	}
	if was.replaced() { // the answer was lost, and nothing changes again
		return []admin.Issued{{Credential: cred.String()}}, nil
	}
	if refusal := inherit(c.Now, old, next); refusal != nil {
		return nil, refusal
	}
	// The record has the first terms, and the new key inherits the changes, so that a thief's can be dropped.
	if refusal := a.inheritAmendments(old, next); refusal != nil {
		return nil, refusal
	}
	var proof string
	if origin := a.proven(t, steps); origin != nil {
		if proven, _ := a.reissueTo(c.Now, t, origin, request.Key, nil); proven != nil {
			proof = proven.String()
		}
	}
	// The old key is marked last, so that a crash between the two leaves it working.
	refusal = a.save(next, func(h *holder) {
		h.describe(cred)
		h.Previous, h.Rotated, h.Origin, h.FirstSeen, h.CleanSince = old, c.Now, proof, was.FirstSeen, was.CleanSince
		h.EnrolledBy, h.InviteUses, h.Share = was.EnrolledBy, was.InviteUses, was.Share
	})
	if refusal == nil {
		refusal = a.save(old, func(h *holder) {
			h.describe(c.Credential)
			// The caller needs a moment to read the answer.
			h.Successor, h.SuccessorKey, h.Until = next, request.Key, c.Now.Add(max(time.Second, request.Overlap.Duration()))
		})
	}
	if refusal != nil {
		return nil, refusal
	}
	a.changed = true // the old key's connections end with the overlap
	a.db.Audit(c.Entry("rotate", "replaced its key with "+next.String()))
	if len(steps[0].Roles) > 0 || a.amendments[next.String()] != nil {
		a.db.LogFailure(a.buildTrust(c.Now)) // for the trust bundle
	}
	return []admin.Issued{{Credential: cred.String()}}, nil
}

func (a *Authority) reissueTo(now time.Time, t *Trust, steps []identity.Step, key ed25519.PublicKey, amended amendments) (*identity.Credential, *wire.Refusal) {
	steps = slices.Clone(steps)
	if r := a.extendAll(now, steps, amended); r != nil {
		return nil, r
	}
	steps[0].Key = key
	cred, err := t.issuer.Reissue(steps)
	if err != nil {
		return nil, wire.Refuse(wire.Invalid, "%v", err)
	}
	return cred, nil
}

// latestKey follows a key's successors.
func (a *Authority) latestKey(key ed25519.PublicKey) ed25519.PublicKey {
	ids := a.walk(identity.IDOf(key), func(h holder) identity.ID { return h.Successor })
	if len(ids) == 1 {
		return key
	}
	return a.register.get(ids[len(ids)-2]).SuccessorKey
}

// firstID returns the id of a party's first key.
func (a *Authority) firstID(id identity.ID) identity.ID {
	ids := a.walk(id, func(h holder) identity.ID { return h.Previous })
	return ids[len(ids)-1]
}

// Latest returns the last key that has succeeded id, or else id, and the key before that one, if any.
func (a *Authority) Latest(id identity.ID) (latest, previous identity.ID) {
	ids := a.walk(id, func(h holder) identity.ID { return h.Successor })
	latest = ids[len(ids)-1]
	return latest, a.register.get(latest).Previous
}

// Lineage returns every key that has stood for the same party as id.
func (a *Authority) Lineage(id identity.ID) []identity.ID {
	earlier := a.walk(id, func(h holder) identity.ID { return h.Previous })
	return append(earlier, a.walk(a.register.get(id).Successor, func(h holder) identity.ID { return h.Successor })...)
}

// walk returns id and those that it leads to. A holder can make a circle, by going
// back to a key that has been forgotten.
func (a *Authority) walk(id identity.ID, next func(holder) identity.ID) (ids []identity.ID) {
	for seen := (map[identity.ID]bool{{}: true}); !seen[id]; id = next(a.register.get(id)) {
		seen[id], ids = true, append(ids, id)
	}
	return ids
}
