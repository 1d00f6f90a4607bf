package meshtest

import (
	"context"
	"crypto/tls"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	latency = 2 * time.Millisecond
	// inTransit is how many frames a cable holds, as the buffers of sockets would.
	inTransit = 16
)

// A cable carries the connections between two relays. It has the keys of both, so that a
// test can read their frames, and drop some as if their sender had.
type cable struct {
	mu     sync.Mutex
	ends   []net.Conn
	calls  int
	broken bool
	rate   int // bytes a second, or 0 for no limit
	drops  func(f frame) bool
	frames []frame // other than events
}

type frame struct {
	from string
	call int // which connection it was on
	at   time.Time
	kind wire.Kind
	body []byte
}

func (c *cable) change(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

// cut closes the connections, and refuses new ones.
func (c *cable) cut() {
	c.change(func() {
		for _, end := range c.ends {
			end.Close()
		}
		c.broken, c.ends = true, nil
	})
}

func (c *cable) mend()                       { c.change(func() { c.broken, c.drops = false, nil }) }
func (c *cable) drop(which func(frame) bool) { c.change(func() { c.drops = which }) }
func (c *cable) limit(rate int)              { c.change(func() { c.rate = rate }) }

// hangUp is the kind of frame that stands for the end of a connection.
const hangUp wire.Kind = 0

// mute loses everything, even the news that one end has hung up.
func (c *cable) mute() { c.drop(func(frame) bool { return true }) }

func (c *cable) connections() (calls int) {
	c.change(func() { calls = c.calls })
	return calls
}

func (c *cable) carried(from string, kind wire.Kind) (frames []frame) {
	c.change(func() { frames = slices.Clone(c.frames) })
	return slices.DeleteFunc(frames, func(f frame) bool { return f.from != from || f.kind != kind })
}

// connect returns the caller's end of a new connection.
func (c *cable) connect(ctx context.Context, running *sync.WaitGroup, caller, callee *node) (net.Conn, error) {
	c.mu.Lock()
	broken := c.broken
	c.mu.Unlock()
	if broken {
		return nil, syscall.ECONNREFUSED
	}
	far, err := callee.Network.Dial(ctx, "")
	if err != nil {
		return nil, err
	}
	given, near := net.Pipe()
	call := 0
	c.change(func() { c.calls, c.ends, call = c.calls+1, append(c.ends, near, far), c.calls+1 })
	caller.w.mu.Lock() // a test may give a node a new key
	toCaller, toCallee := tls.Server(near, tlsOf(callee.Identity)), tls.Client(far, tlsOf(caller.Identity))
	caller.w.mu.Unlock()
	c.carry(running, frame{from: caller.name, call: call}, toCaller, toCallee)
	c.carry(running, frame{from: callee.name, call: call}, toCallee, toCaller)
	return given, nil
}

func tlsOf(id *identity.Identity) *tls.Config {
	config, err := id.TLSConfig()
	if err != nil {
		panic(err)
	}
	return config
}

func (c *cable) carry(running *sync.WaitGroup, f frame, from, to *tls.Conn) {
	queue := make(chan frame, inTransit)
	running.Go(func() {
		defer close(queue)
		for err := error(nil); err == nil; {
			if f.kind, f.body, err = wire.ReadFrame(from, wire.MaxBody); err != nil {
				f.kind, f.body = hangUp, nil
			}
			if f.at = time.Now(); c.passes(f) {
				queue <- f
			}
		}
	})
	running.Go(func() {
		for f := range queue {
			time.Sleep(max(0, time.Until(f.at.Add(latency))) + c.timeFor(f))
			if f.kind == hangUp {
				to.NetConn().Close()
			} else {
				_, _ = to.Write(wire.AppendFrame(nil, f.kind, f.body)) // the reader of that end sees it fail too
			}
		}
	})
}

func (c *cable) passes(f frame) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f.kind != wire.KindDeliver {
		c.frames = append(c.frames, f)
	}
	return c.drops == nil || !c.drops(f)
}

func (c *cable) timeFor(f frame) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.rate == 0 || c.broken {
		return 0
	}
	return time.Duration(len(f.body)) * time.Second / time.Duration(c.rate)
}
