package session

import (
	"cmp"
	"container/list"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/authority"
)

// dawdling is the age at which a handshake must give its place to a newcomer, so
// that silent connections cannot hold every place until they time out.
const dawdling = time.Second

// handshakes caps the connections that have not yet shown a credential.
type handshakes struct {
	mu      sync.Mutex
	pending list.List // of *handshake, oldest first
}

type handshake struct {
	session *session
	began   time.Time
}

func (h *handshakes) begin(s *session, now time.Time, most int) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.pending.Len() >= most {
		oldest := h.pending.Front().Value.(*handshake)
		if now.Sub(oldest.began) < dawdling {
			return false
		}
		h.pending.Remove(oldest.session.place)
		oldest.session.raw.Close()
	}
	s.place = h.pending.PushBack(&handshake{s, now})
	return true
}

func (h *handshakes) finish(s *session) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.pending.Remove(s.place)
}

// errEnrolled ends a connection that came only for a credential.
var errEnrolled = wire.Defer(wire.Unavailable, 0, "enrolled; connect again with the credential")

// greet runs the opening exchange. An error that is a *wire.Refusal can be sent to
// the client.
func (s *session) greet(ctx context.Context) error {
	trust := s.server.Authority.Refresh(time.Now())
	key, hello, err := s.shakeHands(trust)
	if err != nil {
		return err
	}
	if r := s.server.Cluster.Absent(); r != nil {
		s.peer.Report(r)
		return r
	}
	if hello.Enrol != nil {
		return s.enrol(ctx, key, hello.Enrol)
	}
	if hello.Link != nil {
		s.server.Authority.Succeed(time.Now(), hello.Statements)
		trust = s.server.Authority.Trust()
	}
	shown, r := s.identify(trust, key, hello)
	if r == nil {
		r = s.checkListing(ctx, false)
	}
	if r != nil {
		return r
	}
	if hello.Link != nil {
		return s.handOver(shown, hello.Link)
	}
	// A reload leaves this period alone, since the client has been told it.
	keepalive := time.Duration(s.server.Gate.Policy().Connections.Keepalive)
	s.patience = wire.SilentPeriods * keepalive
	welcome := wire.Welcome{KeepaliveMS: keepalive.Milliseconds(), Credit: s.peer.Credit(time.Now())}
	if cred := s.peer.Credential(); cred != shown {
		welcome.Credential = cred.String()
	}
	s.out.Control(wire.AppendMessage(nil, wire.KindWelcome, &welcome))
	s.standing.told = trust
	if hello.Revoked != trust.Digest && s.rest(time.Now(), time.Duration(len(trust.Log))*revocationEffort) {
		s.tellRevoked(trust.Log)
	}
	s.welcomed.Store(true)
	return nil
}

// errLinked says that the connection has become a link, and is no longer the session's.
var errLinked = errors.New("linked")

func (s *session) handOver(shown *identity.Credential, offer *wire.LinkOffer) error {
	return s.HandOver(errLinked, func() *wire.Refusal {
		r := s.server.Links.Accept(s.raw, s.conn, s.peer.Credential(), shown, offer)
		if r != nil && r.Reason == wire.NotGranted {
			s.peer.Report(r)
		}
		return r
	})
}

func (s *session) shakeHands(trust *authority.Trust) (ed25519.PublicKey, *wire.Hello, error) {
	defer s.server.handshakes.finish(s)
	s.patience = time.Duration(s.server.Gate.Policy().Connections.HandshakeTimeout)
	s.conn = wire.NewConn(s.raw, trust.TLS, tls.Server)
	if err := cmp.Or(s.AwaitFrame(s.patience), s.raw.SetWriteDeadline(time.Now().Add(s.patience))); err != nil {
		return nil, nil, err
	}
	if err := s.conn.Handshake(); err != nil {
		return nil, nil, err
	}
	key, err := identity.PeerKey(s.conn.ConnectionState())
	if err != nil {
		return nil, nil, err
	}
	if _, err := s.conn.Write(wire.AppendMessage(nil, wire.KindHello, trust.Hello(time.Now()))); err != nil {
		return nil, nil, err
	}
	hello, err := wire.Expect[wire.Hello](s.conn, wire.KindHello)
	if r, ok := errors.AsType[*wire.Refusal](err); ok {
		s.peer.Report(r)
	}
	return key, hello, err
}

// identify returns the credential that the client showed, which may not be the one
// that it is taken in with.
func (s *session) identify(trust *authority.Trust, key ed25519.PublicKey, hello *wire.Hello) (*identity.Credential, *wire.Refusal) {
	now := time.Now()
	who := "the relay refused this client"
	if hello.Link != nil {
		who = "the other relay refused this one"
	}
	shown, r := hello.Check(who, key, trust.Roots, now)
	var known authority.Recognition
	if r == nil {
		known, r = s.server.Authority.Recognise(now, shown, false)
	}
	if r != nil {
		report := admission.Report{Refusal: r, Addr: s.peer.Addr(), Credential: shown}
		s.server.Monitor.Report(report)
		s.server.Recorder.Refused(report)
		return nil, r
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
	cred, r := s.server.Authority.Enrol(time.Now(), s.peer.Addr(), key, request)
	if r != nil {
		if r.Work == nil {
			s.peer.Report(r)
		}
		return r
	}
	s.out.Control(wire.AppendMessage(nil, wire.KindWelcome, &wire.Welcome{Credential: cred.String()}))
	return errEnrolled
}

func (s *session) checkListing(ctx context.Context, live bool) *wire.Refusal {
	subject := s.peer.Subject()
	verdict := s.server.Lists.Check(ctx, subject)
	now := time.Now()
	s.tap.Listing(now, verdict)
	r := s.peer.CheckListing(now, verdict, live)
	if r != nil && len(verdict.Zones) > 0 {
		// The client's refusal leaves out the zones' names, which can hold secrets.
		s.server.Monitor.Log.Info("blacklist verdict", "address", s.peer.Addr(), "id", subject.ID, "status", verdict.Status, "zones", verdict.Zones)
	}
	return r
}
