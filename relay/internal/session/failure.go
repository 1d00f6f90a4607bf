package session

import (
	"crypto/tls"
	"errors"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/conn"
)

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
	slow, left := conn.SlowHandshake(err, &s.relay.Gate.Policy().Connections), conn.Left(err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case slow != nil:
		return slow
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
