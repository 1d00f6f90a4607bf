package conn

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/recording"
)

// CheckListing looks a client up in the blacklists, and has the gate judge the answer. live says that it was admitted before.
func CheckListing(ctx context.Context, in *lists.Manager, peer *admission.Peer, tap *recording.Tap, log *slog.Logger, live bool) *wire.Refusal {
	subject := peer.Subject()
	verdict := in.Check(ctx, subject)
	now := time.Now()
	tap.Listing(now, verdict)
	r := peer.CheckListing(now, verdict, live)
	if r != nil && len(verdict.Zones) > 0 {
		// The client's refusal leaves out the zones' names, which can hold secrets.
		log.Info("blacklist verdict", "address", peer.Addr(), "id", subject.ID, "status", verdict.Status, "zones", verdict.Zones)
	}
	return r
}

// SlowHandshake explains a handshake that has failed for taking too long, and returns nil for any other error.
func SlowHandshake(err error, limits *policies.Connections) *wire.Refusal {
	switch {
	case errors.Is(err, ErrDisplaced):
		return wire.Refuse(wire.Handshake, "a slow handshake lost its place, as %d were under way; raise connections.handshakes if they are honest", limits.Handshakes)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return wire.Refuse(wire.Handshake, "the handshake timed out after %v; raise connections.handshake_timeout if the peer's network is that slow", time.Duration(limits.HandshakeTimeout))
	default:
		return nil
	}
}

// Left reports whether an error says that the peer has closed the connection.
func Left(err error) bool {
	_, broken := errors.AsType[*os.SyscallError](err)
	return broken || errors.Is(err, io.EOF) || errors.Is(err, io.ErrClosedPipe)
}
