package admission

import (
	"fmt"
	"strings"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/floodwatch"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
)

// checkEvents sorts the new leaves into admitted and refused, as far as the budgets bear their cost. It needs the connection's lock.
func (c *packetCheck) checkEvents() {
	b := c.burst
	if b.Kind == pla.KindDeletion {
		c.refuseAll = c.checkDeletable()
	} else {
		c.refuseAll = c.checkAdvertised()
	}
	c.answered = len(c.ack.Refused)
	for i := c.start; i < c.end; i++ {
		if c.overspent(i) {
			c.settle(i)
			c.stopAt(i, c.payment.Overspent(c.now))
			return
		}
		e, r := c.checkEvent(b.Leaves[i].Data)
		if r == nil {
			r = c.reserve(e)
		}
		switch {
		case r == nil:
			b.Admitted, b.Positions = append(b.Admitted, e), append(b.Positions, i)
			cost, long := floodwatch.TagCost(e, c.rules.MaxTags)
			c.addCost(cost)
			c.longLists = c.longLists || long
		case r.Temporary:
			c.settle(i + 1)
			c.stopAt(i, r)
			return
		case b.Atomic:
			c.settle(i + 1)
			c.abort(i, r)
			return
		default:
			c.ack.Refused = extend(c.ack.Refused, c.answered, b.First+uint64(i), r)
		}
	}
	c.settle(c.end)
}

// checkAdvertised returns what refuses every event, if anything does, and loads the type's advertisements.
func (c *packetCheck) checkAdvertised() *wire.Refusal {
	b, ads := c.burst, &c.peer.claims.ads
	early := c.peer.binding(c.rules.SchemaMode, c.checkStart(), b.Type, c.end-c.start)
	c.wholeType = ads.load(b.Type)
	switch {
	case c.wholeType || len(ads.current) > 0:
		return early
	case ads.cutFor != nil && event.Includes(ads.cutType, b.Type):
		return ads.cutFor
	case b.Publisher != c.peer.Credential(): // a client advertises only what it knows to be granted
		return errRenewed
	default:
		return wire.Refuse(wire.NotGranted, "the type %s is not advertised on this connection; advertise it before publishing", b.Type)
	}
}

// extend adds an event to some runs, in the last if that is not among the first kept and has the same refusal.
func extend(runs []wire.Exception, kept int, seq uint64, r *wire.Refusal) []wire.Exception {
	if n := len(runs); n > kept && runs[n-1].Seq+runs[n-1].Count == seq && *runs[n-1].Refusal == *r {
		runs[n-1].Count++
		return runs
	}
	return append(runs, wire.Exception{Seq: seq, Count: 1, Refusal: r})
}

// judgeEvent makes a check of one event in a mode, and returns the refusal if it binds.
func (c *packetCheck) judgeEvent(mode policies.Mode, check func(event.Event) *wire.Refusal, e event.Event) *wire.Refusal {
	if mode == policies.Off {
		return nil
	}
	return c.peer.binding(mode, check(e), c.burst.Type, 1)
}

// checkStart refuses every event of a type whose owner has it start later.
func (c *packetCheck) checkStart() *wire.Refusal {
	if !c.now.Before(c.opens) {
		return nil
	}
	return wire.Refuse(wire.Schema, "the type %s starts at %s; publish it from then on", c.burst.Type, c.opens.UTC().Format(time.RFC3339))
}

// noGrant takes "publish" or "subscribe".
func noGrant(use, eventType string) *wire.Refusal {
	return wire.Refuse(wire.NotGranted, "this credential has no %[1]s grant for %[2]s; `weir id --json` shows its grants, "+
		"and the operator can issue one with --%[1]s '%[2]s'", use, eventType)
}

func (c *packetCheck) outsideGrant() *wire.Refusal {
	grant, name := c.peer.grant.scope.String(), ""
	if strings.Contains(grant, "$publisher") {
		name = fmt.Sprintf(", where $publisher is %q", c.burst.Publisher.HomeName())
	}
	return wire.Refuse(wire.NotGranted, "the event is outside this credential's grant (%.300s)%s; correct it, or ask the operator for a wider grant", grant, name)
}

func (c *packetCheck) outsideAdvertisement() *wire.Refusal {
	return wire.Refuse(wire.NotGranted, "the event is outside what was advertised for %s; correct it, or advertise a wider filter", c.burst.Type)
}

func (c *packetCheck) checkSchema(e event.Event) *wire.Refusal {
	if c.checker == nil {
		return nil
	}
	cost, err := c.checker.CheckCost(e)
	c.addCost(cost)
	if err == nil {
		return nil
	}
	if layout.IsSealed(e.Payload()) {
		err = fmt.Errorf("%w (a sealed field counts as missing)", err)
	}
	return wire.Refuse(wire.Schema, "%v; correct the event to fit the relay's schema for %s", err, c.burst.Type)
}
