// Package mqtt speaks MQTT 3.1.1 and 5 to devices. docs/reference/mqtt.md says what they are promised.
//
// The relay holds each device's key. A [device] signs with it what the client publishes and subscribes to,
// and shows that to the gate as a native client would. So this package makes no decisions about spam.
//
// A client has one goroutine at a time that reads. Requests wait in its inbox for a second, which runs only while
// there are any, so that all which queue together share a signature, and a slowed client is still read.
package mqtt

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/conn"
	"github.com/weir-relay/weir/relay/internal/devices"
	"github.com/weir-relay/weir/relay/internal/durable"
	"github.com/weir-relay/weir/relay/internal/groups"
	"github.com/weir-relay/weir/relay/internal/journal"
	"github.com/weir-relay/weir/relay/internal/mqtt/sessions"
	"github.com/weir-relay/weir/relay/internal/outbox"
	"github.com/weir-relay/weir/relay/internal/recording"
	"github.com/weir-relay/weir/relay/internal/retention"
)

// Setup is what a Server works with.
type Setup struct {
	// These say who may connect, and what they may do.
	Authority *authority.Authority
	Devices   *devices.Table
	Lists     *lists.Manager
	Gate      *admission.Gate

	// These take what is admitted.
	Broker        *broker.Broker
	Subscriptions *broker.Table
	Durable       *durable.Service
	Journal       *journal.Journal
	Retention     *retention.Table
	Sessions      *sessions.Table
	Groups        *groups.Service

	Clients  *conn.Clients
	Quota    *outbox.Quota
	Recorder *recording.Recorder
	Reporter admission.Reporter
	Log      *slog.Logger
}

// A Server is safe for concurrent use.
type Server struct {
	Setup
	handshakes conn.Handshakes
	clients    conn.Clients
	rotas      rotas
	templates  atomic.Pointer[string] // those from which the subscriptions' filters were made
}

// New returns a Server with no clients.
func New(setup Setup) *Server { return &Server{Setup: setup} }

// Run publishes wills and ends sessions until ctx ends.
func (s *Server) Run(ctx context.Context) { s.Sessions.Run(ctx, s.publishStoredWill) }

// Connections returns how many clients are connected.
func (s *Server) Connections() int { return s.clients.Len() }

var errTopicsChanged = wire.Defer(wire.Unavailable, 0, "the relay's policy now binds topics in another way; connect again")

// Recheck follows a change of the policy.
func (s *Server) Recheck() {
	now := fmt.Sprint(s.Gate.Policy().Templates())
	if before := s.templates.Swap(&now); before != nil && *before != now {
		s.clients.End(errTopicsChanged)
	}
}

// Serve accepts connections, with TLS unless config is nil, until ctx ends or ln fails. It then closes ln, and
// ends its clients and waits for them.
func (s *Server) Serve(ctx context.Context, ln net.Listener, config *tls.Config) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return conn.Accept(ctx, ln, s.Log, func(raw net.Conn) {
		c := s.admit(ctx, raw, config, s.Gate.Connect)
		if c == nil {
			return
		}
		running.Go(func() {
			if c.greet() {
				c.serve(&running)
			}
		})
	})
}

// ServeConn serves a connection that needs no TLS, until it is over or ctx ends. It has paid for being opened, at the web port.
func (s *Server) ServeConn(ctx context.Context, raw net.Conn) {
	if c := s.admit(ctx, raw, nil, s.Gate.ConnectAdmin); c != nil && c.greet() {
		var running sync.WaitGroup
		c.serve(&running)
		running.Wait()
	}
}

// admit closes a connection that is not worth a handshake, and returns nil.
func (s *Server) admit(ctx context.Context, raw net.Conn, config *tls.Config, connect admission.Connector) *client {
	c, now := newClient(s, raw, config), time.Now()
	if c.connect(now, conn.AddrOf(raw), c, connect) != nil {
		raw.Close()
		return nil
	}
	var refusal *wire.Refusal
	if c.handshake, refusal = s.handshakes.Begin(raw, now, s.Gate.Policy().Connections.Handshakes); refusal != nil {
		c.peer.Report(refusal)
		c.device.close()
		raw.Close()
		return nil
	}
	s.Clients.Add(c)
	s.clients.Add(c)
	c.stopWatching = context.AfterFunc(ctx, func() { c.End(conn.ErrShutdown) })
	return c
}
