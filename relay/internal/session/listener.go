// Package session speaks weir's own protocol to clients. It does their I/O, asks admission
// for every decision, and leaves routing to the broker.
package session

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/adminapi"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/conn"
	"github.com/weir-relay/weir/relay/internal/durable"
	"github.com/weir-relay/weir/relay/internal/groups"
	"github.com/weir-relay/weir/relay/internal/issuance"
	"github.com/weir-relay/weir/relay/internal/link"
	"github.com/weir-relay/weir/relay/internal/monitor"
	"github.com/weir-relay/weir/relay/internal/outbox"
	"github.com/weir-relay/weir/relay/internal/recording"
	"github.com/weir-relay/weir/relay/internal/replies"
)

// Setup is what the sessions of one listener work with.
type Setup struct {
	// These say who may connect, and what they may do.
	Authority *authority.Authority
	Issuance  *issuance.Service
	Lists     *lists.Manager
	Gate      *admission.Gate

	// These take what is admitted.
	Broker        *broker.Broker
	Subscriptions *broker.Table
	Durable       *durable.Service
	Replies       *replies.Service
	Groups        *groups.Service
	Links         *link.Manager
	Calls         *adminapi.Router

	// Local, if set, brings the connections of clients in this process.
	Local <-chan *conn.Local

	Clients  *conn.Clients
	Quota    *outbox.Quota
	Recorder *recording.Recorder
	Monitor  *monitor.Monitor
}

// A listener owns the sessions of one socket.
type listener struct {
	Setup
	handshakes conn.Handshakes
	bypass     bypass
	reading    sync.WaitGroup // sessions that may still admit events
	running    sync.WaitGroup
	queued     chan struct{} // closed at a shutdown, once every admitted event is in its subscribers' queues
}

// Serve accepts connections until ctx ends or ln fails. It then closes ln, drains the sessions
// and waits for them.
func Serve(ctx context.Context, ln net.Listener, setup Setup) error {
	l := &listener{Setup: setup, queued: make(chan struct{})}
	startAdmin := func(record []byte, raw net.Conn) bool {
		return admin.HasBypass(record, time.Now(), l.Authority.IsAdmin) && l.start(ctx, raw, l.Gate.ConnectAdmin)
	}
	stopLocal := l.acceptLocal(ctx)
	err := conn.Accept(ctx, ln, l.Monitor.Log, func(raw net.Conn) {
		if !l.start(ctx, raw, l.Gate.Connect) {
			l.bypass.offer(raw, startAdmin)
		}
	})
	stopLocal()
	l.bypass.close()
	l.Clients.End(conn.ErrShutdown)
	l.reading.Wait()
	l.Subscriptions.Drain()
	close(l.queued)
	l.running.Wait()
	return err
}

// start reports false for a connection that is not worth a handshake.
func (l *listener) start(ctx context.Context, raw net.Conn, connect admission.Connector) bool {
	s, now := &session{Conn: conn.New(raw, l.Quota), relay: l}, time.Now()
	s.Client, s.requests = l.Broker.Connect(s), l.Replies.Connect(s)
	var refusal *wire.Refusal
	if s.peer, refusal = connect(now, conn.AddrOf(raw), s); refusal != nil {
		return false
	}
	if s.handshake, refusal = l.handshakes.Begin(raw, now, l.Gate.Policy().Connections.Handshakes); refusal != nil {
		s.peer.Report(refusal)
		s.peer.Close(now)
		return false
	}
	s.tap = l.Recorder.Connect(now, s.peer.Addr())
	l.Clients.Add(s)
	l.reading.Add(1)
	l.running.Go(func() { s.run(ctx) })
	return true
}
