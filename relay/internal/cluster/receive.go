package cluster

import (
	"context"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/varint"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/store"
)

const (
	// maxSilence is how long a process can go unheard before it counts as gone.
	maxSilence = 6 * heartbeatEvery
	// meetingRounds is for how many heartbeats a new process listens before it knows the others.
	meetingRounds = 2
)

var (
	errMissed   = wire.Defer(wire.Unavailable, 0, "events were lost between the relay's processes, since NATS was out of reach or this one was too slow")
	errDied     = wire.Defer(wire.Unavailable, 0, "one of the relay's processes has gone, and its last events may be lost")
	errUnlinked = wire.Defer(wire.Unavailable, 0, "the process that kept the relay's links has left, and other relays' events are missed until another has linked")
	errLate     = wire.Defer(wire.Unavailable, 0, "another of the relay's processes heard of the subscription late, and its events until then are missed")
)

// A receiver takes the other processes' envelopes, in order.
type receiver struct {
	*Listener
	remotes           map[string]*remoteProcess
	met               bool // it has listened for meetingRounds
	feed              broker.Feed
	keys              pla.Keys
	arrivals          [maxArrivals]arrival
	arrived           int
	warned, toldStale time.Time
}

// A remoteProcess is remembered for as long as its envelopes could be replayed.
type remoteProcess struct {
	member
	seq           uint64
	direct, toAll routeEnd
	losses        uint64 // as its last heartbeat has counted them
	heard         time.Time
	gone          bool
	sources       remoteSources
}

// A routeEnd is this end of another process's route.
type routeEnd struct {
	last       uint64 // the number of the last envelope
	firstChain uint64
	chains     map[uint64]string // which the sender bounds
}

func (l *Listener) newReceiver() *receiver {
	r := &receiver{Listener: l, remotes: map[string]*remoteProcess{}, feed: l.setup.Broker.Open(broker.Source{Origin: broker.FromCluster})}
	r.keys = pla.NewKeys()
	return r
}

func (r *receiver) run(ctx context.Context) {
	for rounds := 1; ctx.Err() == nil; rounds++ {
		round, cancel := context.WithTimeout(ctx, heartbeatEvery)
		for round.Err() == nil {
			for _, m := range r.process.sender.bus.Next(round) {
				r.accept(time.Now(), m)
			}
			r.deliver()
		}
		cancel()
		r.expire(time.Now())
		if rounds == meetingRounds {
			r.met = true
			r.shareMembers()
		}
	}
}

func (r *receiver) expire(now time.Time) {
	for name, from := range r.remotes {
		switch silent := now.Sub(from.heard); {
		case silent > maxSilence && !from.gone:
			r.process.log.Warn("a process of this cluster has fallen silent", "address", from.Address)
			r.remove(from)
			r.reportLoss(errDied)
		case silent > 2*pla.TransitTolerance:
			delete(r.remotes, name)
		case !r.process.leads():
			from.sources.unrouteAll()
		}
	}
}

func (r *receiver) remove(from *remoteProcess) {
	from.gone, from.member = true, member{name: from.name, route: from.route}
	from.route.lost.Store(true) // if it comes back, it has missed what was sent meanwhile
	from.sources.unrouteAll()
	r.shareMembers()
}

// noteMissed is for when something that a process has sent will never come.
func (r *receiver) noteMissed(from *remoteProcess) {
	r.deliver()
	from.claimsTerm = 0
	r.shareMembers()
	r.process.losses.Add(1)
	async.Wake(r.process.heartbeatDue)
	r.reportLoss(errMissed)
}

func (r *receiver) reportLoss(cause *wire.Refusal) {
	r.reportGap(event.AnyType, cause)
	r.setup.Journal.Refresh()
}

func (r *receiver) reportGap(eventType string, cause *wire.Refusal) {
	r.process.subscriptions.Gap(eventType, cause)
	// The leader carries the other processes' events and subscriptions to other relays.
	if r.process.leads() && r.node.Linked() {
		r.node.NoteLoss(eventType, wire.Unavailable)
	}
}

// accept opens an envelope unless it is stale or replayed, and notices any that were lost before it.
func (r *receiver) accept(now time.Time, m store.Message) {
	e, ok := parseEnvelope(m.Data)
	from := r.remotes[e.from]
	if !ok || e.from == r.process.Name() || from != nil && e.seq <= from.seq {
		return
	}
	if skew := now.Sub(e.time); skew.Abs() > pla.TransitTolerance {
		r.dropStale(now, skew)
		return
	}
	if from == nil {
		from = &remoteProcess{member: member{name: e.from, route: &route{name: e.from}}, sources: remoteSources{}}
		r.remotes[e.from] = from
	}
	in := &from.toAll
	if m.Direct {
		in = &from.direct
	}
	// What went to all before this process listened is no loss.
	if e.previous != in.last && (m.Direct || in.last != 0) {
		r.noteMissed(from)
	}
	if e.firstChain != in.firstChain || in.chains == nil {
		in.firstChain, in.chains = e.firstChain, map[uint64]string{}
	}
	in.last, from.seq, from.heard, from.gone = e.seq, e.seq, now, false
	lacking := false
	for kind, body := range e.eachRecord {
		lacking = !r.take(now, from, in, kind, body) || lacking
	}
	if lacking {
		r.noteMissed(from)
	}
}

// dropStale gives a gap for any envelope, since a process whose clock differs so much does not hear what this one wants.
func (r *receiver) dropStale(now time.Time, skew time.Duration) {
	if now.Sub(r.toldStale) > heartbeatEvery {
		r.toldStale = now
		r.node.NoteLoss(event.AnyType, wire.Stale)
	}
	if now.Sub(r.warned) > time.Minute {
		r.warned = now
		r.process.log.Error("dropped a message from another process of this cluster; check the clocks", "age", skew.Round(time.Second))
	}
}

// take handles a record. It reports false if events are lost, as when their chain was in an envelope that never came.
func (r *receiver) take(now time.Time, from *remoteProcess, in *routeEnd, kind byte, body []byte) bool {
	switch kind {
	case recordChain:
		if n, chain, ok := varint.Cut(body); ok {
			in.chains[n] = string(chain)
		}
	case recordEvents:
		e, ok := parseEvents(body)
		if !ok || in.chains[e.chain] == "" {
			return ok && e.flags&flagWanted == 0
		}
		r.takeEvents(from, e, in.chains[e.chain])
	case recordCharge:
		if s, ok := parseSpent(body); ok {
			r.charge(now, s, in.chains[s.chain])
		}
	case recordMessage:
		if m, tail, ok := parseMessage(body); ok {
			r.deliver()
			r.handle(now, from, m, tail)
		}
	}
	return true
}
