package client

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/eventset"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// GroupOptions say which group to join, and how. Only Name is required.
type GroupOptions struct {
	// Name is that of one of the client's own groups, which is made if need be, or "OWNER/NAME"
	// for the group of another identity that has named this one among its Members.
	Name string
	// Since is how far back a new group starts. Zero is now.
	Since time.Duration
	// Start, if set, is the time at which a new group starts, in place of Since.
	Start time.Time
	// Attempts is how often a job may fail before it is set aside. It is the group's, so only its
	// owner sets it. Zero leaves it as it is, which at first is 5.
	Attempts int
	// Members are the names or ids of the other identities that may join. Only the owner sets them.
	// Nil leaves them as they are, and an empty slice removes all.
	Members []string
	// Lease is how long this member has for a job, from Next or from [Job.Extend]. Zero is 30 seconds.
	Lease time.Duration
	// InFlight is how many jobs this member may hold at once, up to 256. Zero is 1.
	InFlight int
	// Spam says which suspect events to take. It must be the same for all members.
	Spam Spam
}

// A Group is one membership of a worker group. Each event of the group goes to one member as a
// [Job], and again to any member if that one fails, dies or lets its lease run out. A job is asked
// for only while [Group.Next] waits, so none queues behind a busy member. A Group is safe for concurrent use.
type Group struct {
	client       *Client
	registration *registration
	filter       *filter.Filter
	join         wire.Join
	lease        time.Duration
	inFlight     int
	changed      async.Broadcast
	verified     atomic.Pointer[[]byte] // the last signed header that was, which the next job often has too

	mu       sync.Mutex // comes after registrations.mu
	round    groupRound
	joinDue  bool
	joined   bool // at any time so far
	toldAway bool // that the group's home is out of reach
	waiters  int
	held     map[eventset.ID]*Job
	arrived  []*Job // held, and not yet returned by Next
	gaps     []groupGap
	outcomes []*jobOutcome // that are not known to be saved, in order
	err      error         // why it is over
}

// Join makes the client a member of a worker group on a retained type, and returns once that is so.
// A group has one type and filter, and refuses any other. It keeps its place while no member runs.
func (c *Client) Join(ctx context.Context, eventType, filterText string, options GroupOptions) (*Group, error) {
	g, err := c.newGroup(eventType, filterText, options)
	if err != nil {
		return nil, err
	}
	if err := c.registrations.open(ctx, g.registration, c.interrupted); err != nil {
		return nil, err
	}
	g.mu.Lock()
	for !g.joined && g.err == nil && ctx.Err() == nil {
		g.awaitChange(ctx)
	}
	joined, err := g.joined, g.err
	g.mu.Unlock()
	if !joined {
		c.registrations.close(g.registration)
		return nil, cmp.Or(err, c.interrupted(ctx))
	}
	return g, nil
}

func (c *Client) newGroup(eventType, filterText string, o GroupOptions) (*Group, error) {
	f, err := parseSelection(eventType, filterText)
	if err != nil {
		return nil, err
	}
	spam, err := o.Spam.onWire()
	if err != nil {
		return nil, err
	}
	if o.InFlight < 0 || o.InFlight > wire.MaxInFlight {
		return nil, refuse(wire.Invalid, "a member cannot hold %d jobs at once; let it hold 1 to %d", o.InFlight, wire.MaxInFlight)
	}
	g := &Group{client: c, filter: f, lease: cmp.Or(o.Lease, wire.DefaultLease), inFlight: max(1, o.InFlight), held: map[eventset.ID]*Job{}}
	g.join = wire.Join{
		Name: o.Name, LeaseMS: cmp.Or(g.lease.Milliseconds(), 1), SinceMS: max(0, o.Since.Milliseconds()), Start: stampOf(o.Start), Attempts: o.Attempts, Members: o.Members,
	}
	if r := g.join.Check(); r != nil {
		return nil, refusalOf(r)
	}
	g.registration = &registration{kind: pla.KindSubscription, eventType: eventType, text: f.String(), spam: spam, group: g}
	return g, nil
}

// awaitChange needs g.mu, and lets go of it meanwhile.
func (g *Group) awaitChange(ctx context.Context) {
	changed := g.changed.Next()
	g.mu.Unlock()
	defer g.mu.Lock()
	select {
	case <-changed:
	case <-ctx.Done():
	}
}

// Next waits for a job, and first for room if the member holds [GroupOptions.InFlight] already. After
// a [*Gap] or the end of ctx it can be called again; any other error is why the membership is over.
func (g *Group) Next(ctx context.Context) (*Job, error) {
	for {
		j, err := g.take(ctx)
		if err != nil {
			return nil, err
		}
		if r := j.verify(); r != nil {
			j.report(wire.JobFailed, r.Error())
			return nil, &Gap{Events: 1, Cause: r}
		}
		if g.filter.Match(j.Event, j.Publisher.Signer()) {
			return j, nil
		}
		j.report(wire.JobDone, "") // another organisation's relay matches names more widely
	}
}

func (g *Group) take(ctx context.Context) (*Job, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waiters++
	defer func() { g.waiters-- }()
	for g.err == nil && ctx.Err() == nil {
		if len(g.gaps) > 0 {
			return nil, g.popGap()
		}
		if len(g.arrived) > 0 {
			j := g.arrived[0]
			g.arrived = g.arrived[1:]
			return j, nil
		}
		g.askForJobs()
		g.awaitChange(ctx)
	}
	return nil, cmp.Or(g.err, ctx.Err())
}

// All yields what [Group.Next] returns, until the first error that is not a gap. That error is
// yielded too, unless it is [ErrClosed].
func (g *Group) All(ctx context.Context) iter.Seq2[*Job, error] {
	return func(yield func(*Job, error) bool) {
		for {
			j, err := g.Next(ctx)
			if isEnd(err) || !yield(j, err) || err != nil && !errors.Is(err, ErrGap) {
				return
			}
		}
	}
}

// CaughtUp reports whether the group has handed out, at least once, all that the logs held when
// this member joined. It turns false while the group is out of reach.
func (g *Group) CaughtUp() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.round.caughtUp && g.err == nil && len(g.arrived)+len(g.gaps) == 0
}

// Lease returns how long the member has for a job, from Next or from [Job.Extend].
func (g *Group) Lease() time.Duration { return g.lease }

// Close leaves the group, which stays. The jobs that the member holds go to others, and lose no
// attempt. Close waits up to two seconds for the group to hear of that.
func (g *Group) Close() error {
	ctx, cancel := async.Timeout(context.Background(), closeGrace)
	defer cancel()
	g.mu.Lock()
	for g.err == nil && (len(g.held)+len(g.outcomes) > 0 || g.round.seenDue) && ctx.Err() == nil {
		for _, j := range g.held {
			g.report(j, wire.JobReleased, "")
			j.lose()
		}
		g.awaitChange(ctx)
	}
	g.mu.Unlock()
	g.client.registrations.close(g.registration)
	return nil
}
