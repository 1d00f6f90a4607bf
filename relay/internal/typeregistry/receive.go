package typeregistry

import (
	"errors"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/schema"
	"github.com/weir-relay/weir/internal/typerecord"
	"github.com/weir-relay/weir/internal/wire"
)

// Names returns those of all records, in no order. It takes no lock.
func (reg *Registry) Names() []string {
	names := make([]string, 0, reg.index.size.Load())
	for name := range reg.index.byName.Range {
		names = append(names, name.(string))
	}
	return names
}

// Record returns a name's record as it is sent, or nil. It takes no lock.
func (reg *Registry) Record(name string) []byte {
	if e := reg.index.get(name); e != nil {
		return e.Record().Encode()
	}
	return nil
}

// Receive takes a record from a neighbour. Only a forgery is rejected, since all else depends on
// this relay's roots, policy or clock.
func (reg *Registry) Receive(now time.Time, text []byte, from identity.ID, carried func(name string) bool) (ignore, reject *wire.Refusal) {
	r, err := typerecord.Decode(text)
	if err != nil {
		return nil, wire.Refuse(wire.Malformed, "it sent a type's record that cannot be read")
	}
	if e := reg.index.get(r.Name()); e != nil && e.Same(r) {
		return nil, nil
	}
	t, err := reg.open(now, r)
	switch {
	case errors.Is(err, typerecord.ErrForged):
		return nil, wire.Refuse(wire.BadSignature, "it forwarded a forged type: %v", err)
	case errors.Is(err, typerecord.ErrEnded):
		return nil, nil
	case err != nil:
		return wire.Refuse(wire.Untrusted, "the type %s does not count here: %v", r.Name(), err), nil
	case !carried(t.Name):
		return wire.Refuse(wire.NotGranted, "this link does not carry the type %s", t.Name), nil
	}
	reg.mu.Lock()
	defer reg.mu.Unlock()
	best := reg.merge(now, t)
	if best == nil {
		return nil, nil
	}
	if r := reg.accounts.checkRoom(reg.setup.Policy.Load().Catalog, best, reg.index.get(t.Name)); r != nil {
		return r, nil
	}
	if !best.Same(r) {
		from = identity.ID{} // it has news for the sender too
	}
	reg.adopt(now, best, from)
	reg.unsaved[keyOf(t.Name)] = true
	return nil, nil
}

// open verifies a record, and that this relay can enforce it.
func (reg *Registry) open(now time.Time, r typerecord.Record) (*typerecord.Type, error) {
	t, err := reg.verifier.Open(now, r)
	if err != nil {
		return nil, err
	}
	if _, err := schema.Parse(t.Schema); err != nil {
		return nil, err
	}
	return reg.review(now, t)
}

// merge returns what the catalog should hold once it knows of t, or nil if it already does.
// It needs reg.mu.
func (reg *Registry) merge(now time.Time, t *typerecord.Type) *typerecord.Type {
	// A revocation since t was opened may have been applied to all the others by now.
	t, err := reg.review(now, t)
	if err != nil {
		return nil
	}
	held := reg.current(now, t.Name)
	if held != nil {
		if t = typerecord.Merge(held, t); t == held {
			return nil
		}
	}
	return reg.confirm(now, t, held)
}

// confirm has the relay's issuer, if it has one, confirm a type of its own site.
func (reg *Registry) confirm(now time.Time, t, held *typerecord.Type) *typerecord.Type {
	issuer := reg.setup.Authority.Trust().Voucher()
	if issuer == nil || t.FullyConfirmed() || !typerecord.SameOrganisation(t.Owner.By, issuer.Credential) || issuer.Credential.ValidAt(now) != nil {
		return t
	}
	confirmed, err := reg.verifier.Confirm(now, issuer, t, held)
	if err != nil {
		reg.setup.Log.Error("cannot confirm a type", "type", t.Name, "error", err)
		return t
	}
	return confirmed
}

// adopt puts in force what merge has returned. It needs reg.mu.
func (reg *Registry) adopt(now time.Time, t *typerecord.Type, from identity.ID) {
	switch old := reg.index.get(t.Name); {
	case old == nil || old.Since.Equal(t.Since) && typerecord.SameOrganisation(old.Owner.By, t.Owner.By):
	case !now.Before(old.End):
		reg.setup.Ended(old.Name, old.Since)
	default:
		reg.setup.Log.Warn("an owner has lost a type's name to another claim", "type", t.Name,
			"loser", old.Owner.By.Name(), "loser_id", old.Owner.By.ID(), "owner", t.Owner.By.Name(), "owner_id", t.Owner.By.ID())
	}
	reg.hold(t)
	reg.setup.Spread(t.Name, from)
	reg.Recheck()
}
