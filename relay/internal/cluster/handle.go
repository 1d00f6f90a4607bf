package cluster

import (
	"math"
	"slices"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/relay/internal/mesh"
)

func (r *receiver) handle(now time.Time, from *remoteProcess, m *message, tail []byte) {
	p := r.process
	switch {
	case m.Reply:
		r.setup.Replies.Deliver(now, tail)
	case m.Takeover != 0:
		r.setup.Sessions.TakenOver(tail, time.Unix(0, m.Takeover))
	case m.Write != nil:
		r.setup.Journal.HandleWrite(*m.Write)
	case m.Heartbeat != nil:
		r.handleHeartbeat(now, from, m.Heartbeat)
	case m.Leaves != nil:
		last, known := m.Leaves.Last[p.Name()]
		r.checkRoute(now, from, routeState{Last: last, Version: math.MaxUint64, Quiet: m.Leaves.Quiet}, known) // it confirms no more
		if from.Relays > 0 {
			p.subscriptions.Gap(event.AnyType, errUnlinked)
		}
		r.remove(from)
		r.setup.Journal.Refresh() // its last write may have had no notice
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

func (r *receiver) handleHeartbeat(now time.Time, from *remoteProcess, h *heartbeat) {
	self := r.process.sender.bus.Name()
	if h.Losses != from.losses {
		from.losses = h.Losses
		from.route.resend.Store(true)
	}
	state, known := h.Routes[self]
	r.checkRoute(now, from, state, known)
	changed := !from.listed || h.Version != from.Version
	if changed {
		from.wants = newTypeSet(h.Wants)
	}
	from.heartbeat, from.listed = *h, true
	r.shareMembers()
	if changed {
		from.route.receipt.Store(&receipt{h.Version, time.Duration(r.process.sender.offered.Load())})
		async.Wake(r.process.heartbeatDue) // so that it soon knows of this process, and of the receipt
	}
	if slices.Contains(h.Lacks, self) {
		r.process.sendAllClaims()
	}
}

// checkRoute reports what another process's route to this one has lost or kept back.
func (r *receiver) checkRoute(now time.Time, from *remoteProcess, state routeState, known bool) {
	if known && state.Last != from.direct.last || !known && from.confirmed > 0 {
		from.direct.last = state.Last
		r.noteMissed(from)
	}
	if state.Version > from.confirmed {
		for _, eventType := range r.process.interest.missed(from.confirmed, state.Version, now.Add(-time.Duration(state.Quiet))) {
			r.reportGap(eventType, errLate)
		}
	}
	from.confirmed = state.Version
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
