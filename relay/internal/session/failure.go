package session

import (
	"crypto/tls"
	"errors"
	"io"
	"os"
	"time"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
)

var errDisplaced = errors.New("the handshake lost its place")

// reportFailure shows the operator why a connection never got as far as its hello. That is
// no judgement of the peer, so admission does not hear of it.
func (s *session) reportFailure(err error) {
	if s.Cause() != nil {
		return // the relay has ended it, as at a shutdown
	}
	if r, ok := errors.AsType[*wire.Refusal](err); ok {
		s.peer.Report(r)
	} else if r := s.explainFailure(err); r != nil {
		s.relay.Monitor.Report(admission.Report{Refusal: r, Addr: s.peer.Addr()})
	}
}

// explainFailure returns nil for what is no failure.
func (s *session) explainFailure(err error) *wire.Refusal {
	limits := &s.relay.Gate.Policy().Connections
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	_, broken := errors.AsType[*os.SyscallError](err)
	left := broken || errors.Is(err, io.EOF) || errors.Is(err, io.ErrClosedPipe)
	switch {
	case errors.Is(err, errDisplaced):
		return wire.Refuse(wire.Handshake, "a slow handshake lost its place, as %d were under way; raise connections.handshakes if they are honest", limits.Handshakes)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return wire.Refuse(wire.Handshake, "the handshake timed out after %v; raise connections.handshake_timeout if the peer's network is that slow", time.Duration(limits.HandshakeTimeout))
	case notTLS:
		return wire.Refuse(wire.Handshake, "the peer does not speak TLS; this port is for weir's own protocol, and HTTP is at the relay's --http")
	case left && s.TLS.ConnectionState().Version == 0: // it said nothing, like a load balancer's health check
		return nil
	case left:
		return wire.Refuse(wire.Handshake, "the peer left during the handshake (%v); it may not trust this relay, so see its own output", err)
	default:
		return wire.Refuse(wire.Handshake, "the TLS handshake failed (%.200v); check that the peer is a weir client, and that no proxy ends its TLS", err)
	}
}
