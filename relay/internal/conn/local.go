package conn

import (
	"net"
	"time"

	"github.com/weir-relay/weir/internal/wire"
)

// A Local is a connection from a client in the relay's own process, which acts for a caller elsewhere.
// The caller's own connection has passed the gate, and has paid for being opened.
type Local struct {
	net.Conn
	From net.Addr // the caller's
	// Check is called at each change of trust. It refuses once the client may no longer act for the caller.
	Check func(now time.Time) *wire.Refusal
}

// RemoteAddr returns the caller's address.
func (c *Local) RemoteAddr() net.Addr { return c.From }
