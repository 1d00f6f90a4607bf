package proxy

import (
	"context"
	"crypto/rand"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	maxMemberships = 32
	maxHeld        = 1024
	// linger is how long an unused membership stays, and a job can be acknowledged past its lease.
	linger     = 30 * time.Second
	sweepEvery = 5 * time.Second
)

// groups are one identity's memberships and jobs, which outlast the requests that took them.
// They need nothing else of the proxy.
type groups struct {
	connect func(context.Context) (*client.Client, error)
	deliver func(*client.Message) *delivery // which lets a request be answered
	timeout time.Duration
	joining singleflight.Group

	mu      sync.Mutex
	joined  map[string]*membership // by the key of its terms; nil while it is being joined
	held    map[string]*heldJob    // by a random name
	waiting int                    // requests that may each add a job
}

// terms are what a request says of its group. Those with one key share a membership.
type terms struct {
	key, eventType, filter string
	options                client.GroupOptions
}

type membership struct {
	*client.Group
	key   string
	users int
	until time.Time // no job of it is held past this
}

type heldJob struct {
	*client.Job
	of    *membership
	until time.Time
}

func newGroups(connect func(context.Context) (*client.Client, error), deliver func(*client.Message) *delivery, timeout time.Duration) *groups {
	return &groups{connect: connect, deliver: deliver, timeout: timeout, joined: map[string]*membership{}, held: map[string]*heldJob{}}
}

// use returns a membership that stays, with room for a job, until unuse.
func (g *groups) use(running context.Context, t terms) (*membership, error) {
	ctx, cancel := async.Timeout(running, g.timeout)
	defer cancel()
	c, err := g.connect(ctx)
	for err == nil {
		var m *membership
		if m, err = g.enter(t.key); m != nil || err != nil {
			return m, err
		}
		_, err, _ = g.joining.Do(t.key, func() (any, error) { return nil, g.join(ctx, c, t) })
	}
	return nil, err
}

// enter returns nil if the group has yet to be joined.
func (g *groups) enter(key string) (*membership, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.held)+g.waiting >= maxHeld {
		return nil, failf(http.StatusTooManyRequests, "busy", "this identity holds %d jobs already; acknowledge or fail some, or try again", maxHeld)
	}
	m := g.joined[key]
	if m != nil {
		m.users++
		g.waiting++
	}
	return m, nil
}

func (g *groups) join(ctx context.Context, c *client.Client, t terms) error {
	g.mu.Lock()
	exists, full := g.joined[t.key] != nil, len(g.joined) >= maxMemberships
	if !exists && !full {
		g.joined[t.key] = nil
	}
	g.mu.Unlock()
	if exists {
		return nil
	} else if full {
		return failf(http.StatusTooManyRequests, "busy", "this identity is in %d groups already, counting each set of parameters; use fewer, or try again later", maxMemberships)
	}
	t.options.InFlight = wire.MaxInFlight
	group, err := c.Join(ctx, t.eventType, t.filter, t.options)
	g.mu.Lock()
	defer g.mu.Unlock()
	if err != nil {
		delete(g.joined, t.key)
		return err
	}
	g.joined[t.key] = &membership{Group: group, key: t.key, until: time.Now().Add(linger)}
	return nil
}

func (g *groups) unuse(m *membership) {
	g.mu.Lock()
	defer g.mu.Unlock()
	m.users--
	g.waiting--
	m.until = time.Now().Add(m.Lease() + linger)
}

// leave is for a membership that is over. The next request joins anew.
func (g *groups) leave(m *membership) {
	g.mu.Lock()
	if g.joined[m.key] == m {
		delete(g.joined, m.key)
	}
	g.mu.Unlock()
	_ = m.Close() // Next has given the error
}

// leaveAll forgets the memberships of a group that has been deleted, which has ended them.
func (g *groups) leaveAll(name string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.joined, func(key string, m *membership) bool { return m != nil && strings.HasPrefix(key, name+"?") })
}

// hold returns the name by which a job is found.
func (g *groups) hold(m *membership, j *client.Job) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	name := rand.Text()
	g.held[name] = &heldJob{j, m, time.Now().Add(m.Lease() + linger)}
	return name
}

// find returns nil for a name that is unknown. It keeps the job for another lease.
func (g *groups) find(name string) *client.Job {
	g.mu.Lock()
	defer g.mu.Unlock()
	j := g.held[name]
	if j == nil {
		return nil
	}
	j.until = time.Now().Add(j.of.Lease() + linger)
	j.of.until = j.until
	return j.Job
}

func (g *groups) holds(name string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.held[name] != nil
}

func (g *groups) inAny() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.joined) > 0
}

func (g *groups) forget(name string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.held, name)
}

// start drops what callers abandon, until stop. That is for when no request is left, and gives back all jobs.
func (g *groups) start() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var sweeping sync.WaitGroup
	sweeping.Go(func() {
		for async.Sleep(ctx, sweepEvery) {
			g.sweep(time.Now())
		}
	})
	return func() {
		cancel()
		sweeping.Wait()
		g.sweep(time.Now().Add(2 * wire.MaxLease))
	}
}

func (g *groups) sweep(now time.Time) {
	var leaving sync.WaitGroup
	defer leaving.Wait()
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.held, func(_ string, j *heldJob) bool { return now.After(j.until) })
	for key, m := range g.joined {
		if m != nil && m.users == 0 && now.After(m.until) {
			delete(g.joined, key)
			leaving.Go(func() { _ = m.Close() }) // there is nobody to tell
		}
	}
}
