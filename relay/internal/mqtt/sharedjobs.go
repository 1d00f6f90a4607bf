package mqtt

import (
	"context"
	"slices"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/eventset"
	"github.com/weir-relay/weir/internal/topic"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/groups"
)

const (
	// maxJobs is how many a member holds at once, unless its client's window is smaller.
	maxJobs = 64
	// maxUntold bounds the gaps that wait for CONNACK. The group keeps those that it is not told were seen.
	maxUntold = 32
)

// A member is a shared subscription's route as a [groups.Worker]. It belongs to the client's lock.
type member struct {
	*client
	route    *route
	group    *groups.Member
	stop     context.CancelFunc
	answered chan struct{} // the group has taken it or refused it, or is out of reach
	refusal  *wire.Refusal

	accepted bool // so a refusal can only end the connection
	started  bool
	left     bool
	untold   []wire.GroupGap
	rota     *rota

	round, handed, seen uint64 // as a [wire.Progress] has them
	held                map[eventset.ID]bool
	finished            []wire.Outcome // the last few, which a round that breaks may lose
}

// A job is a message of a group's. The zero job is none.
type job struct {
	member *member
	id     eventset.ID
}

// progress tells the group of some outcomes, and asks for as many jobs as there is room for.
func (m *member) progress(outcomes ...wire.Outcome) {
	if m.round == 0 || !m.started {
		return
	}
	room := max(0, min(maxJobs, m.window.size)-len(m.held))
	m.group.Report(&wire.Progress{Round: m.round, Outcomes: outcomes, Want: m.handed + uint64(room), Seen: m.seen})
}

// finish needs the client's lock.
func (j job) finish() {
	m := j.member
	if m == nil || !m.held[j.id] {
		return
	}
	delete(m.held, j.id)
	done := wire.Outcome{Job: j.id, Is: wire.JobDone}
	m.finished = append(m.finished[max(0, len(m.finished)-maxJobs):], done)
	m.progress(done)
}

// written finishes a job that needs no ack: it has QoS 0, or has been left out. It needs c.mu.
func (c *client) written(o *outgoing) {
	if f := c.flights[o.ID]; f == nil || f.job != o.job {
		o.job.finish()
	}
}

func (m *member) Job(handed *wire.Job, publisher *identity.Credential) {
	b, from, messages := m.readStored(publisher, handed.Packet, handed.Mark)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.handed++
	if len(messages) != 1 || m.route.claim.Cut() || m.left {
		return
	}
	j := job{m, eventset.IDOf(&b.Packet, 0)}
	if m.held[j.id] { // from an earlier round
		m.progress()
		return
	}
	m.held[j.id] = true
	var o outgoing
	o.start(&messages[0], &from)
	if topic.Match(m.route.filter, o.Topic) { // the group's filter may be wider
		o.add(m.route, &from)
	}
	if !o.wanted {
		j.finish()
		return
	}
	o.job = j
	m.send(&o)
	m.flush()
}

func (m *member) News(news *wire.News) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.left {
		return
	}
	switch r := news.Refusal; {
	case news.Round != 0:
		m.beginRound(news.Round)
	case news.Gap != nil:
		m.addGap(*news.Gap)
		return
	case r == nil:
		return
	case r.Temporary:
		m.addGap(wire.GroupGap{Cause: *r})
	case m.accepted: // MQTT has no other way to say that a subscription has ended
		m.End(r)
	default:
		m.refusal = r
	}
	async.Wake(m.answered)
}

// beginRound repeats what the group may not know.
func (m *member) beginRound(number uint64) {
	m.round, m.handed, m.seen = number, 0, 0
	outcomes := slices.Clone(m.finished)
	for id := range m.held {
		outcomes = append(outcomes, wire.Outcome{Job: id, Is: wire.JobRunning})
	}
	m.enterRota()
	m.progress(outcomes...)
}

func (m *member) addGap(gap wire.GroupGap) {
	if len(m.untold) < maxUntold {
		m.untold = append(m.untold, gap)
	}
	if m.started {
		m.tellGaps()
		m.progress()
	}
}

func (m *member) tellGaps() {
	for _, gap := range m.untold {
		m.tellGap(m.route.sub.Filter, gap.Events, &gap.Cause)
		m.seen = max(m.seen, gap.Number)
	}
	m.untold = nil
}
