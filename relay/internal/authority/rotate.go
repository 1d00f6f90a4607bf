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

func (a *Authority) rotate(c Caller, r admin.Rotation) ([]admin.Issued, *wire.Refusal) {
	old := c.Credential.ID()
	if _, err := pla.NewPublicKey(r.Key); err != nil || !ed25519.Verify(r.Key, admin.RotationMessage(old), r.Proof) {
		return nil, wire.Refuse(wire.Invalid, "the new key did not sign this rotation")
	}
	defer a.setup.Changed()
	a.writing.Lock()
	defer a.writing.Unlock()
	t, next, was := a.Trust(), identity.IDOf(r.Key), a.register.get(old)
	steps, _ := t.below(c.Credential)
	switch {
	case steps == nil:
		return nil, wire.Refuse(wire.NotGranted, "this relay does not hold the issuer of %q; rotate at the relay of the site that issued it", c.Credential.Name())
	case was.replaced() && was.Successor != next:
		return nil, wire.Refuse(wire.Revoked, "this key has already been replaced; if not by you, ask the operator to revoke %q", was.Name)
	case a.register.has(next) && a.register.get(next).Previous != old, t.revoked.Has(next.String()):
		return nil, wire.Refuse(wire.Invalid, "the new key is already in use; make another")
	case !was.replaced() && was.Rotated.Add(rotationGap).After(c.Now) && !c.Credential.Has(identity.RoleAdmin):
		return nil, wire.Defer(wire.Rate, was.Rotated.Add(rotationGap).Sub(c.Now), "a key can be replaced once an hour; try again later")
	case a.register.size() >= maxHolders:
		return nil, errFull
	}
	origin := a.proven(t, steps)
	cred, refusal := a.reissueTo(c.Now, t, steps, r.Key)
	if refusal != nil {
		return nil, refusal
	}
	var proof string
	if origin != nil {
		if proven, _ := a.reissueTo(c.Now, t, origin, r.Key); proven != nil {
			proof = proven.String()
		}
	}
	// The old key is marked last, so that a crash between the two leaves it working.
	refusal = a.save(next, func(h *holder) {
		h.describe(cred)
		h.Previous, h.Rotated, h.Origin, h.FirstSeen, h.CleanSince = old, c.Now, proof, was.FirstSeen, was.CleanSince
	})
	if refusal == nil && !was.replaced() {
		refusal = a.save(old, func(h *holder) {
			h.describe(c.Credential)
			// The caller needs a moment to read the answer.
			h.Successor, h.SuccessorKey, h.Until = next, r.Key, c.Now.Add(max(time.Second, r.Overlap.Duration()))
		})
	}
	if refusal != nil {
		return nil, refusal
	}
	a.audit(c.entry("rotate", "replaced its key with "+next.String()))
	return []admin.Issued{{Credential: cred.String()}}, nil
}

func (a *Authority) reissueTo(now time.Time, t *Trust, steps []identity.Step, key ed25519.PublicKey) (*identity.Credential, *wire.Refusal) {
	steps = append([]identity.Step(nil), steps...)
	if r := a.extendAll(now, steps); r != nil {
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
	for h := a.register.get(identity.IDOf(key)); h.replaced(); h = a.register.get(h.Successor) {
		key = h.SuccessorKey
	}
	return key
}

// lineage returns every key that has stood for the same party as id.
func (a *Authority) lineage(id identity.ID) []identity.ID {
	ids := []identity.ID{id}
	for h := a.register.get(id); h.Previous != (identity.ID{}); h = a.register.get(h.Previous) {
		ids = append(ids, h.Previous)
	}
	for h := a.register.get(id); h.replaced(); h = a.register.get(h.Successor) {
		ids = append(ids, h.Successor)
	}
	return ids
}

// noteTheft revokes each stolen issuer that is not yet, with the open invites and the
// other admins, which a thief may have made or stolen too. It needs a.writing.
func (a *Authority) noteTheft(now time.Time, k *keys) error {
	revoked := identity.Revocations{}.With(a.revocations...)
	for id, retired := range k.retired {
		if !retired.Stolen || revoked.Has(id.String()) {
			continue
		}
		for _, i := range a.invites {
			if r := a.cancel(i); r != nil {
				return r
			}
		}
		entries := []string{id.String()}
		for _, h := range a.register.all() {
			if slices.Contains(h.Roles, identity.RoleAdmin) && slices.Contains(h.Under, id.String()) && h.ID != k.home.Credential().ID() {
				entries = append(entries, h.ID.String())
			}
		}
		if r := a.addRevocation(now, entries...); r != nil {
			return r
		}
		a.audit(admin.Entry{Time: now, By: k.home.Credential().ID(), Name: k.home.Credential().Name(), Action: "revoke", Detail: "the stolen issuer " + id.String()})
	}
	return nil
}
