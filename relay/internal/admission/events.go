package admission

import (
	"fmt"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/schema"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

// eventChecks is what the events of one burst are judged by.
type eventChecks struct {
	peer       *Peer
	eventType  string
	by         *filter.Signer
	scope      identity.Scope
	refuseAll  *wire.Refusal
	wholeType  bool // an advertisement has no filter
	schema     *schema.Checker
	schemaMode policies.Mode
}

// eventChecks needs the party's lock.
func (p *Peer) eventChecks(t *packetCheck) eventChecks {
	c := eventChecks{
		peer: p, eventType: t.burst.Type, by: t.burst.Publisher.Signer(), scope: p.grantFor(t.burst.Type).scope,
		schema: t.checker, schemaMode: t.rules.SchemaMode, refuseAll: t.checkStart(),
	}
	p.expireClaims(t.now)
	ads := &p.claims.ads
	c.wholeType = ads.load(c.eventType)
	if !c.wholeType && len(ads.current) == 0 {
		c.refuseAll = wire.Refuse(wire.NotGranted, "the type %s is not advertised on this connection; advertise it before publishing", c.eventType)
	}
	return c
}

// noGrant takes "publish" or "subscribe".
func noGrant(use, eventType string) *wire.Refusal {
	return wire.Refuse(wire.NotGranted, "this credential has no %[1]s grant for %[2]s; `weir id --json` shows its grants, "+
		"and the operator can issue one with --%[1]s '%[2]s'", use, eventType)
}

func (c *eventChecks) advertised(e event.Event) bool {
	return c.wholeType || c.peer.claims.ads.match(e, c.by)
}

func (c *eventChecks) outsideGrant() *wire.Refusal {
	return wire.Refuse(wire.NotGranted, "the event is outside this credential's grant (%.300v); correct it, or ask the operator for a wider grant", c.scope)
}

func (c *eventChecks) outsideAdvertisement() *wire.Refusal {
	return wire.Refuse(wire.NotGranted, "the event is outside what was advertised for %s; correct it, or advertise a wider filter", c.eventType)
}

func (c *eventChecks) checkSchema(e event.Event) *wire.Refusal {
	if c.schema == nil || c.schemaMode == policies.Off {
		return nil
	}
	err := c.schema.Check(e)
	if err == nil {
		return nil
	}
	if layout.IsSealed(e.Payload()) {
		err = fmt.Errorf("%w (a sealed field counts as missing)", err)
	}
	r := wire.Refuse(wire.Schema, "%v; correct the event to fit the relay's schema for %s", err, c.eventType)
	if c.schemaMode == policies.Observe {
		return c.peer.judge(policies.Observe, r, c.eventType, 1)
	}
	return r
}
