package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/lru"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

const (
	// maxSilence is how long a process can go unheard before it counts as gone.
	maxSilence = 6 * heartbeatEvery
	// sampleEvery is how often a packet that nobody here wants is opened all the same, so that
	// black holes are measured against the traffic of the whole cluster. All of a young family's are.
	sampleEvery = 10 * time.Millisecond
	cachedKeys  = 1024
)

var (
	errMissed   = wire.Defer(wire.Unavailable, 0, "events were lost between the relay's processes, since NATS was out of reach or this one was too slow")
	errDied     = wire.Defer(wire.Unavailable, 0, "one of the relay's processes has gone, and its last events may be lost")
	errUnlinked = wire.Defer(wire.Unavailable, 0, "the process that kept the relay's links has left, and other relays' events are missed until another has linked")
)

// A receiver takes the other processes' messages, on one goroutine.
type receiver struct {
	*Listener
	remotes map[string]*remoteProcess
	feed    broker.Feed
	burst   admission.Burst
	keys    lru.Cache[identity.ID, *pla.PublicKey]
	sampled time.Time
	warned  time.Time
}

// A remoteProcess is remembered for as long as its messages could be replayed.
type remoteProcess struct {
	member
	seq     uint64
	heard   time.Time
	gone    bool
	sources remoteSources
}

