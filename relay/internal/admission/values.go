package admission

import (
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// Values gives out the room for current values. Its methods must be quick, and safe for concurrent use.
type Values interface {
	// Reserve is the last check of each event or deletion that goes to b.Values. A permanent refusal
	// is that event's, and a temporary one stops the packet there. A later check may yet stop events
	// that have room, so only b.Admitted is to be stored.
	Reserve(b *Burst, e event.Event) *wire.Refusal
	// Cancel gives back all that b has reserved, when none of it is admitted after all.
	Cancel(b *Burst)
}

func (c *packetCheck) reserve(e event.Event) *wire.Refusal {
	values := c.peer.gate.setup.Values
	if values == nil || c.burst.Values == "" {
		return nil
	}
	c.reserved = true
	return values.Reserve(c.burst, e)
}

func (c *packetCheck) cancelUnused() {
	if c.reserved && len(c.burst.Admitted) == 0 {
		c.peer.gate.setup.Values.Cancel(c.burst)
	}
}

func (c *packetCheck) checkDeletable() *wire.Refusal {
	if c.burst.Values != "" {
		return nil
	}
	return noKey(c.burst.Type, "so there are none to delete")
}

// AsksForValues reports whether a state packet is a subscription to current values.
func AsksForValues(packet *pla.Packet) bool {
	ch, _ := parseChange(packet)
	return ch.options.Current
}

// checkKeyed judges a subscription that reads current values.
func (p *Peer) checkKeyed(c *Claim) *wire.Refusal {
	if p.gate.setup.Retention.KeyOf(c.Type).Type != "" {
		return nil
	}
	if c.Type == event.AnyType {
		return wire.Refuse(wire.NotGranted, "each type has current values of its own; name one in place of %s", c.Type)
	}
	keyed, unknown := p.out.KeyedElsewhere(c.Type)
	if keyed || unknown != nil {
		return unknown
	}
	return noKey(c.Type, "since the type has no key")
}

func noKey(eventType, clause string) *wire.Refusal {
	return wire.Refuse(wire.NotGranted, "this relay keeps no current values of %[1]s, %[2]s; check the name, or have the operator put "+
		`key = ["ATTRIBUTE"] in the policy, under a [[type]] with name = %[1]q`, eventType, clause)
}
