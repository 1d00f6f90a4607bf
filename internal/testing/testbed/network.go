package testbed

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"testing"
)

// A Network carries connections to one address, where listeners may come and go.
type Network interface {
	Listen(t testing.TB) net.Listener
	// Dial connects from the given address, or from loopback if that is "".
	Dial(ctx context.Context, from string) (net.Conn, error)
}

// Loopback returns a network of real TCP sockets. Addresses must be in 127.0.0.0/8.
func Loopback() Network { return &loopback{address: "127.0.0.1:0"} }

type loopback struct {
	mu      sync.Mutex
	address string
}

func (n *loopback) Listen(t testing.TB) net.Listener {
	n.mu.Lock()
	defer n.mu.Unlock()
	ln, err := net.Listen("tcp", n.address)
	Check(t, err)
	n.address = ln.Addr().String()
	return ln
}

func (n *loopback) Dial(ctx context.Context, from string) (net.Conn, error) {
	n.mu.Lock()
	address := n.address
	n.mu.Unlock()
	return (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}).DialContext(ctx, "tcp", address)
}

// Memory returns a network of in-memory pipes, for use with testing/synctest. Its
// addresses are only labels.
func Memory() Network { return new(memory) }

type memory struct {
	mu       sync.Mutex
	listener *pipeListener
}

func (n *memory) Listen(testing.TB) net.Listener {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.listener = &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	return n.listener
}

func (n *memory) Dial(ctx context.Context, from string) (net.Conn, error) {
	n.mu.Lock()
	ln := n.listener
	n.mu.Unlock()
	if from == "" {
		from = "127.0.0.1"
	}
	near, far := net.Pipe()
	select {
	case ln.conns <- pipeConn{far, net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.MustParseAddr(from), 1))}:
		return near, nil
	case <-ln.closed:
		return nil, syscall.ECONNREFUSED
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

type pipeConn struct {
	net.Conn
	remote net.Addr
}

func (c pipeConn) RemoteAddr() net.Addr { return c.remote }