func (l *Listener) receive(ctx context.Context) {
	r, bus := &receiver{Listener: l, remotes: map[string]*remoteProcess{}}, l.process.sender.bus
	r.feed = l.setup.Broker.Open(broker.Source{Origin: broker.FromCluster})
	r.keys = lru.New[identity.ID, *pla.PublicKey](cachedKeys, nil)
	for ctx.Err() == nil {
		round, cancel := context.WithTimeout(ctx, heartbeatEvery)
		for data := bus.Next(round); data != nil; data = bus.Next(round) {
			r.accept(time.Now(), data)
		}
		cancel()
		r.expire(time.Now())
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
	from.gone, from.member = true, member{name: from.name}
	from.sources.unrouteAll()
	r.shareMembers()
}

func (r *receiver) reportLoss(cause *wire.Refusal) {
	r.process.subscriptions.Gap(event.AnyType, cause)
	// The leader carries the other processes' events and subscriptions to other relays.
	if r.process.leads() && r.node.Linked() {
		r.node.NoteLoss(event.AnyType, wire.Unavailable)
	}
	r.setup.Journal.Refresh()
}

// accept handles a message unless it is stale or replayed, and notices any that were lost before it.
func (r *receiver) accept(now time.Time, data []byte) {
	m, tail, ok := parseMessage(data)
	if !ok {
		return
	}
	from := r.remotes[m.From]
	if from != nil && m.Seq <= from.seq {
		return
	}
	if skew := now.Sub(time.UnixMilli(m.Time)); skew.Abs() > pla.TransitTolerance {
		if m.Events != nil {
			r.node.NoteLoss(m.Events.Type, wire.Stale)
		}
		if now.Sub(r.warned) > time.Minute {
			r.warned = now
			r.process.log.Error("dropped a message from another process of this cluster; check the clocks", "age", skew.Round(time.Second))
		}
		return
	}
	switch {
	case from == nil:
		from = &remoteProcess{member: member{name: m.From}, sources: remoteSources{}}
		r.remotes[m.From] = from
	case m.Seq > from.seq+1:
		from.claimsTerm = 0
		r.shareMembers()
		r.reportLoss(errMissed)
	}
	from.seq, from.heard, from.gone = m.Seq, now, false
	r.handle(now, from, m, tail)
}

func (r *receiver) handle(now time.Time, from *remoteProcess, m *message, tail []byte) {
	p := r.process
	switch {
	case m.Events != nil:
		r.handleEvents(now, from, m.Events, tail)
	case m.Spent != nil:
		if cred := r.setup.Authority.Verify(m.Spent.Chain); cred != nil {
			r.setup.Gate.Charge(now, admission.Payer{Publisher: cred, Addr: m.Spent.Addr, Type: m.Spent.Type}, m.Spent.Events, m.Spent.Bytes)
		}
	case m.Reply:
		r.setup.Replies.Deliver(now, tail)
	case m.Takeover != 0:
		r.setup.Sessions.TakenOver(tail, time.Unix(0, m.Takeover))
	case m.Write != nil:
		r.setup.Journal.HandleWrite(*m.Write)
	case m.Heartbeat != nil:
		r.handleHeartbeat(from, m.Heartbeat)
	case m.Leaves:
		if from.Relays > 0 {
			p.subscriptions.Gap(event.AnyType, errUnlinked)
		}
		r.remove(from)
	case m.Gap != nil:
		p.subscriptions.Gap(m.Gap.Type, m.Gap.Cause)
	case m.Datagram != nil:
		r.handleDatagram(now, m.Datagram, tail)
	case m.Digest != nil:
		_ = r.setup.Gate.SampleRemote(now, m.Digest.Ingress, m.Digest.Family, tail) // the leader has read it
	case m.Answer != nil:
		if answered, ok := p.questions.LoadAndDelete(m.Answer.Ref); ok {
			answered.(chan *answer) <- m.Answer
		}
	case m.Search != nil:
		r.takeSearch(m.Search)
	case m.Found != nil:
		p.takeFound(m.Found)
	case !p.leads():
	case m.Reset:
		from.sources.unrouteAll()
		from.claimsTerm = p.leadership.term.Load()
		r.shareMembers()
	case m.Claim != nil:
		r.applyClaim(from.sources, m.Claim, tail)
	case m.Ask != nil:
		r.answer(m.Ask)
	}
}

func (r *receiver) handleHeartbeat(from *remoteProcess, h *heartbeat) {
	isNew := !from.listed
	from.heartbeat, from.listed = *h, true
	r.shareMembers()
	if isNew {
		async.Wake(r.process.heartbeatDue) // so that it soon knows of this process
	}
	if slices.Contains(h.Lacks, r.process.sender.bus.Name()) {
		r.process.sendAllClaims()
	}
}

func (r *receiver) handleEvents(now time.Time, from *remoteProcess, e *events, packet []byte) {
	fromClient := e.Source != 0
	honest := fromClient && e.Mark == 0
	var source *mesh.Source
	if known := from.sources[e.Source]; known != nil {
		source = known.Source
	} else if (fromClient || e.Review) && r.process.leads() {
		source = r.node.NewSource() // a client's claims are on their way, and the review queue has none
	}
	sample := honest && (now.Sub(r.sampled) >= sampleEvery || r.setup.Gate.Traffic().Young(event.Family(e.Type)))
	if source == nil && !sample && !r.process.subscriptions.Wants(e.Type) || len(packet) > wire.MaxBody {
		return
	}
	frame, b := outbox.BufferOf(packet), &r.burst
	defer frame.Release()
	cred := r.setup.Authority.Verify(e.Chain)
	if reason := r.check(cred, e.Mark, frame.B); reason != "" {
		r.node.NoteLoss(e.Type, reason)
		return
	}
	b.Mark = e.Mark
	r.feed.Publish(b, frame)
	if source != nil {
		source.Publish(b, frame)
	}
	if honest {
		r.sampled = now
		r.setup.Gate.Sample(now, b)
	}
}

// check parses a packet into r.burst, or says why it is dropped, as when its publisher has been shut out
// since another process took it. A key that was replaced while its events were held is no reason to drop their release.
func (r *receiver) check(cred *identity.Credential, mark wire.Mark, packet []byte) wire.Reason {
	if cred == nil {
		return wire.Untrusted
	}
	if !mark.Released() {
		if refusal := r.setup.Lists.Refuse(cred); refusal != nil {
			return refusal.Reason
		}
	} else if r.setup.Authority.Trust().Revoked(cred) {
		return wire.Revoked
	}
	if !r.burst.ParseAdmitted(packet, cred, r.keyOf(cred)) {
		return wire.Unavailable
	}
	return ""
}

func (r *receiver) keyOf(cred *identity.Credential) *pla.PublicKey {
	key, ok := r.keys.Get(cred.ID())
	if !ok {
		key, _ = pla.NewPublicKey(cred.Key()) // a credential's key is a sound one
		r.keys.Add(cred.ID(), key)
	}
	return key
}

// handleDatagram takes a datagram that the leader has received, or sends one for another process.
func (r *receiver) handleDatagram(now time.Time, head *datagram, body []byte) {
	d := &mesh.Datagram{Kind: head.Kind, Path: head.Path, Type: head.Type, Subject: head.Subject, Seq: head.Seq, Body: body}
	switch {
	case len(d.Path) < 2:
	case d.Path[len(d.Path)-1] == r.node.ID() && d.Kind.AboutGroups():
		r.setup.Groups.Receive(d)
	case d.Path[0] != r.node.ID():
		r.setup.Durable.Receive(d)
		r.setup.Reports.Receive(d)
		r.setup.Issuance.Receive(d)
	case r.process.leads():
		r.node.Send(now, d)
	}
}

func (r *receiver) answer(q *question) {
	a := &answer{Ref: q.Ref}
	if q.To == (identity.ID{}) {
		a.Peers = r.setup.Links.Peers()
	} else {
		a.Path = r.node.PathTo(q.To, q.Type, q.Avoid)
	}
	r.process.sender.send(&message{Answer: a}, nil)
}
