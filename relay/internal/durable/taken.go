package durable

import (
	"github.com/weir-relay/weir/internal/wire"
)

// A takenSpan is the latest stretch of a log in which a cursor has taken all the held events that
// it matched. The subscriber is not sent their release. Where that is in doubt, twice is better than never.
//
// Its ends are two more positions in the cursor, under ids that no log has, so it lasts from run
// to run with no state here and no work for a client. Each has the first stamp after that end.
// Their Event counts the openings and closings, which tells which end came last.
type takenSpan struct{ from, to wire.Position }

// takenSpan returns the span that the cursor has for the log with one id, to be kept under another or the same.
func (c *cursor) takenSpan(had, log wire.LogID) takenSpan {
	end := func(name string) wire.Position {
		p := c.positions[derivedID(had[:], name)]
		p.Log = derivedID(log[:], name)
		p.Stamp = max(p.Stamp, c.since)
		return p
	}
	return takenSpan{end("from"), end("to")}
}

func (t *takenSpan) open() bool { return t.from.Event > t.to.Event }

func (t *takenSpan) has(heldAt int64) bool {
	return t.from.Event > 0 && heldAt >= t.from.Stamp && (t.open() || heldAt < t.to.Stamp)
}

// takeHeld comes before held events are sent. It starts a new span, unless one is open.
func (r *reader) takeHeld() {
	if t := &r.taken; !t.open() {
		r.moveEnd(&t.from, r.readAfter+1, t.to.Event+1)
	}
}

// missHeld leaves a stamp out of the span, since the subscriber does not get what was held then.
func (r *reader) missHeld(stamp int64) {
	t := &r.taken
	if t.open() && t.has(stamp) {
		r.moveEnd(&t.to, stamp, t.from.Event+1)
	}
	if t.has(stamp) { // holds enter a log not quite in the order of their stamps
		r.moveEnd(&t.from, stamp+1, t.from.Event)
	}
}

// moveEnd moves an end only forward, as a cursor does.
func (r *reader) moveEnd(end *wire.Position, stamp int64, count uint32) {
	end.Stamp, end.Event = max(end.Stamp, stamp), count
	r.sink.Pass(*end)
}
