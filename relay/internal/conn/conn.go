// Package conn is the one kind of connection under a relay's clients and links, by any protocol:
// with deadlines, a bounded queue, and an orderly end.
package conn

import (
	"bufio"
	"crypto/tls"
	"io"
	"net"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

// A Conn is a Socket that carries weir's frames over TLS.
type Conn struct {
	Socket
	// TLS is only for the greeting. Later frames go through Out and the methods of Conn.
	TLS *wire.Conn

	in     io.Reader
	header wire.Header
}

// New returns a Conn whose queue counts against quota. Call [Conn.StartTLS] next.
func New(raw net.Conn, quota *outbox.Quota) *Conn {
	c := new(Conn)
	c.Open(raw, quota, output{c})
	return c
}

// StartTLS takes [tls.Client] or [tls.Server] as side. It does no I/O.
func (c *Conn) StartTLS(config *tls.Config, side func(net.Conn, *tls.Config) *tls.Conn) {
	c.TLS = wire.NewConn(c.raw, config, side)
	c.in = c.TLS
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

// Close closes an ended connection, after telling the peer why unless that is nil. What is
// queued is sent first only for [ErrShutdown].
func (c *Conn) Close(why *wire.Refusal) {
	if why == nil || !c.TLS.ConnectionState().HandshakeComplete {
		c.Abort()
		return
	}
	c.CloseAfter(wire.AppendMessage(nil, wire.KindClose, why), why == ErrShutdown, c.TLS.CloseWrite)
}

// output is a Conn as its outbox sees it.
type output struct{ *Conn }

func (c output) Write(b []byte) (int, error) {
	if err := c.AwaitWrite(); err != nil {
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
