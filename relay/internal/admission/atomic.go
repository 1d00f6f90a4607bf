package admission

import (
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/ratelimit/accounts"
)

// This file keeps an atomic batch whole. [packetCheck.stopAt] and the payment do the rest.

// maxHeldWhole is the most bytes of events that the review queue can store in one record.
const maxHeldWhole = 256 << 10

var (
	errAborted        = wire.Refuse(wire.Aborted, "another event of the atomic batch was refused; correct that one, and publish the batch anew")
	errTooLargeToHold = wire.Refuse(wire.TooLarge, "the atomic batch would be held as suspect, and the relay can hold only %d KiB together; "+
		"send smaller batches, or ask the operator to look at `weir why`", maxHeldWhole>>10)
)

// abort refuses one leaf of an atomic batch for a reason, and with it all the others.
func (c *packetCheck) abort(leaf int, why *wire.Refusal) {
	b := c.burst
	b.Admitted, b.Positions = b.Admitted[:0], b.Positions[:0]
	for i := c.start; i < c.end; i++ {
		r := errAborted
		if i == leaf {
			r = why
		}
		c.ack.Refused = extend(c.ack.Refused, c.answered, b.First+uint64(i), r)
	}
}

func (c *packetCheck) tooLargeToHold() bool {
	return c.burst.Atomic && accounts.Size(c.burst.Leaves) > maxHeldWhole
}

// unite gives all events the severest opinion of any, so that they are stored, held and released as one.
func unite(found []Opinion) {
	var severest Opinion
	sweep := false
	for _, o := range found {
		if outranks(o, severest) {
			severest = o
		}
		sweep = sweep || o.Sweep
	}
	severest.Sweep = sweep
	fill(found, severest)
}

// outranks puts a hold above a mark, and above a shorter hold.
func outranks(a, b Opinion) bool {
	switch {
	case !b.Mark.Held():
		return b.Mark == 0 || a.Mark.Held()
	case !a.Mark.Held() || b.Due.IsZero():
		return false
	default:
		return a.Due.IsZero() || a.Due.After(b.Due)
	}
}

func fill(found []Opinion, o Opinion) {
	for i := range found {
		found[i] = o
	}
}
