package mqtt

import (
	"maps"
	"slices"
	"time"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/mqtt/sessions"
)

// This file is what a session's record says of the messages for its client. It holds none of them:
// each that is in flight has its place in a log, from which the next connection reads it again.

// recordWindow needs c.mu.
func (c *client) recordWindow(r *sessions.Record) {
	cursors := map[*feed]*sessions.Cursor{}
	for _, f := range c.feeds {
		if f.read != nil {
			cursors[f] = &sessions.Cursor{Type: f.eventType, Selection: f.Selection, Sent: cloneCursor(f.read)}
		}
	}
	for _, o := range c.waiting {
		if cursor := cursors[o.feed]; cursor != nil {
			rewind(&cursor.Sent, o.at)
		}
	}
	for _, id := range c.flightIDs() {
		f := c.flights[id]
		if cursor := cursors[f.feed]; cursor != nil && !f.released {
			cursor.InFlight = append(cursor.InFlight, sessions.InFlight{ID: id, QoS: f.qos, At: f.at})
		} else if f.retained != 0 && !f.released {
			r.Retained = append(r.Retained, sessions.RetainedInFlight{ID: id, QoS: f.qos, Key: f.retained})
		} else if f.qos == 2 {
			r.Released = append(r.Released, id)
		}
	}
	for f, cursor := range cursors {
		for _, p := range f.sent.Positions {
			cursor.Sent.Advance(p)
		}
		r.Cursors = append(r.Cursors, *cursor)
	}
}

// resumeWindow comes once the subscriptions have their feeds.
func (c *client) resumeWindow(r *sessions.Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range r.Released {
		c.addFlight(id, flight{qos: 2, released: true})
	}
	c.resumeRetained(r)
	for _, cursor := range r.Cursors {
		i := slices.IndexFunc(c.feeds, func(f *feed) bool {
			return f.eventType == cursor.Type && f.Selection == cursor.Selection && len(f.routes) > 0
		})
		if i >= 0 {
			c.feeds[i].resume(&cursor)
			continue
		}
		for _, m := range cursor.InFlight {
			if m.QoS == 2 {
				c.addFlight(m.ID, flight{qos: 2, released: true})
			}
		}
	}
}

// resumeRetained has the retained messages looked up again that were in flight, or not yet sent. It needs c.mu.
func (c *client) resumeRetained(r *sessions.Record) {
	for _, m := range r.Retained {
		if c.retained.again == nil {
			c.retained.again = map[uint64][]uint16{}
		}
		c.retained.again[m.Key] = append(c.retained.again[m.Key], m.ID)
		c.addFlight(m.ID, flight{origin: origin{retained: m.Key}, qos: m.QoS})
	}
	for _, stored := range r.Subscriptions {
		sub := c.byFilter[stored.Filter]
		if sub == nil || isShared(sub.Filter) || !stored.RetainedDue && len(r.Retained) == 0 {
			continue
		}
		for _, route := range sub.routes {
			route.snapshot = &snapshot{client: c, route: route, began: time.Now(), resumed: true, onlyAgain: !stored.RetainedDue}
			c.retained.due = append(c.retained.due, route)
		}
	}
}

// owesRetained reports whether some of a subscription's retained messages have yet to be sent once. It needs c.mu.
func (c *client) owesRetained(sub *subscription) bool {
	return sub.QoS > 0 && slices.ContainsFunc(sub.routes, func(r *route) bool {
		waits := func(o *outgoing) bool { return o.retained != 0 && !o.Dup && o.subject == r.subject }
		return r.snapshot != nil && !r.snapshot.onlyAgain || slices.ContainsFunc(c.waiting, waits)
	})
}

var errMissedLive = wire.Refuse(wire.Expired, "while the session was away, weir's own clients published events of this type, some of which may have been for it; "+
	"those wait for a session only if the operator sets retain on the type")

// tellMissedLive gives a gap for each subscription with QoS 1 or 2 whose type has had native events that no log keeps. It needs c.mu.
func (c *client) tellMissedLive(since time.Time) {
	for _, filter := range slices.Sorted(maps.Keys(c.byFilter)) {
		sub := c.byFilter[filter]
		missed := func(r *route) bool {
			return !c.server.Durable.Logged(r.feed.eventType) && c.server.Retention.NativeSince(r.feed.eventType, since)
		}
		if sub.QoS > 0 && !isShared(filter) && slices.ContainsFunc(sub.routes, missed) {
			c.tellGap(filter, 0, errMissedLive)
			c.saveWithin(saveDelay)
		}
	}
}

func (f *feed) resume(cursor *sessions.Cursor) {
	f.read = new(cloneCursor(&cursor.Sent))
	if len(cursor.InFlight) == 0 {
		return
	}
	f.sent, f.again = cursor.Sent, map[wire.Position]uint16{}
	for _, m := range cursor.InFlight {
		rewind(f.read, m.At)
		f.again[m.At] = m.ID
		f.addFlight(m.ID, flight{origin: origin{feed: f, at: m.At}, qos: m.QoS})
	}
}
