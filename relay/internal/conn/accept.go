package conn

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/weir-relay/weir/internal/wire"
)

// Accept calls start with each new connection, until ctx ends or ln fails. It then closes ln.
func Accept(ctx context.Context, ln net.Listener, log *slog.Logger, start func(net.Conn)) error {
	defer ln.Close()
	stop := context.AfterFunc(ctx, func() { ln.Close() })
	defer stop()
	for {
		raw, err := ln.Accept()
		switch {
		case err == nil:
			start(raw)
		case ctx.Err() != nil:
			return nil // the end of ctx closed the listener
		case errors.Is(err, net.ErrClosed):
			return fmt.Errorf("the relay's listener was closed: %w", err)
		default:
			log.Error("cannot accept a connection; if files have run out, raise the limit (ulimit -n)", "error", err)
			time.Sleep(50 * time.Millisecond)
		}
	}
}

// slowHandshake is the age at which a handshake must give its place to a newcomer, so
// that silent connections cannot hold every place until they time out.
const slowHandshake = time.Second

// Handshakes caps the connections that have not yet said who they are. The zero value has none.
type Handshakes struct {
	mu      sync.Mutex
	pending list.List // of *Handshake, oldest first
}

// A Handshake is one connection's place among them.
type Handshake struct {
	raw   net.Conn
	began time.Time
	place *list.Element // nil once it is lost
}

// Begin refuses if the most that may be under way are all recent. Otherwise the oldest is closed.
func (h *Handshakes) Begin(raw net.Conn, now time.Time, most int) (*Handshake, *wire.Refusal) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.pending.Len() >= most {
		oldest := h.pending.Front().Value.(*Handshake)
		if now.Sub(oldest.began) < slowHandshake {
			return nil, wire.Defer(wire.Unavailable, 0, "%d handshakes are under way; raise connections.handshakes if they are honest", most)
		}
		h.pending.Remove(oldest.place)
		oldest.place = nil
		oldest.raw.Close()
	}
	next := &Handshake{raw: raw, began: now}
	next.place = h.pending.PushBack(next)
	return next, nil
}

// Finish returns [ErrDisplaced] if the handshake has lost its place.
func (h *Handshakes) Finish(done *Handshake) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if done.place == nil {
		return ErrDisplaced
	}
	h.pending.Remove(done.place)
	return nil
}

// ErrDisplaced says that a slow handshake was closed to make room.
var ErrDisplaced = errors.New("the handshake lost its place")
