// Package async paces and wakes goroutines that work in the background.
package async

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Wake signals whoever reads c, which has room for one value, unless that is already due. It never waits.
func Wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Sleep reports false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// NewPointer returns a pointer to v that one goroutine can replace while others read it.
func NewPointer[T any](v *T) *atomic.Pointer[T] {
	held := new(atomic.Pointer[T])
	held.Store(v)
	return held
}

// A Signal wakes every goroutine that watches it. The zero Signal has no watchers.
type Signal struct {
	mu       sync.Mutex
	watchers []chan struct{}
}

// Watch returns a channel that has a value after any [Signal.Notify] since it was last read.
// A watcher stays for as long as the Signal does.
func (s *Signal) Watch() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := make(chan struct{}, 1)
	s.watchers = append(s.watchers, c)
	return c
}

// Notify never waits for a watcher.
func (s *Signal) Notify() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.watchers {
		Wake(c)
	}
}

// A Broadcast wakes whoever waits at the time, however many come and go. The zero Broadcast is ready for use.
type Broadcast struct{ next atomic.Pointer[chan struct{}] }

// Next returns a channel that the next [Broadcast.Notify] closes.
func (b *Broadcast) Next() <-chan struct{} {
	for {
		if c := b.next.Load(); c != nil {
			return *c
		}
		b.next.CompareAndSwap(nil, new(make(chan struct{})))
	}
}

// Notify never waits.
func (b *Broadcast) Notify() {
	if c := b.next.Swap(nil); c != nil {
		close(*c)
	}
}

// Raise sets n to at least a value.
func Raise(n *atomic.Int64, to int64) {
	for old := n.Load(); old < to && !n.CompareAndSwap(old, to); {
		old = n.Load()
	}
}

// Earlier takes the zero time for never.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// At returns a channel that has a value at a time, or never if that is zero.
func At(t time.Time) <-chan time.Time {
	if t.IsZero() {
		return nil
	}
	return time.After(time.Until(t))
}

// Acquire takes a place in a semaphore, and reports false if ctx ends first.
func Acquire(ctx context.Context, places chan<- struct{}) bool {
	select {
	case places <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}
