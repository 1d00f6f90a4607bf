package groups

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/eventset"
	"github.com/weir-relay/weir/internal/lru"
	"github.com/weir-relay/weir/internal/wire"
)

// A group is one at its home. Its jobs wait in fresh, in the order of reading. The cursor passes
// each as it leaves there, and from then until it is finished it is open.
type group struct {
	server  *server
	entry   entry
	ctx     context.Context
	stop    context.CancelCauseFunc
	stopped chan struct{}
	wake    chan struct{} // there is something to save, or due is earlier
	room    async.Broadcast

	mu         sync.Mutex
	definition *definition
	owner      *identity.Credential // nil if its chain no longer verifies
	stopRead   context.CancelFunc   // has the logs read anew
	caughtUp   bool                 // the reader has been
	delayed    *wire.Refusal        // why a log was last out of reach
	count      *counter
	readWith   *string // the text of the filter, once the logs are read
	// idle is since when the group of a shared subscription has had no member, or zero.
	idle, checkAt time.Time

	since        int64
	cursor, read positions
	jobs         map[eventset.ID]*job // all that are not finished
	fresh        []*job
	freshIn      map[wire.LogID]int
	freshBytes   int
	everRead     int           // how many events have come that the cursor had not passed
	open         map[*job]bool // true after a start, until the reader has found it again
	openBytes    int
	missing      int // how many of open are true
	ready        []*job
	timed        map[*job]bool // those with a lease, or that wait for their next attempt
	due          time.Time     // no later than any of them

	// finished tells the second copy of an event. recent is what its record lacks.
	finished, recent eventset.Set
	// unchecked has the acks for unread events, with the grants of those who gave them.
	unchecked lru.Cache[eventset.ID, identity.Scope]

	workers map[*worker]bool
	wanting []*worker // in the order of their turns
	drained int       // how many workers have been told that it has caught up

	gaps             []wire.GroupGap
	lastGap, toldGap uint64
	withheld         map[wire.Reason]int // jobs, until the end of a dispatch

	dead deadJobs
	unsaved
}

// run returns once the group has stopped.
func (g *group) run() {
	defer close(g.stopped)
	var reading sync.WaitGroup
	reading.Go(g.follow)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for armed := (time.Time{}); g.ctx.Err() == nil; {
		select {
		case <-g.ctx.Done():
		case <-g.wake:
		case <-timer.C:
			armed = time.Time{}
		}
		due := g.tick(time.Now())
		if !due.IsZero() && !due.Equal(armed) {
			timer.Reset(time.Until(due))
			armed = due
		}
		g.gather()
		if !g.save() && async.Sleep(g.ctx, saveRetry) {
			async.Wake(g.wake)
		}
	}
	reading.Wait()
	g.finishUp()
}

func (g *group) finishUp() {
	why, deleted := errors.AsType[*wire.Refusal](context.Cause(g.ctx))
	if !deleted {
		why = errNoServer
		g.locked(func() { g.dirty = g.dirty || !g.moved.IsZero() })
		g.save()
	}
	g.locked(func() {
		for w := range g.workers {
			g.dismiss(w, why)
		}
	})
}

func (g *group) locked(f func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f()
}

// tick does what time has made due, and returns when that is next.
func (g *group) tick(now time.Time) time.Time {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.moved.IsZero() && !now.Before(g.moved.Add(progressEvery)) {
		g.dirty, g.moved = true, time.Time{}
	}
	if !g.due.IsZero() && !now.Before(g.due) {
		g.due = time.Time{}
		for j := range g.timed {
			switch {
			case now.Before(j.due):
				g.due = async.Earlier(g.due, j.due)
			case j.holder != nil:
				j.holder.tell(&wire.News{Lost: []eventset.ID{j.id}})
				g.fail(j, "its lease ran out", 0)
			default:
				g.requeue(j)
			}
		}
		g.dispatch()
	}
	due := async.Earlier(g.due, g.endIfIdle(now))
	if g.moved.IsZero() {
		return due
	}
	return async.Earlier(due, g.moved.Add(progressEvery))
}

// positions has one for each log.
type positions map[wire.LogID]wire.Position

// passed reports whether an event lies before its log's position.
func (ps positions) passed(at wire.Position) bool {
	p, has := ps[at.Log]
	return has && at.Before(p)
}

func (ps positions) advance(to wire.Position) (moved bool) {
	p, has := ps[to.Log]
	if has && !p.Before(to) || !has && len(ps) >= wire.MaxPositions {
		return false
	}
	ps[to.Log] = to
	return true
}

func (ps positions) cursor(since int64) wire.Cursor {
	c := wire.Cursor{Since: since}
	for _, p := range ps {
		c.Positions = append(c.Positions, p)
	}
	return c
}

func after(at wire.Position) wire.Position {
	at.Event++
	return at
}
