// Package session serves a relay's client connections: it does the I/O, and asks
// the admission gate for every decision.
package session

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/authority"
	"github.com/weir-relay/weir/relay/internal/cluster"
	"github.com/weir-relay/weir/relay/internal/desk"
	"github.com/weir-relay/weir/relay/internal/journal"
	"github.com/weir-relay/weir/relay/internal/link"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/monitor"
	"github.com/weir-relay/weir/relay/internal/outbox"
	"github.com/weir-relay/weir/relay/internal/recording"
	"github.com/weir-relay/weir/relay/internal/route"
)

const (
	// drainTimeout is how long subscribers get to read what is queued at shutdown.
	drainTimeout = 5 * time.Second
	// parallelRechecks bounds the connections whose listings are looked up at once.
	parallelRechecks = 64
)

var errDraining = wire.Defer(wire.Unavailable, 0, "the relay is shutting down; connect again shortly")

// Parts are what the sessions of one relay share.
type Parts struct {
	Authority *authority.Authority
	Gate      *admission.Gate
	Lists     *desk.Desk
	Recorder  *recording.Recorder
	Routes    *route.Table
	Quota     *outbox.Quota
	Monitor   *monitor.Monitor
	Journal   *journal.Journal
	Mesh      *mesh.Node
	Links     *link.Keeper
	Cluster   *cluster.Process
}

// Deliver gives the relay's own subscribers the admitted events of b, parsed from frame.
func (p *Parts) Deliver(b *admission.Burst, frame *outbox.Buffer) {
	p.Monitor.Admitted.Add(float64(len(b.Admitted)))
	p.Routes.Forward(b, frame)
}

// A Server owns the sessions of one listener.
type Server struct {
	Parts
	handshakes handshakes
	porch      porch
	reading    sync.WaitGroup // sessions that may still admit events

	mu       sync.Mutex
	sessions map[*session]struct{}
	arrival  chan struct{} // closed by the next connection
}

// NewServer returns a Server with no sessions.
func NewServer(parts Parts) *Server {
	return &Server{Parts: parts, sessions: map[*session]struct{}{}}
}

// Serve accepts connections until ctx ends or ln fails. It then closes ln, drains
// the sessions and waits for them.
func (v *Server) Serve(ctx context.Context, ln net.Listener) error {
	var running sync.WaitGroup
	stop := context.AfterFunc(ctx, func() { ln.Close() })
	defer stop()
	v.reading.Add(1)
	err := v.accept(ctx, ln, &running)
	ln.Close()
	v.porch.clear()

	v.Dismiss(errDraining)
	v.reading.Done()
	cutOff := time.AfterFunc(drainTimeout, func() {
		for _, s := range v.all() {
			s.raw.Close()
		}
	})
	defer cutOff.Stop()
	running.Wait()
	return err
}

func (v *Server) accept(ctx context.Context, ln net.Listener, running *sync.WaitGroup) error {
	start := func(conn net.Conn, judge connector) bool {
		s := v.open(conn, judge)
		if s != nil {
			running.Go(func() { s.run(ctx) })
		}
		return s != nil
	}
	knocked := func(record []byte, conn net.Conn) bool {
		return admin.HasKnock(record, time.Now(), v.Authority.IsAdmin) && start(conn, v.Gate.ConnectAdmin)
	}
	for {
		conn, err := ln.Accept()
		switch {
		case err == nil:
			if !start(conn, v.Gate.Connect) {
				v.porch.hear(conn, knocked)
			}
		case ctx.Err() != nil:
			return nil //nolint:nilerr // the end of ctx closed the listener
		case errors.Is(err, net.ErrClosed):
			return fmt.Errorf("the relay's listener was closed: %w", err)
		default:
			v.Monitor.Log.Error("cannot accept a connection; if files have run out, raise the limit (ulimit -n)", "error", err)
			time.Sleep(50 * time.Millisecond)
		}
	}
}

type connector func(time.Time, netip.Addr, admission.Outlet) (*admission.Peer, *wire.Refusal)

// open returns nil for a connection that is not worth a handshake.
func (v *Server) open(conn net.Conn, judge connector) *session {
	// A listener without IP addresses, such as a Unix socket, is a local one.
	addr := netip.IPv6Loopback()
	if remote, err := netip.ParseAddrPort(conn.RemoteAddr().String()); err == nil {
		addr = remote.Addr()
	}
	s := &session{server: v, raw: conn, source: v.Mesh.NewSource(), clusterSource: v.Cluster.NewSource(), Lifetime: wire.NewLifetime(conn)}
	s.out = outbox.New(v.Quota, &deadlineWriter{session: s}, s.End)
	now := time.Now()
	var refusal *wire.Refusal
	if s.peer, refusal = judge(now, addr, s); refusal != nil {
		return nil
	}
	if most := v.Gate.Policy().Connections.Handshakes; !v.handshakes.begin(s, now, most) {
		s.peer.Report(wire.Defer(wire.Unavailable, 0, "%d handshakes are under way; raise connections.handshakes if they are honest", most))
		s.peer.Close(now)
		return nil
	}
	s.tap = v.Recorder.Connect(now, s.peer.Addr())
	v.reading.Add(1)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.sessions[s] = struct{}{}
	if v.arrival != nil {
		close(v.arrival)
		v.arrival = nil
	}
	return s
}

func (v *Server) forget(s *session) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.sessions, s)
}

func (v *Server) all() []*session {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Collect(maps.Keys(v.sessions))
}

// Dismiss ends every session.
func (v *Server) Dismiss(why *wire.Refusal) {
	for _, s := range v.all() {
		s.End(why)
	}
}

// Len returns the number of connections.
func (v *Server) Len() int {
	v.mu.Lock()
	defer v.mu.Unlock()
	return len(v.sessions)
}

// Enforce brings every session in line with what the authority now trusts.
func (v *Server) Enforce() {
	if v.Links != nil { // the authority can change while the relay is being made
		v.Links.Recheck()
	}
	for _, s := range v.all() {
		if s.welcomed.Load() {
			_ = s.review(false) // it ends the session itself
		}
	}
}

// WaitForClients returns once there is a connection, or after at most d.
func (v *Server) WaitForClients(ctx context.Context, d time.Duration) {
	v.mu.Lock()
	if len(v.sessions) > 0 {
		v.mu.Unlock()
		return
	}
	if v.arrival == nil {
		v.arrival = make(chan struct{})
	}
	arrival := v.arrival
	v.mu.Unlock()
	select {
	case <-arrival:
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// Recheck ends the sessions that have been listed since they began.
func (v *Server) Recheck(ctx context.Context) {
	v.Links.Recheck()
	var group errgroup.Group
	group.SetLimit(parallelRechecks)
	for _, s := range v.all() {
		if s.welcomed.Load() {
			group.Go(func() error {
				if r := s.checkListing(ctx, true); r != nil {
					s.End(r)
				}
				return nil
			})
		}
	}
	_ = group.Wait()
}
