package web

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/weir-relay/weir/internal/quota"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/conn"
)

// A caller is one connection, beneath TLS. Its requests come one at a time, on one goroutine.
type caller struct {
	net.Conn
	peer *admission.Peer // which is never identified

	// Until a request has shown who calls, the connection counts as a handshake, and has only the time for one.
	handshake *conn.Handshake // nil after that
	endTimer  func() error

	counted []quota.Charge // to the identity of its latest request
}

// A listener gives the connections that the gate lets in, with TLS.
type listener struct {
	net.Listener
	server *server
}

func (l listener) Accept() (net.Conn, error) {
	for {
		raw, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if c := l.server.connect(raw); c != nil {
			return tls.Server(c, l.server.TLS), nil
		}
		raw.Close()
	}
}

// connect returns nil for a connection that is not worth a handshake.
func (s *server) connect(raw net.Conn) *caller {
	now, limits := time.Now(), &s.Gate.Policy().Connections
	peer, r := s.Gate.Connect(now, conn.AddrOf(raw), nil)
	if r != nil {
		return nil
	}
	handshake, r := s.handshakes.Begin(raw, now, limits.Handshakes)
	if r != nil {
		peer.Report(r)
		peer.Close(now)
		return nil
	}
	timer, cancel := context.WithTimeout(s.running, time.Duration(limits.HandshakeTimeout))
	spare := context.AfterFunc(timer, func() { raw.Close() })
	s.open.Add(1)
	return &caller{Conn: raw, peer: peer, handshake: handshake, endTimer: func() error {
		defer cancel()
		if !spare() {
			return os.ErrDeadlineExceeded
		}
		return nil
	}}
}

// finishHandshake returns an error if the connection has been closed for being slow.
func (s *server) finishHandshake(c *caller) error {
	if c.handshake == nil {
		return nil
	}
	defer func() { c.handshake = nil }()
	return errors.Join(s.handshakes.Finish(c.handshake), c.endTimer())
}

type callerKey struct{}

func callerUnder(secure net.Conn) *caller { return secure.(*tls.Conn).NetConn().(*caller) }

func withCaller(ctx context.Context, secure net.Conn) context.Context {
	return context.WithValue(ctx, callerKey{}, callerUnder(secure))
}

func callerOf(r *http.Request) *caller { return r.Context().Value(callerKey{}).(*caller) }

// noteState releases what a connection held. One that is hijacked goes to MQTT, which counts it anew.
func (s *server) noteState(secure net.Conn, state http.ConnState) {
	if state != http.StateClosed && state != http.StateHijacked {
		return
	}
	defer s.open.Done()
	c := callerUnder(secure)
	slow := s.finishHandshake(c)
	if r := s.explainFailure(secure.(*tls.Conn), slow); r != nil {
		s.Monitor.Report(admission.Report{Refusal: r, Addr: c.peer.Addr()})
	}
	s.pool.uncount(c)
	c.peer.Close(time.Now())
}

// explainFailure tells the operator why TLS did not start, and returns nil for what is no failure.
func (s *server) explainFailure(secure *tls.Conn, slow error) *wire.Refusal {
	err := secure.Handshake() // gives the outcome of the one that is over
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case err == nil, s.running.Err() != nil:
		return nil //nolint:nilerr // a shutdown is no failure
	case slow != nil, errors.Is(err, os.ErrDeadlineExceeded):
		return conn.SlowHandshake(errors.Join(slow, err), &s.Gate.Policy().Connections)
	case notTLS:
		return wire.Refuse(wire.Handshake, "the peer does not speak TLS; call the web port with https:// or wss://")
	case conn.Left(err) && secure.ConnectionState().Version == 0: // it said nothing, like a load balancer's health check
		return nil
	default:
		return wire.Refuse(wire.Handshake, "the TLS handshake at the web port failed (%.200v); check that the peer trusts the certificate, "+
			"whose CA `weir trust export --tls` prints, and calls the relay by a name in it", err)
	}
}
