package groups

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

const (
	// countWait is how long a description waits for the count.
	countWait = time.Second
	// countLife is how long a count is kept up once it has reached the end. It is then made anew, since events expire.
	countLife = 5 * time.Minute
)

// A counter counts the events that a group has had no room to read. It runs only once somebody has asked.
type counter struct {
	everRead int // the group's, when it began
	events   atomic.Int64
	done     chan struct{}
	caughtUp func()
}

// describe leaves the filter and the members out unless it is in full.
func (g *group) describe(full bool) *admin.Group {
	c := g.counter()
	counting := false
	if c != nil {
		select {
		case <-c.done:
		case <-time.After(countWait):
			counting = true
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	d := g.definition
	info := &admin.Group{
		Owner: g.entry.Owner, Name: g.entry.Name, Type: g.entry.Type, Attempts: d.Attempts, Home: g.server.self().Name(), Workers: len(g.workers), Counting: counting,
	}
	if full {
		info.Filter, info.Members = g.filterText(d), d.Members
	}
	for w := range g.workers {
		info.InFlight += len(w.held)
	}
	info.Waiting = len(g.jobs) - info.InFlight
	if c != nil {
		info.Waiting += max(0, int(c.events.Load())-(g.everRead-c.everRead))
	}
	for _, dead := range g.dead.all {
		if g.isAside(dead) {
			info.SetAside++
		}
	}
	for j := range g.open {
		if g.spent(j) {
			info.NoRoom++
		}
	}
	return info
}

// counter returns nil if the group has read all that there is.
func (g *group) counter() *counter {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.caughtUp && len(g.fresh) < maxFresh/4 && g.freshBytes < maxFreshBytes/4 { // it reads on at a half
		return nil
	}
	if g.count != nil {
		return g.count
	}
	from := maps.Clone(g.cursor)
	for _, p := range g.read {
		from.advance(p)
	}
	ctx, cancel := context.WithCancel(g.ctx)
	c := &counter{everRead: g.everRead, done: make(chan struct{})}
	c.caughtUp = sync.OnceFunc(func() {
		close(c.done)
		time.AfterFunc(countLife, cancel)
	})
	g.count = c
	g.server.spawn(func() {
		defer cancel()
		_ = g.readLogs(ctx, from.cursor(g.since), c) // the group's own reader reports a failure
		g.locked(func() { g.count = nil })
	})
	return c
}

// These make a counter a durable.Sink.

func (c *counter) Deliver(_ wire.Position, _ *identity.Credential, packet []byte, _ wire.Mark) {
	if _, events, err := pla.Peek(packet); err == nil {
		c.events.Add(int64(events))
	}
}

func (c *counter) CaughtUp()                    { c.caughtUp() }
func (*counter) Pass(wire.Position)             {}
func (*counter) Gap(*wire.Refusal, int)         {}
func (*counter) Ended()                         {}
func (*counter) Ready() bool                    { return true }
func (*counter) Await(ctx context.Context) bool { return ctx.Err() == nil }
