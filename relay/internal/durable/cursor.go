package durable

import (
	"crypto/sha256"
	"math"
	"slices"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/retention"
)

// noteEvent is the Event of a position that only notes what the subscriber has been told: of a
// loss at a relay, or that its log is not known. No batch has that many events.
const noteEvent = wire.WholeBatch - 1

// A cursor is the subscriber's, as far as this relay can tell. A subscriber only moves positions
// forward and keeps them, so the relay also notes in them what it has told: under ids that no log
// has, and with no state here.
type cursor struct {
	*subscription
	since     int64
	positions map[wire.LogID]wire.Position // as they came, or as they were placed
	known     map[wire.LogID]bool
	toldFull  bool
}

func newCursor(sub *subscription, from wire.Cursor) *cursor {
	c := &cursor{subscription: sub, since: from.Since, positions: map[wire.LogID]wire.Position{}, known: map[wire.LogID]bool{}}
	for _, p := range from.Positions {
		c.positions[p.Log] = p
	}
	return c
}

// cursorLogID returns the id that cursors know a log by. No relay can choose another's.
func cursorLogID(relay identity.ID, log wire.LogID) wire.LogID {
	sum := sha256.Sum256(slices.Concat(relay[:], log[:]))
	return wire.LogID(sum[:])
}

// derivedID returns the id of a position that is about a log or a relay.
func derivedID(of []byte, name string) wire.LogID {
	sum := sha256.Sum256(slices.Concat(of, []byte(name)))
	return wire.LogID(sum[:])
}

// place sets a reader's position, and has the subscriber keep one from now on, so that any relay
// can tell that it has yet to finish the log. It reports false if there is no room for that.
func (c *cursor) place(r *reader, relayIDs []identity.ID, log wire.LogID, clockBehind int64) bool {
	id := cursorLogID(relayIDs[0], log)
	r.at, r.taken = wire.Position{Log: id, Stamp: c.since - clockBehind, Event: wire.WholeBatch}, c.takenSpan(id, id)
	// After a rotation the log has another id, and is read on from where the former one was.
	for _, relay := range slices.Backward(relayIDs) {
		former := cursorLogID(relay, log)
		c.known[former] = true
		if p, ok := c.positions[former]; ok {
			r.at.Stamp, r.at.Event, r.taken = p.Stamp, p.Event, c.takenSpan(former, id)
		}
	}
	_, had := c.positions[id]
	ids := []wire.LogID{id}
	if c.claim.Options.Spam == wire.SpamAll || r.taken.from.Event > 0 {
		ids = append(ids, r.taken.from.Log, r.taken.to.Log)
	}
	if !c.reserve(ids...) {
		return false
	}
	r.reported, r.readAfter = r.at, r.at.Stamp
	if r.at.Event == 0 {
		r.readAfter--
	}
	if !had {
		c.pass(justAfter(r.at))
	}
	return true
}

// justAfter returns a position that means the same as p, but which a cursor that is at p moves to.
func justAfter(p wire.Position) wire.Position {
	if p.Event == wire.WholeBatch {
		p.Stamp, p.Event = p.Stamp+1, 0
	}
	return p
}

func (c *cursor) pass(p wire.Position) { c.locked(func() { c.sink.Pass(p) }) }

// reserve reports whether there is room for positions with some ids. If not, the subscriber is told.
func (c *cursor) reserve(ids ...wire.LogID) bool {
	ids = slices.DeleteFunc(ids, func(id wire.LogID) bool { _, has := c.positions[id]; return has })
	if len(c.positions)+len(ids) > wire.MaxPositions {
		if !c.toldFull {
			c.locked(func() { c.sink.Gap(errCursorFull, 0) })
		}
		c.toldFull = true
		return false
	}
	for _, id := range ids {
		c.positions[id], c.known[id] = wire.Position{Log: id, Stamp: math.MinInt64}, true
	}
	return true
}

// toldUntil returns the time up to which the subscriber has been told of one kind of loss at a relay.
func (c *cursor) toldUntil(id wire.LogID, clockBehind int64) int64 {
	if p, ok := c.positions[id]; ok {
		return p.Stamp
	}
	return c.since - clockBehind
}

// tell sends a gap, and notes that it covers the time up to until.
func (c *cursor) tell(id wire.LogID, until int64, cause *wire.Refusal) {
	if !c.reserve(id) {
		return
	}
	c.positions[id] = wire.Position{Log: id, Stamp: until, Event: noteEvent}
	c.locked(func() {
		c.sink.Gap(cause, 0)
		c.sink.Pass(wire.Position{Log: id, Stamp: max(until, c.since+1), Event: noteEvent}) // a cursor takes none before its start
	})
}

// tellUnstored gives a gap if a relay has acknowledged events without storing them since the last one.
func (c *cursor) tellUnstored(relay identity.ID, name string, unstored []retention.Unstored, clockBehind int64) {
	if len(unstored) == 0 {
		return
	}
	id := derivedID(relay[:], "unstored")
	told := c.toldUntil(id, clockBehind)
	latest := retention.Unstored{Until: told}
	for _, u := range unstored {
		// A subtype that is left out on purpose is news only to a reader that began before that.
		excluded := u.ExcludedSince != 0 && u.ExcludedSince <= c.since-clockBehind
		// An MQTT session is sent live what no relay retains.
		excluded = excluded || c.claim.Options.MQTT && !c.service.Logged(narrower(u.Type, c.claim.Type))
		if u.Until > latest.Until && !excluded && event.Related(u.Type, c.claim.Type) {
			latest = u
		}
	}
	if latest.Until > told {
		c.tell(id, latest.Until, errUnstored(name, narrower(latest.Type, c.claim.Type)))
	}
}

// tellLost gives a gap if another relay's logs have been given up since the last one.
func (c *cursor) tellLost(relay *knownRelay) {
	if !c.offered(relay, relay.Lost) {
		return
	}
	if id := derivedID(relay.ID[:], "lost"); relay.LostAt.UnixNano() > c.toldUntil(id, 0) {
		c.tell(id, relay.LostAt.UnixNano(), errRelayLost(relay.Name))
	}
}

// unknown returns the positions in logs that no relay has offered, unless an earlier run was told of them.
func (c *cursor) unknown() (unknown []wire.Position) {
	for id, p := range c.positions {
		note := unknownNote(p)
		c.known[note.Log] = true
		if c.positions[note.Log] == note {
			c.known[id] = true
		}
		c.known[derivedID(id[:], "from")], c.known[derivedID(id[:], "to")] = true, true
	}
	for id, p := range c.positions {
		if !c.known[id] && p.Event != noteEvent {
			unknown = append(unknown, p)
		}
	}
	return unknown
}

// tellUnknown gives one gap for what [cursor.unknown] has returned.
func (c *cursor) tellUnknown(unknown []wire.Position) {
	if len(unknown) > 0 {
		c.locked(func() { c.sink.Gap(errElsewhere, 0) })
	}
	for _, p := range unknown {
		// One within a batch stays, since the rest of that batch may yet be read at another relay.
		p = justAfter(p)
		if p.Event == 0 {
			p.Event = noteEvent
			c.pass(p)
		} else if note := unknownNote(p); c.reserve(note.Log) {
			c.pass(note)
		}
	}
}

// unknownNote returns the position which notes that the subscriber was told of an unknown log while it was at p.
func unknownNote(p wire.Position) wire.Position {
	p.Log = derivedID(p.Log[:], "unknown")
	return p
}
