package groups

import (
	"slices"
	"time"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/eventset"
	"github.com/weir-relay/weir/internal/wire"
)

// This file is what becomes of a job once it is handed out. All of it needs the group's lock.

// hold starts a lease, or starts it anew.
func (g *group) hold(j *job, w *worker) {
	g.unqueue(j)
	j.holder, w.held[j] = w, true
	if j.content != nil {
		j.heldBytes = len(j.packet)
		w.heldBytes += j.heldBytes
	}
	g.setDue(j, w.lease)
}

func (g *group) setDue(j *job, wait time.Duration) {
	j.due, g.timed[j] = time.Now().Add(wait), true
	if g.due.IsZero() || j.due.Before(g.due) {
		g.due = j.due
		async.Wake(g.wake)
	}
}

// unqueue ends a job's lease, its wait, or its being ready.
func (g *group) unqueue(j *job) {
	if w := j.holder; w != nil {
		delete(w.held, j)
		w.heldBytes -= j.heldBytes
	}
	if j.isReady {
		i := slices.Index(g.ready, j)
		g.ready = slices.Delete(g.ready, i, i+1)
	}
	delete(g.timed, j)
	j.holder, j.heldBytes, j.due, j.isReady = nil, 0, time.Time{}, false
}

// requeue makes a job ready, or sets it aside if it has had its attempts. One without content waits for that.
func (g *group) requeue(j *job) {
	g.unqueue(j)
	switch {
	case g.spent(j) && g.hasRoomAside(j):
		g.setAside(j, j.why)
	case g.spent(j) && !j.extra:
		g.keepOpen(j)
	case j.content != nil:
		j.isReady, g.ready = true, append(g.ready, j)
	case j.at == wire.Position{}:
		delete(g.jobs, j.id)
	}
}

func (g *group) fail(j *job, why string, wait time.Duration) {
	if j.unread() && !j.holder.mayHaveAll { // it may be outside the holder's grant
		g.requeue(j)
		return
	}
	j.failures++
	j.why, j.extra = why, false
	g.change()
	if wait == 0 || j.failures >= g.definition.Attempts {
		g.requeue(j)
		return
	}
	g.unqueue(j)
	g.setDue(j, wait)
}

// extend also gives a worker that has joined again the job that it is still doing, unless another has it.
func (g *group) extend(w *worker, id eventset.ID) bool {
	j := g.jobs[id]
	switch {
	case j != nil && j.holder == w:
	case !w.hasRoom(), j == nil && (g.finished.Has(id) || g.dead.byID[id] != nil):
		return false
	case j == nil: // it has yet to be read again
		j = &job{id: id}
		g.jobs[id] = j
	case j.holder != nil || !g.mayHave(w, j):
		return false
	case j.abandoned:
		j.failures, j.abandoned = j.failures-1, false
		g.change()
	}
	g.hold(j, w)
	return true
}

func (g *group) mayHave(w *worker, j *job) bool {
	c := j.content
	if j.from != nil {
		c = j.from.cut(j.leaf)
	}
	return c == nil || c.within(w.scope)
}

// acknowledge counts whoever holds the job by now, and also for one that has yet to be read again or was set aside.
func (g *group) acknowledge(w *worker, id eventset.ID) {
	j, dead := g.jobs[id], g.dead.byID[id]
	switch {
	case j != nil && j.holder != w && !g.mayHave(w, j), j == nil && dead != nil && !g.deadWithin(dead, w.scope):
	case j.unread() && dead == nil && !w.mayHaveAll:
		g.ackUnchecked(w, id, j)
	default:
		g.complete(w, id)
	}
}

// complete acts on an ack that counts. by is nil if that came earlier.
func (g *group) complete(by *worker, id eventset.ID) {
	if j := g.jobs[id]; j == nil {
		g.noteFinished(id)
	} else {
		if j.holder != nil && j.holder != by {
			j.holder.tell(&wire.News{Lost: []eventset.ID{id}})
		}
		g.finish(j)
	}
	if dead := g.dead.byID[id]; dead != nil {
		g.dropDead(dead)
	}
}

func (g *group) finish(j *job) {
	g.unqueue(j)
	g.closeJob(j)
	j.finished = true
	delete(g.jobs, j.id)
	g.noteFinished(j.id)
}

// closeJob takes a job out of the open ones, if it is there.
func (g *group) closeJob(j *job) {
	missing, open := g.open[j]
	delete(g.open, j)
	if missing {
		g.missing--
	} else if open && j.content != nil {
		g.openBytes -= len(j.packet)
	}
}

func (g *group) noteFinished(id eventset.ID) {
	g.finished.Add(id)
	g.recent.Add(id)
	g.change()
}
