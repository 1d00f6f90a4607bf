package admission

import (
	"cmp"
	"time"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

var errHeldTooLong = wire.Refuse(wire.Stale, "released events were signed more than %d days ago, or are dated ahead; check the clocks", wire.MaxHold/(24*time.Hour))

// TransitReleased judges a packet that its ingress is known to have released, as of its signed time.
// b.Publisher is what the neighbour sent with it, or nil if that is not trusted. The release has its
// own duplicate window and allowance, so the publisher's do not apply. It leaves the events that pass
// in b.Admitted, and reports whether they were shed for want of room.
func (n *Neighbour) TransitReleased(now time.Time, b *Burst, link Link) (shed bool, reject *wire.Refusal) {
	ignore := func(r *wire.Refusal) (bool, *wire.Refusal) { return r.Temporary, n.ignorePacket(r, b) }
	shared, carried := link.Carries(b.Type)
	switch age := now.Sub(b.Time); {
	case b.Kind != pla.KindEvents:
		return false, n.Reject(wire.Refuse(wire.Malformed, "it sent a release without events"))
	case b.Publisher == nil:
		return ignore(errUnknownPublisher)
	case b.Credential != b.Publisher.Hash() || b.Signer != [32]byte(b.Publisher.Key()):
		return false, n.Reject(errImpostor)
	case !carried:
		return ignore(NotCarried(b.Type))
	case age > wire.MaxHold+pla.TransitTolerance || age < -pla.TransitTolerance || b.Fresh(b.Time, 0) != nil:
		return ignore(errHeldTooLong)
	}
	if r := cmp.Or(refuseRelay(b.Publisher), n.gate.setup.Lists.RefuseSigned(b.Publisher, b.Time), wire.CheckDates("a publisher", b.Publisher, b.Time)); r != nil {
		return ignore(r)
	}
	o, r := n.gate.origins.obtain(now, b.Publisher)
	if r != nil {
		return ignore(r)
	}
	key, err := o.keyOf(b)
	o.mu.Unlock()
	if n.overBudget(now, b) {
		return true, nil
	}
	if err == nil {
		err = b.Verify(key)
	}
	if err != nil {
		return false, n.Reject(forged(err))
	}
	return false, n.admitEvents(b, 0, shared, new(n.gate.Policy().For(b.Type)))
}
