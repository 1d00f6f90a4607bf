package modeltest

import (
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

const (
	latency = 2 * time.Millisecond
	// inTransit is how many writes a line holds, as the buffers of sockets would.
	inTransit = 64
)

// A route is who calls whom, by name.
type route struct{ from, to string }

// A network carries calls along the routes that are open.
type network struct {
	relays   map[string]tb.Network
	carrying sync.WaitGroup

	mu    sync.Mutex
	open  map[route]bool
	lines []*line
}

// A line is one connection.
type line struct {
	route
	opened                 time.Time
	near, far              net.Conn
	losesCalls, losesReply atomic.Bool
	ended                  atomic.Bool
}

func (l *line) end() {
	l.ended.Store(true)
	l.near.Close()
	l.far.Close()
}

func (n *network) dialer(from string) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, _, address string) (net.Conn, error) {
		to, _, err := net.SplitHostPort(address)
		if err != nil {
			return nil, err
		}
		return n.connect(ctx, route{from, to})
	}
}

func (n *network) connect(ctx context.Context, r route) (net.Conn, error) {
	if !n.isOpen(r) {
		return nil, syscall.ECONNREFUSED
	}
	far, err := n.relays[r.to].Dial(ctx, "")
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.open[r] {
		far.Close()
		return nil, syscall.ECONNREFUSED
	}
	given, near := net.Pipe()
	l := &line{route: r, opened: time.Now(), near: near, far: far}
	n.lines = append(n.lines, l)
	n.carry(l, near, far, &l.losesCalls)
	n.carry(l, far, near, &l.losesReply)
	return given, nil
}

func (n *network) carry(l *line, from, to net.Conn, loses *atomic.Bool) {
	type write struct {
		data []byte
		due  time.Time
	}
	queue := make(chan write, inTransit)
	n.carrying.Go(func() {
		defer close(queue)
		for buffer := make([]byte, 4096); ; {
			size, err := from.Read(buffer)
			if err != nil {
				return
			}
			queue <- write{slices.Clone(buffer[:size]), time.Now().Add(latency)}
		}
	})
	n.carrying.Go(func() {
		for w := range queue {
			time.Sleep(time.Until(w.due))
			if !loses.Load() {
				_, _ = to.Write(w.data) // the reader of that end sees it fail too
			}
		}
		if !loses.Load() {
			l.end()
		}
	})
}

func (n *network) isOpen(r route) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.open[r]
}

// set opens or closes a route to new calls, and does something to the lines that it has.
func (n *network) set(r route, open bool, each func(*line)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.open[r] = open
	for _, l := range n.lines {
		if l.route == r {
			each(l)
		}
	}
}

func (n *network) cut(r route) { n.set(r, false, (*line).end) }

// mute loses everything, even the news that one end has hung up.
func (n *network) mute(r route) {
	n.set(r, false, func(l *line) {
		l.losesCalls.Store(true)
		l.losesReply.Store(true)
	})
}

func (n *network) loseReplies(r route) {
	n.set(r, true, func(l *line) { l.losesReply.Store(true) })
}

// mend opens a route. A line that has lost bytes is of no more use.
func (n *network) mend(r route) {
	n.set(r, true, func(l *line) {
		if l.losesReply.Load() {
			l.end()
		}
	})
}

// steady reports whether a route has had a sound line for a time.
func (n *network) steady(r route, d time.Duration) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.ContainsFunc(n.lines, func(l *line) bool {
		return l.route == r && !l.ended.Load() && !l.losesReply.Load() && time.Since(l.opened) >= d
	})
}

func (n *network) close() {
	n.mu.Lock()
	for _, l := range n.lines {
		l.end()
	}
	n.mu.Unlock()
	n.carrying.Wait()
}

// routesOf returns the open routes to and from a relay.
func (n *network) routesOf(name string) (routes []route) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for r, open := range n.open {
		if open && (r.from == name || r.to == name) {
			routes = append(routes, r)
		}
	}
	return routes
}
