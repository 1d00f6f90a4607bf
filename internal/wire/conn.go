package wire

import (
	"crypto/tls"
	"net"
	"sync"
	"time"
)

// recordSize is the most that one TLS record holds.
const recordSize = 16 << 10

// A Conn is a TLS connection whose large writes take one system call, where
// crypto/tls would make one for each record. One goroutine at a time may write.
type Conn struct {
	*tls.Conn
	cork  *cork
	heard chan struct{} // nil unless a [Dialer] made it
}

// Heard returns a channel that has a value once any byte has been read since it was last emptied.
// It is only for the connections of a [Dialer].
func (c *Conn) Heard() <-chan struct{} { return c.heard }

// NewConn starts TLS on raw; side is [tls.Client] or [tls.Server].
func NewConn(raw net.Conn, config *tls.Config, side func(net.Conn, *tls.Config) *tls.Conn) *Conn {
	c := &Conn{cork: &cork{Conn: raw}}
	c.Conn = side(c.cork, config)
	return c
}

var corkBuffers = sync.Pool{New: func() any { return new([]byte) }}

// Write sends b. The handshake must be complete.
func (c *Conn) Write(b []byte) (int, error) {
	if len(b) <= recordSize {
		return c.Conn.Write(b)
	}
	records := corkBuffers.Get().(*[]byte)
	defer corkBuffers.Put(records)
	c.cork.hold(records)
	n, err := c.Conn.Write(b)
	if flushErr := c.cork.flush(); flushErr != nil {
		return 0, flushErr
	}
	return n, err
}

// A cork collects writes while it holds a buffer. It has a lock because reading a
// TLS connection can write to it too.
type cork struct {
	net.Conn
	mu   sync.Mutex
	held *[]byte
}

func (c *cork) hold(buffer *[]byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held, *buffer = buffer, (*buffer)[:0]
}

func (c *cork) Write(b []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held == nil {
		return c.Conn.Write(b)
	}
	*c.held = append(*c.held, b...)
	return len(b), nil
}

func (c *cork) flush() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, err := c.Conn.Write(*c.held)
	c.held = nil
	return err
}

// A Deadline keeps a connection's deadline about the same time ahead. Moving one
// costs as much as reading a small frame, so it is moved only now and then.
type Deadline struct{ moved time.Time }

// Extend calls set with a time that is patience away, unless it just did.
func (d *Deadline) Extend(set func(time.Time) error, patience time.Duration) error {
	const slack = 100 * time.Millisecond
	if time.Since(d.moved) < slack {
		return nil
	}
	d.moved = time.Now()
	return set(d.moved.Add(patience + slack))
}
