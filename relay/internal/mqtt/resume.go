package mqtt

import (
	"slices"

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

func (f *feed) resume(cursor *sessions.Cursor) {
	f.read = new(cloneCursor(&cursor.Sent))
	if len(cursor.InFlight) == 0 {
		return
	}
	f.sent, f.again = cursor.Sent, map[wire.Position]uint16{}
	for _, m := range cursor.InFlight {
		rewind(f.read, m.At)
		f.again[m.At] = m.ID
		f.addFlight(m.ID, flight{origin: origin{f, m.At}, qos: m.QoS})
	}
}
