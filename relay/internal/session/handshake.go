package session

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/balancer"
	"github.com/weir-relay/weir/relay/internal/conn"
	"github.com/weir-relay/weir/relay/internal/issuance"
)

// errEnrolled ends a connection that came only for a credential.
var errEnrolled = wire.Defer(wire.Unavailable, 0, "enrolled; connect again with the credential")

// greet runs the opening exchange. An error that is a *wire.Refusal can be sent to
// the client.
func (s *session) greet(ctx context.Context) error {
	trust := s.relay.Authority.Refresh(time.Now())
	key, hello, err := s.exchangeHellos(trust)
	err = cmp.Or(s.relay.handshakes.Finish(s.handshake), err)
	if err != nil {
		s.reportFailure(err)
		return err
	}
	if r := s.Room(false); r != nil {
		s.peer.Report(r)
		return r
	}
	direct := balancer.IsDirect(s.Raw())
	if hello.Enrol != nil && direct {
		return s.refuseDirect()
	}
	if hello.Enrol != nil {
		return s.enrol(ctx, key, hello.Enrol)
	}
	if len(hello.Statements) > 0 {
		s.relay.Authority.LearnSuccessions(time.Now(), hello.Statements)
		trust = s.relay.Authority.Trust()
	}
	shown, r := s.identify(ctx, trust, key, hello)
	if r == nil {
		r = s.checkListing(ctx, false)
	}
	if r != nil {
		return r
	}
	if hello.Link != nil {
		return s.handOver(shown, hello.Link)
	}
	if direct && !s.peer.Credential().Has(identity.RoleAdmin) {
		return s.refuseDirect()
	}
	// A reload leaves this period alone, since the client has been told it.
	keepalive := time.Duration(s.relay.Gate.Policy().Connections.Keepalive)
	s.SetTimeouts(wire.SilentPeriods*keepalive, wire.SilentPeriods*keepalive)
	s.readsMarks = hello.Marks
	if hello.Hints {
		s.probesLeft = maxProbes
	}
	welcome := wire.Welcome{KeepaliveMS: keepalive.Milliseconds(), Credit: s.peer.Credit(time.Now()), Marks: true, Echo: true, Atomic: true, Current: true}
	welcome.Replies, welcome.Groups = true, true
	if cred := s.peer.Credential(); cred != shown {
		welcome.Credential = cred.String()
	}
	s.Out.Control(wire.AppendMessage(nil, wire.KindWelcome, &welcome))
	s.trust.told = trust
	if hello.Revoked != trust.Digest && s.chargeWork(time.Now(), time.Duration(len(trust.Log))*revocationWork) {
		s.tellRevoked(trust.Log)
	}
	s.welcomed.Store(true)
	return nil
}

// refuseDirect is for a client that comes from a balancer's address with no PROXY header.
func (s *session) refuseDirect() *wire.Refusal {
	r := wire.Refuse(wire.NotGranted, "the relay's --proxy-from names %s as a load balancer, and this connection has no PROXY header; "+
		"connect through the balancer, and have it send the header. Only admins and relays may connect directly from there", s.peer.Addr())
	s.peer.Report(r)
	return r
}

// errLinked says that the connection has become a link, and is no longer the session's.
var errLinked = errors.New("linked")

func (s *session) handOver(shown *identity.Credential, offer *wire.LinkOffer) error {
	r := s.relay.Links.Accept(s.Conn, s.peer.Credential(), shown, offer)
	if r == nil {
		s.relay.Clients.Remove(s)
		return errLinked
	}
	if r.Reason == wire.NotGranted {
		s.peer.Report(r)
	}
	return r
}

func (s *session) exchangeHellos(trust *authority.Trust) (ed25519.PublicKey, *wire.Hello, error) {
	timeout := time.Duration(s.relay.Gate.Policy().Connections.HandshakeTimeout)
	s.StartTLS(trust.TLS, tls.Server)
	s.SetTimeouts(timeout, timeout)
	if err := cmp.Or(s.AwaitFrame(), s.Raw().SetWriteDeadline(time.Now().Add(timeout))); err != nil {
		return nil, nil, err
	}
	if err := s.TLS.Handshake(); err != nil {
		return nil, nil, err
	}
	key, err := identity.PeerKey(s.TLS.ConnectionState())
	if err != nil {
		return nil, nil, err
	}
	if _, err := s.TLS.Write(wire.AppendMessage(nil, wire.KindHello, trust.Hello(time.Now()))); err != nil {
		return nil, nil, err
	}
	hello, err := wire.Expect[wire.Hello](s.TLS, wire.KindHello)
	return key, hello, err
}

// identify returns the credential that the client showed, which may not be the one
// that it is taken in with.
func (s *session) identify(ctx context.Context, trust *authority.Trust, key ed25519.PublicKey, hello *wire.Hello) (*identity.Credential, *wire.Refusal) {
	now := time.Now()
	who := "the relay refused this client"
	if hello.Link != nil {
		who = "the other relay refused this one"
	}
	shown, r := hello.Check(who, key, trust.Roots, now)
	var known issuance.Verdict
	if r == nil {
		known, r = s.relay.Issuance.Admit(ctx, shown)
		now = time.Now()
	}
	if r != nil {
		report := admission.Report{Refusal: r, Addr: s.peer.Addr(), Credential: shown}
		s.relay.Monitor.Report(report)
		s.relay.Recorder.Refused(report)
		return nil, r
	}
	if known.Credential.Root() != shown.Root() && trust != s.relay.Authority.Trust() {
		return nil, issuance.ErrTrustChanged // the relay's hello may not have named the new root
	}
	s.tap.Identify(now, known.Credential, known.FirstSeen, trust)
	return shown, s.peer.Identify(now, known.Credential, trust.Self.ID(), known.FirstSeen)
}

func (s *session) enrol(ctx context.Context, key ed25519.PublicKey, request *wire.Enrolment) error {
	if r := s.peer.CheckEnrolment(time.Now()); r != nil {
		return r
	}
	if r := s.checkListing(ctx, false); r != nil {
		return r
	}
	chain, r := s.relay.Issuance.Enrol(ctx, s.peer.Addr(), key, request)
	if r != nil {
		if r.Work == nil {
			s.peer.Report(r)
		}
		return r
	}
	s.Out.Control(wire.AppendMessage(nil, wire.KindWelcome, &wire.Welcome{Credential: chain}))
	return errEnrolled
}

// CheckListing ends the session if its client has been listed since it began.
func (s *session) CheckListing(ctx context.Context) {
	if !s.welcomed.Load() {
		return
	}
	if r := s.checkListing(ctx, true); r != nil {
		s.End(r)
	}
}

func (s *session) checkListing(ctx context.Context, live bool) *wire.Refusal {
	return conn.CheckListing(ctx, s.relay.Lists, s.peer, s.tap, s.relay.Monitor.Log, live)
}
