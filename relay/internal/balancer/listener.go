// Package balancer takes the PROXY protocol from load balancers, so that the rest of a relay sees
// each client's own address.
package balancer

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/pires/go-proxyproto"
)

const (
	// places bounds the connections whose header is awaited. Each takes the place of the one that
	// came this many before it, which has had far longer than a balancer needs.
	places        = 1024
	headerTimeout = 5 * time.Second
)

// Setup says whose headers a listener believes.
type Setup struct {
	From []netip.Prefix
	// PassDirect accepts a connection from those addresses that has no header. See [IsDirect].
	PassDirect bool
	Log        *slog.Logger
}

// A listener reads each header in a goroutine of its own, where the library's would read it in
// the first call of RemoteAddr, and so hold up the caller's loop.
type listener struct {
	net.Listener
	Setup
	ctx      context.Context
	cancel   context.CancelFunc
	start    sync.Once
	running  sync.WaitGroup
	accepted chan accepted
}

type accepted struct {
	conn net.Conn
	err  error
}

// Listen wraps ln, unless it is nil or no balancer is named. Accept returns a balancer's connection
// once its header has been read. Close waits for all that the listener has started.
func Listen(ln net.Listener, setup Setup) net.Listener {
	if ln == nil || len(setup.From) == 0 {
		return ln
	}
	l := &listener{Listener: ln, Setup: setup, accepted: make(chan accepted)}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	return l
}

func (l *listener) Accept() (net.Conn, error) {
	l.start.Do(func() { l.running.Go(l.acceptAll) })
	select {
	case a := <-l.accepted:
		return a.conn, a.err
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.start.Do(func() {}) // so that nothing starts after the wait
	l.cancel()
	err := l.Listener.Close()
	l.running.Wait()
	return err
}

func (l *listener) acceptAll() {
	var displace [places]context.CancelFunc
	for place := 0; l.ctx.Err() == nil; {
		raw, err := l.Listener.Accept()
		if err != nil || !l.isBalancer(raw.RemoteAddr()) {
			l.hand(l.ctx, accepted{raw, err})
			continue
		}
		if displace[place] != nil {
			displace[place]()
		}
		ctx, cancel := context.WithCancel(l.ctx)
		displace[place], place = cancel, (place+1)%places
		l.running.Go(func() {
			defer cancel()
			l.await(ctx, raw)
		})
	}
}

func (l *listener) isBalancer(remote net.Addr) bool {
	addr := addrOf(remote)
	return slices.ContainsFunc(l.From, func(p netip.Prefix) bool { return p.Contains(addr) })
}

func addrOf(remote net.Addr) netip.Addr {
	parsed, _ := netip.ParseAddrPort(remote.String()) // a Unix socket has none, and is in no prefix
	return parsed.Addr().Unmap().WithZone("")
}

// await hands on a balancer's connection once it has a header, and otherwise closes it.
func (l *listener) await(ctx context.Context, raw net.Conn) {
	stop := context.AfterFunc(ctx, func() { raw.Close() })
	c, err := readHeader(raw)
	stop()
	switch {
	case errors.Is(err, errHealthCheck), l.ctx.Err() != nil:
	case ctx.Err() != nil:
		l.Log.Warn("closed a balancer's connection, since too many wait for their PROXY header", "address", raw.RemoteAddr(), "most", places)
	case err == nil && (!c.direct || l.PassDirect):
		l.hand(ctx, accepted{conn: c})
		return
	default:
		if err == nil {
			err = proxyproto.ErrNoProxyProtocol
		}
		l.Log.Warn("closed a connection from an address in --proxy-from that has no valid PROXY header; have the balancer send one, and connect through the balancer",
			"address", raw.RemoteAddr(), "port", l.Addr(), "error", err)
	}
	raw.Close()
}

func (l *listener) hand(ctx context.Context, a accepted) {
	select {
	case l.accepted <- a:
	case <-ctx.Done():
		if a.err == nil {
			a.conn.Close()
		}
	}
}
