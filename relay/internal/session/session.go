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

// A session is one client's connection. One goroutine at a time reads it, and its outbox writes it.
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
	switch err := s.greet(ctx); {
	case errors.Is(err, errLinked):
		s.relay.reading.Done()
		s.leave()
	case err != nil:
		s.finish(err)
	default:
		s.relay.Monitor.Log.Debug("connected", "address", s.peer.Addr(), "name", s.peer.Credential().Name())
		disconnected := s.relay.Authority.Connected(s.peer.Credential().ID())
		s.CheckTrust() // a revocation may have come during the handshake
		s.serve(disconnected)
	}
}

// serve reads until the connection ends. A stack that has grown stays large, so a new goroutine takes
// over whenever the client may be about to say nothing for long.
func (s *session) serve(disconnected func()) {
	s.relay.running.Go(func() {
		err := s.readUntilIdle()
		if err == nil {
			s.serve(disconnected)
			return
		}
		s.stopReviews()
		disconnected()
		s.finish(err)
	})
}

// readUntilIdle returns nil after a subscription or an advertisement.
func (s *session) readUntilIdle() error {
	for {
		s.awaitRoom()
		kind, size, err := s.ReadHeader()
		if err == nil {
			err = s.readFrame(kind, size)
		} else if r, ok := errors.AsType[*wire.Refusal](err); ok && s.Cause() == nil {
			s.peer.Report(r)
		}
		if err != nil || kind == wire.KindState {
			return err
		}
	}
}

// finish takes the error that has ended the reading.
func (s *session) finish(err error) {
	defer s.relay.Clients.Remove(s)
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

// leave ends the session's claims, and waits for all that could still write to it.
func (s *session) leave() {
	s.tap.Close(time.Now())
	s.peer.Close(time.Now())
	s.requests.Close()
	s.Wait() // for acks that await the store
	s.stored.running.Wait()
}
