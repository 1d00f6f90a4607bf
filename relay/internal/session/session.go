package session

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/conn"
	"github.com/weir-relay/weir/relay/internal/recording"
	"github.com/weir-relay/weir/relay/internal/replies"
)

// A session is one client's connection. One goroutine reads it, and its outbox writes it.
type session struct {
	*conn.Conn
	*broker.Client
	relay *listener
	peer  *admission.Peer
	tap   *recording.Tap

	handshake  *conn.Handshake
	welcomed   atomic.Bool
	readsMarks bool // as its hello has said

	reader   reader
	trust    trustState
	stored   storedSubscriptions
	requests *replies.Client

	probes     sync.Map // from a subject to its *broker.Probe
	probesLeft int
}

func (s *session) run(ctx context.Context) {
	defer s.relay.Clients.Remove(s)
	err := s.greet(ctx)
	if errors.Is(err, errLinked) {
		s.relay.reading.Done()
		s.leave()
		return
	}
	if err == nil {
		err = s.serve()
	}
	s.End(err)
	s.relay.reading.Done()
	s.relay.Monitor.Log.Debug("disconnected", "address", s.peer.Addr(), "cause", s.Cause())
	why, _ := errors.AsType[*wire.Refusal](s.Cause())
	if why == conn.ErrShutdown {
		<-s.relay.queued
	}
	s.leave()
	s.Close(why)
}

func (s *session) serve() error {
	s.relay.Monitor.Log.Debug("connected", "address", s.peer.Addr(), "name", s.peer.Credential().Name())
	defer s.relay.Authority.Connected(s.peer.Credential().ID())()
	defer s.stopReviews()
	s.CheckTrust() // a revocation may have come during the handshake
	for {
		if err := s.readFrame(); err != nil {
			return err
		}
	}
}

// leave ends the session's claims, and waits for all that could still write to it.
func (s *session) leave() {
	s.tap.Close(time.Now())
	s.peer.Close(time.Now())
	s.requests.Close()
	s.Wait() // for acks that await the store
	s.stored.running.Wait()
}
