package web

import (
	"context"
	"net"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/client/proxy"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/conn"
	"github.com/weir-relay/weir/relay/internal/devices"
)

// relayTimeout is how long a request waits for the relay without progress.
const relayTimeout = 10 * time.Second

// errStopped is permanent, so that a client gives up at once on what it has not sent.
var errStopped = wire.Refuse(wire.Unavailable, "%s", conn.ErrShutdown.Message)

// host connects a proxy with a device's key. The relay takes it for a client at the address from.
func (s *server) host(acks context.Context, login *devices.Login, from net.Addr) (*proxy.Hosted, error) {
	dialling, giveUp := context.WithTimeout(s.running, relayTimeout)
	defer giveUp()
	return proxy.Host(dialling, s.running, acks, proxy.Config{Timeout: relayTimeout, Client: client.Config{
		Identity: &identity.Identity{Key: login.Key, Credential: login.Credential, Roots: s.Authority.Trust().Roots},
		Relay:    "localhost:0", // only for messages
		Dial:     func(ctx context.Context, _, _ string) (net.Conn, error) { return s.dial(ctx, login, from) },
		Quota:    s.Quota,
		// The caller is to hear of a temporary refusal, and not wait it out.
		Notify: func(refusal error) {
			if refusal != nil {
				giveUp()
			}
		},
	}})
}

func (s *server) dial(ctx context.Context, login *devices.Login, from net.Addr) (net.Conn, error) {
	near, far := net.Pipe()
	local := &conn.Local{Conn: far, From: from, Check: func(now time.Time) *wire.Refusal {
		// The session itself follows renewals and new grants.
		if _, _, r := s.Devices.Review(now, login); r != nil && !r.Temporary {
			return r
		}
		return nil
	}}
	select {
	case s.Sessions <- local:
		return near, nil
	case <-s.running.Done():
		return nil, errStopped
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
