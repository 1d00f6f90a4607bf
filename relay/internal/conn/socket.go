package conn

import (
	"io"
	"math"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

const (
	// closeTimeout is how long a peer gets to read why its connection ends.
	closeTimeout = 2 * time.Second
	// DrainTimeout is how long it gets to read what is queued at a shutdown.
	DrainTimeout = 5 * time.Second
	// maxUnread is more than a peer can have in flight when it is refused.
	maxUnread = 16 << 20
)

// ErrShutdown is the cause that lets a connection's queue drain.
var ErrShutdown = wire.Defer(wire.Unavailable, 0, "the relay is shutting down; connect again shortly")

// A Socket is read by one goroutine, which also sets it up and closes it. Its outbox writes it,
// and any goroutine may end it.
type Socket struct {
	Out *outbox.Outbox

	raw      net.Conn
	timeouts struct{ read, write time.Duration }
	writeBy  wire.Deadline

	mu     sync.Mutex
	readBy wire.Deadline
	cause  error
	done   chan struct{}
}

// Open readies a zero Socket. Its queue counts against quota, and is written to output.
func (c *Socket) Open(raw net.Conn, quota *outbox.Quota, output outbox.Output) {
	c.raw, c.done, c.Out = raw, make(chan struct{}), outbox.New(quota, output)
}

// AddrOf returns the peer's address. A listener without IP addresses, such as a Unix socket, is a local one.
func AddrOf(raw net.Conn) netip.Addr {
	remote, err := netip.ParseAddrPort(raw.RemoteAddr().String())
	if err != nil {
		return netip.IPv6Loopback()
	}
	return remote.Addr().Unmap().WithZone("")
}

// Raw returns the connection beneath TLS.
func (c *Socket) Raw() net.Conn { return c.raw }

// SetTimeouts sets how long reading a frame and one write may take. Call it while nothing is queued.
func (c *Socket) SetTimeouts(read, write time.Duration) {
	c.timeouts.read, c.timeouts.write = read, write
	c.readBy, c.writeBy = wire.Deadline{}, wire.Deadline{}
}

// AwaitFrame sets one deadline for the whole of the next frame, so that dripping bytes gains a
// peer no time. It fails once the connection has been ended.
func (c *Socket) AwaitFrame() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cause != nil {
		return c.cause
	}
	return c.readBy.Extend(c.raw.SetReadDeadline, c.timeouts.read)
}

// End makes the reader stop. The first cause stays.
func (c *Socket) End(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cause == nil {
		c.cause = cause
		close(c.done)
		_ = c.raw.SetReadDeadline(time.Unix(1, 0)) // fails only if already closed
	}
}

// Cause returns nil until the connection has been ended.
func (c *Socket) Cause() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cause
}

// Done is closed by [Socket.End].
func (c *Socket) Done() <-chan struct{} { return c.done }

// Pause waits for d, and reports false if the connection is ended first.
func (c *Socket) Pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-c.done:
		return false
	}
}

// AwaitWrite sets the deadline for the outbox's next write.
func (c *Socket) AwaitWrite() error {
	return c.writeBy.Extend(c.raw.SetWriteDeadline, c.timeouts.write)
}

// Abort closes an ended connection without a word.
func (c *Socket) Abort() {
	c.raw.Close()
	c.Out.Close(nil, false)
}

// CloseAfter closes an ended connection once its answers and the frame last are sent, and with drain
// all else that is queued. closeWrite tells the peer that nothing follows.
func (c *Socket) CloseAfter(last []byte, drain bool, closeWrite func() error) {
	defer c.raw.Close()
	timeout, unread := closeTimeout, int64(maxUnread)
	if drain {
		timeout, unread = DrainTimeout, math.MaxInt64
	}
	cutOff := time.AfterFunc(timeout, func() { c.raw.Close() })
	defer cutOff.Stop()
	// Closing with unread input would reset the connection, and lose what is on its way.
	var discarding sync.WaitGroup
	defer discarding.Wait()
	if c.raw.SetReadDeadline(time.Time{}) == nil {
		discarding.Go(func() { _, _ = io.CopyN(io.Discard, c.raw, unread) })
	}
	c.Out.Close(last, drain)
	_ = closeWrite() // the cut-off ends it otherwise
}
