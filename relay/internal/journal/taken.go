package journal

import (
	"crypto/sha256"
	"slices"

	"github.com/weir-relay/weir/internal/wire"
)

// A takenSpan is the latest stretch of a log that a cursor has read with [wire.SpamAll]. The
// subscriber has had the events that were held in it, and so is not sent their release.
//
// Its ends are two more positions in the cursor, under ids that no log has, so it lasts from run
// to run with no state here and no work for a client. Each has the first stamp after that end.
// Their Event counts the changes of choice, which tells which end came last.
type takenSpan struct{ from, to wire.Position }

func takenSpanOf(c *wire.Cursor, log wire.LogID) takenSpan {
	end := func(name string) wire.Position {
		sum := sha256.Sum256(slices.Concat(log[:], []byte(name)))
		p := c.In(wire.LogID(sum[:]))
		if p.Event == wire.WholeBatch { // the cursor does not have it
			p.Event = 0
		}
		return p
	}
	return takenSpan{end("from"), end("to")}
}

func (t *takenSpan) open() bool { return t.from.Event > t.to.Event }

func (t *takenSpan) has(heldAt int64) bool {
	return t.from.Event > 0 && heldAt >= t.from.Stamp && (t.open() || heldAt < t.to.Stamp)
}

// turning returns the end that a run must move, if it chooses otherwise than the last.
func (t *takenSpan) turning(choice wire.Spam) *wire.Position {
	switch all := choice == wire.SpamAll; {
	case all == t.open():
		return nil
	case all:
		return &t.from
	default:
		return &t.to
	}
}

// turn starts or ends the span at the reader's place, if its choice asks for that.
func (r *reader) turn() {
	t := &r.taken
	end := t.turning(r.claim.Options.Spam)
	if end == nil {
		return
	}
	// Inside a batch, some of its events were read by each choice. Twice is better than never.
	end.Stamp, end.Event = max(end.Stamp, r.at.Stamp+1), max(t.from.Event, t.to.Event)+1
	r.sendPosition(*end)
}

// missed has the span start after a stamp at which the subscriber may not have got held events.
func (r *reader) missed(stamp int64) {
	if t := &r.taken; t.has(stamp) {
		t.from.Stamp = stamp + 1
		r.sendPosition(t.from)
	}
}
