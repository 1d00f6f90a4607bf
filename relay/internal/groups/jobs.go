package groups

import (
	"fmt"
	"slices"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/eventset"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/durable"
)

const (
	// These bound the open jobs: those in flight, and those that wait for another attempt or a worker with the grant.
	maxOpen, maxOpenBytes = 1024, 32 << 20
)

// A job is an event that a group has yet to finish. All of this file needs the group's lock.
type job struct {
	id eventset.ID
	at wire.Position // zero if it is from the dead jobs, or only a worker has told of it

	from     *readPacket // while it is fresh
	leaf     int
	*content // nil until it has been cut from its packet

	failures  int
	why       string
	abandoned bool // the last failure was its worker's going, which may yet come back
	holder    *worker
	heldBytes int
	due       time.Time
	isReady   bool
	finished  bool
}

// content is a packet with one event.
type content struct {
	packet    []byte
	header    pla.Header
	event     event.Event
	publisher *identity.Credential
	mark      wire.Mark
}

// newContent returns nil unless the packet, which has been verified before, has one event.
func newContent(packet []byte, publisher *identity.Credential, mark wire.Mark) *content {
	var p pla.Packet
	if publisher == nil || p.Parse(packet) != nil || len(p.Leaves) != 1 {
		return nil
	}
	e, err := event.Decode(p.Leaves[0].Data)
	if err != nil {
		return nil
	}
	return &content{packet, p.Header, e, publisher, mark}
}

func (c *content) within(scope identity.Scope) bool {
	return scope.Allows(c.event, c.publisher.Signer())
}

func shorten(text string, most int) string { return fmt.Sprintf("%.*s", most, text) }

// dispatch gives jobs to the workers that want some, to each in its turn.
func (g *group) dispatch() {
	for i := 0; i < len(g.wanting) && len(g.ready)+len(g.fresh) > 0 && g.ctx.Err() == nil; {
		w := g.wanting[i]
		j := g.nextFor(w)
		if j == nil {
			i++
			continue
		}
		g.wanting = slices.Delete(g.wanting, i, i+1)
		g.hold(j, w)
		j.abandoned = false
		w.sent++
		w.send(&message{Job: &handout{wire.Job{Mark: j.mark, Attempt: j.failures + 1, Packet: j.packet}, j.publisher.String(), j.publisher}})
		w.wanting = w.sent < w.want
		if w.wanting {
			g.wanting = append(g.wanting, w)
		}
	}
	for reason, events := range g.withheld {
		g.addGap(durable.Withheld(reason), events)
		delete(g.withheld, reason)
	}
	if g.caughtUp && g.drained < len(g.workers) && len(g.ready)+len(g.fresh) == 0 {
		for w := range g.workers {
			if !w.caughtUp {
				w.caughtUp = true
				w.tell(&wire.News{CaughtUp: true})
			}
		}
		g.drained = len(g.workers)
	}
}

// nextFor returns the oldest job that is ready and within a worker's grant, or nil.
func (g *group) nextFor(w *worker) *job {
	for i := 0; w.hasRoom(); {
		switch {
		case i == len(g.ready):
			if !g.openFresh() {
				return nil
			}
		case !g.ready[i].within(w.scope):
			i++
		case !g.withhold(g.ready[i]):
			return g.ready[i]
		}
	}
	return nil
}

// openFresh moves the cursor past the first fresh job, and reports false if it cannot.
func (g *group) openFresh() bool {
	if len(g.fresh) == 0 || len(g.open) >= maxOpen || g.openBytes >= maxOpenBytes {
		return false
	}
	j := g.fresh[0]
	from := j.from
	g.fresh[0], g.fresh, j.from = nil, g.fresh[1:], nil
	g.freshBytes -= from.size(j.leaf)
	g.freshIn[j.at.Log]--
	g.pass(after(j.at))
	if g.freshIn[j.at.Log] == 0 {
		g.pass(g.read[j.at.Log])
	}
	if len(g.fresh) <= maxFresh/2 && g.freshBytes <= maxFreshBytes/2 {
		g.room.Notify()
	}
	if !j.finished {
		g.open[j] = false
		g.fill(j, from)
	}
	return true
}

// fill gives an open job its event.
func (g *group) fill(j *job, from *readPacket) {
	j.content = from.cut(j.leaf)
	if j.content == nil {
		g.finish(j)
		g.addGap(wire.Refuse(wire.BadSignature, "a stored event was left out, since it is damaged"), 1)
		return
	}
	g.openBytes += len(j.packet)
	if j.due.IsZero() {
		g.requeue(j)
	}
}

// withhold finishes a job that the relay would no longer pass on, and reports whether it has.
func (g *group) withhold(j *job) bool {
	b := admission.Burst{Packet: pla.Packet{Header: j.header}, Publisher: j.publisher, Admitted: []event.Event{j.event}}
	reasons := g.server.setup.Gate.CheckStored(&b)
	if reasons == nil {
		return false
	}
	if g.dead.byID[j.id] != nil { // it goes back, so that it can be retried once that is lifted
		g.setAside(j, "it is withheld: "+string(reasons[0]))
	} else {
		g.finish(j)
	}
	g.withheld[reasons[0]]++
	return true
}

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
	case j.content != nil && j.failures >= g.definition.Attempts:
		g.setAside(j, j.why)
	case j.content != nil:
		j.isReady, g.ready = true, append(g.ready, j)
	case j.at == wire.Position{}:
		delete(g.jobs, j.id)
	}
}

func (g *group) fail(j *job, why string, wait time.Duration) {
	j.failures++
	j.why = why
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
		return
	case j != nil:
		if j.holder != nil && j.holder != w {
			j.holder.tell(&wire.News{Lost: []eventset.ID{id}})
		}
		g.finish(j)
	default:
		g.noteFinished(id)
	}
	if dead != nil {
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
