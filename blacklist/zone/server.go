// Package zone serves a relay's listings as DNS blocklists (RFC 5782), with
// transfers to secondaries and dynamic updates for the holders of TSIG keys.
//
// It is part of weir's implementation, and its API may change in any release.
package zone

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/policies"
)

// These bound what is under way at once.
const (
	maxRequests  = 4096
	maxTransfers = 16
	maxUpdates   = 64
)

const (
	maxUDPRequest = 4096
	tcpTimeout    = 10 * time.Second // for each read and write
)

// Lists is what a [Server] serves and updates.
type Lists interface {
	Table() *lists.Table
	// Serial advances after every change to the table, expiry included, and after a change of policy.
	Serial() uint32
	// Watch returns a channel that gets a value whenever the serial may have advanced.
	Watch() <-chan struct{}
	// Update removes and then adds entries of the list [lists.Manual], all or none. They are
	// stored, and in the table, when it returns.
	Update(now time.Time, keyName string, add []lists.Listing, remove []lists.Key) error
}

// A Setup is what a [Server] needs from its relay.
type Setup struct {
	Lists  Lists
	Policy *atomic.Pointer[policies.Policy]
	Log    *slog.Logger
}

// A Server answers for the four zones under its policy's blacklist.serve.
type Server struct {
	setup   Setup
	keys    keyring
	limiter *limiter

	requests, transfers, updates *semaphore.Weighted
	updating                     sync.Mutex // holds prerequisites true until their update is done
}

// New returns a server that has no keys until [Server.SetKeys].
func New(setup Setup) *Server {
	return &Server{
		setup:     setup,
		limiter:   newLimiter(setup.Log),
		requests:  semaphore.NewWeighted(maxRequests),
		transfers: semaphore.NewWeighted(maxTransfers),
		updates:   semaphore.NewWeighted(maxUpdates),
	}
}

// SetKeys replaces the TSIG keys. Their secondaries are notified when the serial next advances.
func (s *Server) SetKeys(keys Keys) { s.keys.current.Store(&keys) }

// Listen opens one address for both UDP and TCP. Port 0 picks one that is free for both.
func Listen(address string) (udp net.PacketConn, tcp net.Listener, err error) {
	_, port, _ := net.SplitHostPort(address)
	for range 16 {
		if tcp, err = net.Listen("tcp", address); err != nil {
			break
		}
		if udp, err = net.ListenPacket("udp", tcp.Addr().String()); err == nil {
			return udp, tcp, nil
		}
		tcp.Close()
		if port != "0" {
			break
		}
	}
	return nil, nil, fmt.Errorf("cannot serve DNS: %w", err)
}

// Serve answers until ctx ends or a socket fails. It closes both, and returns
// when all its work has stopped. Call it once.
func (s *Server) Serve(ctx context.Context, udp net.PacketConn, tcp net.Listener) error {
	defer udp.Close()
	defer tcp.Close()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.run(ctx, &dns.Server{PacketConn: udp}) })
	group.Go(func() error { return s.run(ctx, &dns.Server{Listener: newListener(ctx, tcp, s.setup.Policy)}) })
	group.Go(func() error {
		s.keepNotifying(ctx, addrOf(udp.LocalAddr()))
		return nil
	})
	return group.Wait()
}

func (s *Server) run(ctx context.Context, server *dns.Server) error {
	server.Handler = dns.HandlerFunc(s.handle)
	server.MsgAcceptFunc = accept
	server.TsigProvider = &s.keys
	server.UDPSize = maxUDPRequest
	server.ReadTimeout = tcpTimeout
	server.IdleTimeout = func() time.Duration { return tcpTimeout }

	group, ctx := errgroup.WithContext(ctx)
	// The library ignores a Shutdown that comes before it has started.
	server.NotifyStartedFunc = func() {
		group.Go(func() error {
			<-ctx.Done()
			return server.Shutdown()
		})
	}
	group.Go(server.ActivateAndServe)
	if err := group.Wait(); err != nil {
		return fmt.Errorf("serving DNS: %w", err)
	}
	return nil
}

// accept is the library's filter, except that it lets updates through.
func accept(h dns.Header) dns.MsgAcceptAction {
	const response = 1 << 15
	if h.Bits&response == 0 && h.Bits>>11&15 == dns.OpcodeUpdate {
		return dns.MsgAccept
	}
	return dns.DefaultMsgAcceptFunc(h)
}
