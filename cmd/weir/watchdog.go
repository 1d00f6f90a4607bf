package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/async"
)

var errIdle = errors.New("idle")

// A watchdog ends a subscription after --idle without an event or --timeout without a relay.
// Neither an outage, a backlog nor a slow reader of the output counts as idle. It counts time
// in steps, so that a pause of this process counts for neither.
type watchdog struct {
	retryNotes
	idle, timeout duration

	mu                  sync.Mutex
	outage              error
	waiting             bool
	working             int // jobs under way
	quietFor, outageFor duration
}

// run returns why the subscription is to end, or nil once ctx has.
func (w *watchdog) run(ctx context.Context, c *client.Client, caughtUp func() bool) error {
	step := duration(time.Second)
	for _, limit := range []duration{w.idle, w.timeout} {
		if limit > 0 {
			step = max(duration(time.Millisecond), min(step, limit/20))
		}
	}
	for async.Sleep(ctx, time.Duration(step)) {
		if err := w.count(step, caughtUp()); err != nil {
			return err
		}
		// A relay that has frozen is quiet too.
		if w.isIdle() && c.Ping(ctx) == nil && w.isIdle() {
			return errIdle
		}
	}
	return nil
}

// count adds a step, and returns an error if the relay has been away for too long.
func (w *watchdog) count(step duration, caughtUp bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.quietFor += step
	if !caughtUp || !w.waiting || w.working > 0 {
		w.quietFor = 0
	}
	if w.outage == nil {
		return nil
	}
	w.quietFor = 0
	w.outageFor += step
	if w.timeout > 0 && w.outageFor > w.timeout {
		return w.timeout.explain(fmt.Errorf("%w: %w", w.outage, context.DeadlineExceeded))
	}
	return nil
}

func (w *watchdog) isIdle() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.idle > 0 && w.quietFor > w.idle
}

func (w *watchdog) notify(err error) {
	w.retryNotes.notify(err)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.outage, w.quietFor = err, 0
	if err == nil {
		w.outageFor = 0
	}
}

func (w *watchdog) setWaiting(waiting bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiting, w.quietFor = waiting, 0
}

// work keeps the time of one job from counting as idle.
func (w *watchdog) work() (done func()) {
	add := func(n int) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.working, w.quietFor = w.working+n, 0
	}
	add(1)
	return func() { add(-1) }
}

// retryNotes tells the user what is being waited out, without repeating itself.
type retryNotes struct {
	mu        sync.Mutex
	lastNoted map[string]time.Time // by reason
}

func (r *retryNotes) notify(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	refusal, ok := errors.AsType[*client.Refusal](err)
	switch {
	case !ok && r.lastNoted != nil:
		r.lastNoted = nil
		note("connected")
	case ok && time.Since(r.lastNoted[refusal.Reason]) > 30*time.Second:
		if r.lastNoted == nil {
			r.lastNoted = map[string]time.Time{}
		}
		r.lastNoted[refusal.Reason] = time.Now()
		note("waiting: %v", refusal)
	}
}
