package groups

import (
	"github.com/weir-relay/weir/internal/eventset"
	"github.com/weir-relay/weir/internal/wire"
)

// After a start, workers tell of jobs that the group has yet to read again, and so cannot compare
// with their grants. This file keeps that from reaching jobs outside them. All of it needs the group's lock.

// maxUnchecked bounds the acks that wait for their events. The job of one that is forgotten is done again.
const maxUnchecked = 4 * maxOpen

// unread reports whether the group knows only a job's id. j may be nil.
func (j *job) unread() bool { return j == nil || j.content == nil && j.from == nil }

// ackUnchecked keeps an ack until its event has been read. j may be nil.
func (g *group) ackUnchecked(w *worker, id eventset.ID, j *job) {
	if !g.finished.Has(id) {
		g.unchecked.Add(id, w.scope)
	}
	if j != nil && j.holder == w {
		g.requeue(j)
	}
}

// checkUnread settles what workers have said of an event that has now been read.
func (g *group) checkUnread(id eventset.ID, from *readPacket, leaf int) {
	j := g.jobs[id]
	scope, acked := g.unchecked.Peek(id)
	held := j != nil && j.unread() && j.holder != nil
	if !acked && !held {
		return
	}
	g.unchecked.Remove(id)
	switch c := from.cut(leaf); {
	case c == nil:
	case acked && c.within(scope):
		g.complete(nil, id)
	case held && !c.within(j.holder.scope):
		j.holder.tell(&wire.News{Lost: []eventset.ID{id}})
		g.unqueue(j)
	}
}
