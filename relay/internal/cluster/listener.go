package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/conn"
	"github.com/weir-relay/weir/relay/internal/issuance"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/mqtt/sessions"
	"github.com/weir-relay/weir/relay/internal/replies"
	"github.com/weir-relay/weir/relay/internal/reports"
)

const (
	heartbeatEvery = 500 * time.Millisecond
	// refreshEvery is how often the logs are looked at although nothing seems to have been missed.
	refreshEvery = 10 * heartbeatEvery
)

// ListenerSetup is what a Listener calls.
type ListenerSetup struct {
	Mesh      *MeshView
	Authority *authority.Authority
	Gate      *admission.Gate
	Journal   Journal
	Durable   Durable
	Reports   *reports.Intake
	Replies   *replies.Service
	Groups    Groups
	Sessions  *sessions.Table
	Issuance  *issuance.Service
	Links     Links
	Clients   *conn.Clients
	Broker    *broker.Broker
	Lists     admission.Lists
}

// Journal is this process's writer of the logs.
type Journal interface {
	HandleWrite(WriteNotice)
	// Refresh has every log looked at, for when write notices may have been lost.
	Refresh()
}

// Durable serves this process's stored subscriptions.
type Durable interface {
	Receive(*mesh.Datagram)
}

// Groups serves this process's workers, and perhaps the relay's groups.
type Groups interface {
	Receive(*mesh.Datagram)
}

// Links are this process's connections to other relays.
type Links interface {
	Drop(*wire.Refusal)
	Peers() []admin.Peer
}

// A Listener acts on what the other processes send and store, and sends them this process's
// heartbeats. It is safe for concurrent use.
type Listener struct {
	setup    ListenerSetup
	process  *Process
	node     *mesh.Node
	searches chan *search
}

// NewListener returns a Listener, and makes its process known to the others.
func NewListener(setup ListenerSetup) *Listener {
	l := &Listener{setup, setup.Mesh.process, setup.Mesh.node, make(chan *search, maxSearches)}
	if l.process.sender != nil {
		l.process.synced.Store(time.Now().UnixNano())
		l.sendHeartbeat()
	}
	return l
}

// Run does the process's part in the cluster until ctx ends. address is where the process serves.
func (l *Listener) Run(ctx context.Context, address string) {
	p := l.process
	if p.sender == nil {
		return
	}
	p.address.Store(&address)
	var work sync.WaitGroup
	work.Go(func() { p.sender.run(ctx) })
	work.Go(func() { l.newReceiver().run(ctx) })
	work.Go(func() { l.answerSearches(ctx) })
	work.Go(func() { l.keepHeartbeat(ctx) })
	work.Go(func() { l.watchPresence(ctx) })
	work.Go(func() { p.followStore(ctx) })
	work.Go(func() { p.store.WatchServers(ctx) })
	for async.Sleep(ctx, refreshEvery) {
		l.setup.Journal.Refresh()
	}
	work.Wait()
	l.stepDown(conn.ErrShutdown)
	l.leave()
}

func (l *Listener) leave() {
	s := l.process.sender
	s.flush(func() {
		s.post()
		m := &leaving{Last: map[string]uint64{}, Quiet: int64(s.clock()) - s.offered.Load()}
		for _, other := range l.process.members.Load().others {
			s.noteLoss(other.route)
			m.Last[other.name] = other.route.last
		}
		s.addMessage(&message{Leaves: m}, nil)
	})
}

func (l *Listener) keepHeartbeat(ctx context.Context) {
	for ctx.Err() == nil {
		l.sendHeartbeat()
		select {
		case <-ctx.Done():
		case <-l.process.heartbeatDue:
		case <-time.After(heartbeatEvery):
		}
	}
}

func (l *Listener) sendHeartbeat() {
	p := l.process
	h := &heartbeat{Address: *p.address.Load(), Losses: p.losses.Load(), Leads: p.leadership.term.Load()}
	h.Wants, h.Version = p.interest.list(time.Now())
	var routes []*route
	for _, other := range p.members.Load().others {
		routes = append(routes, other.route)
		if h.Leads != 0 && other.claimsTerm != h.Leads {
			h.Lacks = append(h.Lacks, other.name)
		}
	}
	if h.Leads != 0 {
		h.Relays = l.node.Relays()
	}
	p.sender.sendHeartbeat(h, routes)
}

// watchPresence ends every connection once the process has been cut off for longer than it takes
// to move to another NATS server, and the links once it no longer leads.
func (l *Listener) watchPresence(ctx context.Context) {
	for absences := 0; async.Sleep(ctx, heartbeatEvery); {
		l.reviewLead(time.Now())
		absences++
		if l.process.Absent() == nil {
			absences = 0
		} else if absences > 2 {
			l.setup.Clients.End(errCutOff)
			l.stepDown(errCutOff)
		}
	}
}

// followStore applies what the other processes store.
func (p *Process) followStore(ctx context.Context) {
	for failing := false; ctx.Err() == nil; p.store.Bus.AwaitChange(ctx, heartbeatEvery) {
		err := p.db.Sync()
		if err == nil {
			p.synced.Store(time.Now().UnixNano())
		}
		if err == nil && failing {
			p.log.Info("the NATS cluster answers again")
		} else if err != nil && !failing {
			p.log.Error("the NATS cluster does not answer", "error", err)
		}
		failing = err != nil
	}
}

// ShareAnswer passes a datagram from another relay to the other processes if it is an answer
// or about groups, and so may be for any.
func (p *Process) ShareAnswer(d *mesh.Datagram) {
	if p.sender != nil && (d.Kind == pla.KindPage || d.Kind == pla.KindReceipt || d.Kind == pla.KindIssuance || d.Kind.AboutGroups()) {
		p.sendDatagram(d)
	}
}

// Peers describes the relay's neighbours, whichever process has the links.
func (l *Listener) Peers() ([]admin.Peer, *wire.Refusal) {
	leader := l.process.leader()
	if leader == nil {
		return l.setup.Links.Peers(), nil
	}
	if a := l.process.askLeader(new(question)); a != nil {
		return a.Peers, nil
	}
	return nil, wire.Defer(wire.Unavailable, answerTimeout, "the process at %s, which keeps the cluster's links, does not answer", leader.Address)
}
