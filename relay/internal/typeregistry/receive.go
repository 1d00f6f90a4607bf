package typeregistry

import (
	"errors"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/schema"
	"github.com/weir-relay/weir/internal/typerecord"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/gossip"
)

// Follow is [gossip.Table.Follow].
func (reg *Registry) Follow(neighbour identity.ID, wake chan<- struct{}) *gossip.Feed[string, *Entry] {
	return reg.table.Follow(neighbour, wake)
}

// Receive takes a record from a neighbour. Only a forgery is rejected, since all else depends on
// this relay's roots, policy or clock.
func (reg *Registry) Receive(now time.Time, text []byte, from identity.ID, carried func(name string) bool) (ignore, reject *wire.Refusal) {
	r, err := typerecord.Decode(text)
	if err != nil {
		return nil, wire.Refuse(wire.Malformed, "it sent a type's record that cannot be read")
	}
	if e := reg.table.Get(r.Name()); e != nil && e.Same(r) {
		return nil, nil
	}
	t, err := reg.open(now, r)
	if err == nil {
		_, err = schema.Parse(t.Schema) // so what is stored need not be read until it is used
	}
	switch {
	case errors.Is(err, typerecord.ErrForged):
		return nil, wire.Refuse(wire.BadSignature, "it forwarded a forged type: %v", err)
	case errors.Is(err, typerecord.ErrEnded):
		return nil, nil
	case err != nil:
		return wire.Refuse(wire.Untrusted, "the type %s does not count here: %v", r.Name(), err), nil
	case !carried(t.Name):
		return wire.Refuse(wire.NotGranted, "this link does not carry the type %s", t.Name), nil
	case !reg.holdsClaim(now, t) && reg.shutsOut(now, t):
		return wire.Refuse(wire.NotGranted, "others published %s here before %q claimed it, so the claim needs an admin; see `weir type reassign`", t.Name, t.OwnerName()), nil
	}
	reg.mu.Lock()
	defer reg.mu.Unlock()
	old := reg.table.Get(t.Name)
	if over := reg.table.Offer(now, reg.newEntry(t), from); over != nil {
		return errNoRoom(t.Name, over), nil
	}
	if e := reg.table.Get(t.Name); e != old {
		reg.noteChange(now, old, e)
		reg.unsaved[e.key] = true
	}
	return nil, nil
}

// holdsClaim reports whether the relay has taken a version of t before, under whichever key or order.
func (reg *Registry) holdsClaim(now time.Time, t *typerecord.Type) bool {
	held := reg.current(now, t.Name)
	return held != nil && held.Since.Equal(t.Since) && identity.SameOrganisation(held.Owner.By, t.Owner.By)
}

// open verifies a record.
func (reg *Registry) open(now time.Time, r typerecord.Record) (*typerecord.Type, error) {
	t, err := reg.verifier.Open(now, r)
	if err != nil {
		return nil, err
	}
	return reg.review(now, t)
}

// kind is a Registry as its table sees it.
type kind struct{ *Registry }

func (kind) Key(e *Entry) string     { return e.Name }
func (kind) Compare(a, b *Entry) int { return a.Since.Compare(b.Since) }

func (kind) Expiry(e *Entry) time.Time {
	if e.Retired {
		return e.KeptUntil()
	}
	return e.End
}

func (k kind) Merge(now time.Time, held, heard *Entry) *Entry {
	// A revocation since heard was opened may have been applied to all the others by now.
	t, err := k.review(now, heard.Type)
	if err != nil {
		return held
	}
	current := k.current(now, t.Name)
	if current != nil {
		t = typerecord.Merge(current, t)
	}
	if t == current {
		return held
	}
	t = k.confirm(now, t, current)
	if t == heard.Type {
		return heard
	}
	return k.newEntry(t)
}

// confirm has the relay's issuer, if it has one, confirm a type of its own organisation.
func (reg *Registry) confirm(now time.Time, t, held *typerecord.Type) *typerecord.Type {
	issuer := reg.setup.Authority.Trust().Voucher()
	if issuer == nil || t.FullyConfirmed() || !identity.SameOrganisation(t.Owner.By, issuer.Credential) || issuer.Credential.ValidAt(now) != nil {
		return t
	}
	confirmed, err := reg.verifier.Confirm(now, issuer, t, held)
	if err != nil {
		reg.setup.Log.Error("cannot confirm a type", "type", t.Name, "error", err)
		return t
	}
	return confirmed
}

// noteChange follows up the table's change from old, which may be nil, to e. It needs reg.mu.
func (reg *Registry) noteChange(now time.Time, old, e *Entry) {
	switch {
	case old == nil || old.Since.Equal(e.Since) && identity.SameOrganisation(old.Owner.By, e.Owner.By):
	case !now.Before(old.End):
		reg.ending = append(reg.ending, old.Type)
	default:
		reg.setup.Log.Warn("an owner has lost a type's name to another claim", "type", e.Name,
			"loser", old.OwnerName(), "loser_id", old.OwnerID(), "owner", e.OwnerName(), "owner_id", e.OwnerID())
	}
	reg.index.put(e)
	if endsSoon(now, e) {
		reg.warnings.news.Store(true)
	}
	reg.Recheck()
}
