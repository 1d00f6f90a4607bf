package session

import (
	"container/list"
	"context"
	"crypto/tls"
	"errors"
	"sync"
	"time"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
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

// greet runs the opening exchange. An error that is a *wire.Refusal has been
// reported, and can be sent to the client.
func (s *session) greet(ctx context.Context) error {
	if err := s.identify(); err != nil {
		return err
	}
	if r := s.checkListing(ctx, false); r != nil {
		return r
	}
	// A reload leaves this period alone, since the client has been told it.
	keepalive := time.Duration(s.server.Gate.Policy().Connections.Keepalive)
	s.patience, s.reader.deadline = wire.SilentPeriods*keepalive, wire.Deadline{}
	welcome := wire.Welcome{KeepaliveMS: keepalive.Milliseconds(), Credit: s.peer.Credit(time.Now())}
	s.out.Control(wire.AppendMessage(nil, wire.KindWelcome, &welcome))
	s.welcomed.Store(true)
	return nil
}

func (s *session) identify() error {
	defer s.server.handshakes.finish(s)
	s.patience = time.Duration(s.server.Gate.Policy().Connections.HandshakeTimeout)
	s.conn = wire.NewConn(s.raw, s.server.TLS, tls.Server)
	if err := s.awaitFrame(); err != nil {
		return err
	}
	ours := wire.Hello{Credential: s.server.Credential.String()}
	if err := s.raw.SetWriteDeadline(time.Now().Add(s.patience)); err != nil {
		return err
	}
	if err := s.conn.Handshake(); err != nil {
		return err
	}
	key, err := identity.PeerKey(s.conn.ConnectionState())
	if err != nil {
		return err
	}
	ours.Time = time.Now()
	if _, err := s.conn.Write(wire.AppendMessage(nil, wire.KindHello, &ours)); err != nil {
		return err
	}
	theirs, err := wire.Expect[wire.Hello](s.conn, wire.KindHello)
	if r, ok := errors.AsType[*wire.Refusal](err); ok {
		s.peer.Report(r)
	}
	if err != nil {
		return err
	}
	if r := s.peer.Identify(time.Now(), key, theirs); r != nil {
		return r
	}
	return nil
}

func (s *session) checkListing(ctx context.Context, live bool) *wire.Refusal {
	cred := s.peer.Credential()
	verdict := s.server.Lists.Check(ctx, blacklist.Subject{Addr: s.peer.Addr(), ID: cred.Signer().ID, Domain: cred.Domain()})
	r := s.peer.CheckListing(time.Now(), verdict, live)
	if r != nil && len(verdict.Zones) > 0 {
		// The client's refusal leaves out the zones' names, which can hold secrets.
		s.server.Monitor.Log.Info("blacklist verdict", "address", s.peer.Addr(), "name", cred.Name(), "status", verdict.Status, "zones", verdict.Zones)
	}
	return r
}
