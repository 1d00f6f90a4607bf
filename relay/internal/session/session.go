package session

import (
	"container/list"
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/cluster"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/outbox"
	"github.com/weir-relay/weir/relay/internal/recording"
)

const (
	// farewellTimeout is how long a refused client gets to read why.
	farewellTimeout = 2 * time.Second
	// maxLinger is more than a client can have in flight when it is refused.
	maxLinger = 16 << 20
)

// A session is one connection. One goroutine reads it, and its outbox writes it.
type session struct {
	*wire.Lifetime
	server        *Server
	raw           net.Conn
	conn          *wire.Conn
	peer          *admission.Peer
	tap           *recording.Tap
	source        *mesh.Source
	clusterSource cluster.Source
	out           *outbox.Outbox
	place         *list.Element // among the handshakes
	patience      time.Duration // for one frame, in either direction
	welcomed      atomic.Bool
	reader        reader
	standing      standing
	durable       durable
}

func (s *session) run(ctx context.Context) {
	defer s.server.forget(s)
	err := s.greet(ctx)
	if errors.Is(err, errLinked) {
		s.server.reading.Done()
		s.tap.Close(time.Now())
		s.peer.Close(time.Now())
		return
	}
	if err == nil {
		err = s.serve()
	}
	s.End(err)
	s.server.reading.Done()
	s.farewell()
}

func (s *session) serve() error {
	s.server.Monitor.Log.Debug("connected", "address", s.peer.Addr(), "name", s.peer.Credential().Name())
	defer s.stopReviews()
	_ = s.review(false) // a revocation may have come during the handshake
	for {
		if err := s.readFrame(); err != nil {
			return err
		}
	}
}

// farewell releases the session's state, tells the client why if there is a
// reason to give, and closes the connection.
func (s *session) farewell() {
	why, _ := errors.AsType[*wire.Refusal](s.Cause())
	s.server.Monitor.Log.Debug("disconnected", "address", s.peer.Addr(), "cause", s.Cause())
	draining := why == errDraining
	if draining {
		// Every event that was acknowledged must be queued before the queues close.
		s.server.reading.Wait()
	} else {
		cutOff := time.AfterFunc(farewellTimeout, func() { s.raw.Close() })
		defer cutOff.Stop()
	}
	s.tap.Close(time.Now())
	s.peer.Close(time.Now())
	s.durable.running.Wait()
	if why == nil || !s.conn.ConnectionState().HandshakeComplete {
		s.raw.Close()
		s.out.Close(nil, false)
		return
	}
	s.out.Close(why, draining)
	// Closing with unread input would reset the connection, and lose the refusal.
	if s.conn.CloseWrite() == nil && s.raw.SetReadDeadline(time.Time{}) == nil {
		_, _ = io.CopyN(io.Discard, s.raw, maxLinger)
	}
	s.raw.Close()
}

type deadlineWriter struct {
	*session
	deadline wire.Deadline
}

func (w *deadlineWriter) Write(b []byte) (int, error) {
	if err := w.deadline.Extend(w.raw.SetWriteDeadline, w.patience); err != nil {
		return 0, err
	}
	return w.conn.Write(b)
}
