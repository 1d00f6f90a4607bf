package balancer

import (
	"bufio"
	"bytes"
	"errors"
	"net"
	"syscall"
	"time"

	"github.com/pires/go-proxyproto"
)

// maxLine is the longest header of version 1. The library limits version 2 to 4 KiB.
const maxLine = 107

// errHealthCheck is for a balancer's own connection that ends before it has said anything.
var errHealthCheck = errors.New("a health check")

// A conn comes from a balancer's address. Its LocalAddr stays that of the socket.
type conn struct {
	net.Conn
	remote net.Addr
	direct bool   // it had no header
	ahead  []byte // what was read beyond the header
}

// IsDirect reports whether c came from a balancer's address with no header.
func IsDirect(c net.Conn) bool {
	fromBalancer, ok := c.(*conn)
	return ok && fromBalancer.direct
}

func readHeader(raw net.Conn) (*conn, error) {
	in := bufio.NewReaderSize(raw, 256)
	if raw.SetReadDeadline(time.Now().Add(headerTimeout)) != nil || !hasMore(in) {
		return nil, errHealthCheck
	}
	awaitLine(in)
	c := &conn{Conn: raw, remote: raw.RemoteAddr()}
	header, err := proxyproto.Read(in)
	switch {
	case errors.Is(err, proxyproto.ErrNoProxyProtocol):
		c.direct = true
	case err != nil:
		return nil, err
	case header.Command.IsProxy():
		if source, _, ok := header.TCPAddrs(); ok {
			c.remote = source
		}
	}
	// A check sends LOCAL, or in version 1 the balancer's own address. A client always speaks first.
	if addrOf(c.remote) == addrOf(raw.RemoteAddr()) && !hasMore(in) {
		return nil, errHealthCheck
	}
	if in.Buffered() > 0 {
		ahead, _ := in.Peek(in.Buffered()) // cannot fail
		c.ahead = bytes.Clone(ahead)
	}
	return c, raw.SetReadDeadline(time.Time{})
}

func hasMore(in *bufio.Reader) bool {
	_, err := in.Peek(1)
	return err == nil
}

// awaitLine waits for the whole of a version 1 header, which the library refuses if it comes in pieces.
func awaitLine(in *bufio.Reader) {
	for n := 1; n <= maxLine; n++ {
		start, err := in.Peek(n)
		if err != nil || start[n-1] == '\n' || !bytes.HasPrefix(proxyproto.SIGV1, start[:min(n, len(proxyproto.SIGV1))]) {
			return
		}
	}
}

func (c *conn) RemoteAddr() net.Addr { return c.remote }

func (c *conn) Read(b []byte) (int, error) {
	if c.ahead == nil {
		return c.Conn.Read(b)
	}
	n := copy(b, c.ahead)
	c.ahead = c.ahead[n:]
	if len(c.ahead) == 0 {
		c.ahead = nil
	}
	return n, nil
}

// SyscallConn lets a link set the socket's options.
func (c *conn) SyscallConn() (syscall.RawConn, error) {
	if socket, ok := c.Conn.(syscall.Conn); ok {
		return socket.SyscallConn()
	}
	return nil, errors.ErrUnsupported
}
