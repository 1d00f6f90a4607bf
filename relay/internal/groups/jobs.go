package groups

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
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
	extra     bool // it has been given one more attempt, for want of room to set it aside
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
		w.send(&message{Job: &handout{wire.Job{Mark: j.mark, Attempt: min(j.failures+1, math.MaxUint16), Packet: j.packet}, j.publisher.String(), j.publisher}})
		w.wanting = w.sent < w.want
		if w.wanting {
			g.wanting = append(g.wanting, w)
		}
	}
	for reason, events := range g.withheld {
		g.addGap(durable.Withheld(reason), events)
		delete(g.withheld, reason)
	}
	if g.caughtUp && g.drained < len(g.workers) && len(g.fresh) == 0 {
		for w := range g.workers {
			if !w.caughtUp && !slices.ContainsFunc(g.ready, func(j *job) bool { return j.within(w.scope) }) {
				w.caughtUp = true
				g.drained++
				w.tell(&wire.News{CaughtUp: true})
			}
		}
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
	if len(g.fresh) == 0 || len(g.open) >= maxOpen || g.openBytes >= maxOpenBytes || g.writesLag() {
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
