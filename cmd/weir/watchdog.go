package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weir-relay/weir/client"
)

var errIdle = errors.New("idle")

// A watchdog ends a subscription after --idle without an event or --timeout without
// a relay. Neither an outage nor a slow reader of the output counts as idle.
type watchdog struct {
	retryNotes
	idle, timeout duration
	cancel        context.CancelCauseFunc

	mu      sync.Mutex
	timer   *time.Timer // nil until the subscription begins
	outage  error
	waiting bool
}

func (w *watchdog) start() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(time.Hour, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.outage != nil {
			w.cancel(w.timeout.explain(fmt.Errorf("%w: %w", w.outage, context.DeadlineExceeded)))
		} else if w.waiting && w.idle > 0 {
			w.cancel(errIdle)
		}
	})
	w.outage = nil
	w.rearm()
}

func (w *watchdog) notify(err error) {
	w.retryNotes.notify(err)
	w.mu.Lock()
	defer w.mu.Unlock()
	changed := (err == nil) != (w.outage == nil)
	w.outage = err
	if changed && w.timer != nil {
		w.rearm()
	}
}

func (w *watchdog) setWaiting(waiting bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiting = waiting
	if w.outage == nil && w.idle > 0 {
		w.rearm()
	}
}

func (w *watchdog) rearm() {
	switch {
	case w.outage != nil && w.timeout > 0:
		w.timer.Reset(time.Duration(w.timeout))
	case w.outage == nil && w.waiting && w.idle > 0:
		w.timer.Reset(time.Duration(w.idle))
	default:
		w.timer.Stop()
	}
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
