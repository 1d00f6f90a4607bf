// Package conn is the one kind of connection under a relay's clients and links: weir's frames
// over TLS, with deadlines, a bounded queue, and an orderly end.
package conn

import (
	"bufio"
	"crypto/tls"
	"io"
	"math"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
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

// A Conn is read by one goroutine, which also sets it up and closes it. Its outbox writes it,
// and any goroutine may end it.
type Conn struct {
	// TLS is only for the greeting. Later frames go through Out and the methods of Conn.
	TLS *wire.Conn
	Out *outbox.Outbox

	raw      net.Conn
	in       io.Reader
	header   wire.Header
	timeouts struct{ read, write time.Duration }
	writeBy  wire.Deadline

	mu     sync.Mutex
	readBy wire.Deadline
	cause  error
	done   chan struct{}
}

// New returns a Conn whose queue counts against quota. Call [Conn.StartTLS] next.
func New(raw net.Conn, quota *outbox.Quota) *Conn {
	c := &Conn{raw: raw, done: make(chan struct{})}
	c.Out = outbox.New(quota, output{c})
	return c
}

// StartTLS takes [tls.Client] or [tls.Server] as side. It does no I/O.
func (c *Conn) StartTLS(config *tls.Config, side func(net.Conn, *tls.Config) *tls.Conn) {
	c.TLS = wire.NewConn(c.raw, config, side)
	c.in = c.TLS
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
func (c *Conn) Raw() net.Conn { return c.raw }

// SetTimeouts sets how long reading a frame and one write may take. Call it while nothing is queued.
func (c *Conn) SetTimeouts(read, write time.Duration) {
	c.timeouts.read, c.timeouts.write = read, write
	c.readBy, c.writeBy = wire.Deadline{}, wire.Deadline{}
}

// ReadAhead makes [Conn.Arrived] work, at the cost of a buffer.
func (c *Conn) ReadAhead() { c.in = bufio.NewReaderSize(c.TLS, 16<<10) }

// Arrived reports whether the whole of the next frame has been read ahead, and is of the given kind.
func (c *Conn) Arrived(kind wire.Kind) bool {
	ahead, ok := c.in.(*bufio.Reader)
	if !ok || ahead.Buffered() < wire.HeaderSize {
		return false
	}
	start, _ := ahead.Peek(wire.HeaderSize)
	header := (*wire.Header)(start)
	return header.Kind() == kind && ahead.Buffered() >= wire.HeaderSize+header.Size()
}

// AwaitFrame sets one deadline for the whole of the next frame, so that dripping bytes gains a
// peer no time. It fails once the connection has been ended.
func (c *Conn) AwaitFrame() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cause != nil {
		return c.cause
	}
	return c.readBy.Extend(c.raw.SetReadDeadline, c.timeouts.read)
}

// ReadHeader waits for the next frame. One that is too large gives a [*wire.Refusal].
func (c *Conn) ReadHeader() (kind wire.Kind, size int, err error) {
	if err := c.AwaitFrame(); err != nil {
		return 0, 0, err
	}
	size, err = c.header.Read(c.in, wire.MaxBody)
	return c.header.Kind(), size, err
}

// ReadBody reads the rest of the frame, into a buffer that the caller releases. So an idle
// connection holds none.
func (c *Conn) ReadBody(size int) (*outbox.Buffer, error) {
	body := outbox.NewBuffer(size)
	body.B = body.B[:size]
	if _, err := io.ReadFull(c.in, body.B); err != nil {
		body.Release()
		return nil, err
	}
	return body, nil
}

// End makes the reader stop. The first cause stays.
func (c *Conn) End(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cause == nil {
		c.cause = cause
		close(c.done)
		_ = c.raw.SetReadDeadline(time.Unix(1, 0)) // fails only if already closed
	}
}

// Cause returns nil until the connection has been ended.
func (c *Conn) Cause() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cause
}

// Done is closed by [Conn.End].
func (c *Conn) Done() <-chan struct{} { return c.done }

// Pause waits for d, and reports false if the connection is ended first.
func (c *Conn) Pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-c.done:
		return false
	}
}

// Close closes an ended connection, after telling the peer why unless that is nil. What is
// queued is sent first only for [ErrShutdown].
func (c *Conn) Close(why *wire.Refusal) {
	defer c.raw.Close()
	if why == nil || !c.TLS.ConnectionState().HandshakeComplete {
		c.raw.Close()
		c.Out.Close(nil, false)
		return
	}
	timeout, unread := closeTimeout, int64(maxUnread)
	if why == ErrShutdown {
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
	c.Out.Close(wire.AppendMessage(nil, wire.KindClose, why), why == ErrShutdown)
	_ = c.TLS.CloseWrite() // the cut-off ends it otherwise
}

// output is a Conn as its outbox sees it.
type output struct{ *Conn }

func (c output) Write(b []byte) (int, error) {
	if err := c.writeBy.Extend(c.raw.SetWriteDeadline, c.timeouts.write); err != nil {
		return 0, err
	}
	return c.TLS.Write(b)
}

func (output) AppendDelivery(dst []byte, mark wire.Mark, subject pla.StreamID, packet []byte) []byte {
	return wire.AppendDelivery(dst, mark, subject, packet)
}

func (output) Credential(publisher *identity.Credential) []byte {
	return wire.AppendFrame(nil, wire.KindCredential, []byte(publisher.String()))
}

func (output) Gap(gap *wire.Gap) []byte { return wire.AppendMessage(nil, wire.KindGap, gap) }
