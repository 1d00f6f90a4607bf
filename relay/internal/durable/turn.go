package durable

import (
	"cmp"
	"context"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
)

// slice is how long one identity keeps a processor while it catches up.
const slice = time.Millisecond

// A turn is an identity's right to read logs. An identity has one however many subscriptions it
// has, and waits with it for a processor, so identities get equal time. A nil turn never waits.
type turn struct {
	slots chan struct{}
	own   chan struct{}
	began time.Time
	since time.Time // when it got its processor; zero while it has none
}

// A queueKey names a semaphore.
type queueKey struct {
	holder identity.ID // a subscriber, or a relay that fetches; zero for all subscribers together
	from   identity.ID // the relay from which pages are fetched; zero for a turn
	heads  bool        // a relay has a second turn, for its heads
	values bool        // for the current values that a subscriber is being sent
}

// queue returns a semaphore with some places, which lasts until its last user has released it.
func (s *Service) queue(key queueKey, places int) (_ chan struct{}, release func()) {
	return s.queues.use(key, func() (chan struct{}, func(context.Context)) { return make(chan struct{}, places), nil })
}

// takeTurn returns nil if ctx ends first.
func (s *Service) takeTurn(ctx context.Context, own chan struct{}) *turn {
	if !async.Acquire(ctx, own) {
		return nil
	}
	return &turn{slots: s.slots, own: own}
}

// work comes before each step that takes time. It reports false once ctx has ended.
func (t *turn) work(ctx context.Context) bool {
	if t == nil || !t.since.IsZero() && time.Since(t.since) < slice {
		return ctx.Err() == nil
	}
	t.pause()
	if !async.Acquire(ctx, t.slots) {
		return false
	}
	t.since = time.Now()
	t.began = cmp.Or(t.began, t.since)
	return true
}

// pause gives up the processor, before a wait.
func (t *turn) pause() {
	if t != nil && !t.since.IsZero() {
		t.since = time.Time{}
		<-t.slots
	}
}

// over reports whether the identity's other readers should have the turn.
func (t *turn) over() bool { return !t.began.IsZero() && time.Since(t.began) >= slice }

func (t *turn) end() {
	t.pause()
	<-t.own
}
