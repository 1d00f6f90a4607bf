package wire

import (
	"net"
	"sync"
	"time"
)

// A Lifetime lets any goroutine stop a connection's reader, and keeps the first cause.
type Lifetime struct {
	raw  net.Conn
	done chan struct{}

	mu       sync.Mutex
	cause    error
	deadline Deadline
	patience time.Duration
}

// NewLifetime returns that of a connection that has just begun.
func NewLifetime(raw net.Conn) *Lifetime { return &Lifetime{raw: raw, done: make(chan struct{})} }

// End makes the reader stop.
func (l *Lifetime) End(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cause == nil {
		l.cause = cause
		close(l.done)
		_ = l.raw.SetReadDeadline(time.Unix(1, 0)) // fails only if already closed
	}
}

// Cause returns nil until the connection has been ended.
func (l *Lifetime) Cause() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.cause
}

// Done is closed by [Lifetime.End].
func (l *Lifetime) Done() <-chan struct{} { return l.done }

// AwaitFrame sets one deadline for the whole of the next frame, so that dripping bytes gains a peer no time.
func (l *Lifetime) AwaitFrame(patience time.Duration) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cause != nil {
		return l.cause
	}
	if patience != l.patience {
		l.patience, l.deadline = patience, Deadline{}
	}
	return l.deadline.Extend(l.raw.SetReadDeadline, patience)
}

// Pause waits for d, and reports false if the connection is ended first.
func (l *Lifetime) Pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-l.done:
		return false
	}
}

// HandOver offers the connection to another owner, unless it has been ended. Once take has
// succeeded the cause is given, and [Lifetime.End] leaves the connection alone.
func (l *Lifetime) HandOver(given error, take func() *Refusal) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cause == nil {
		if r := take(); r != nil {
			return r
		}
		l.cause = given
	}
	return l.cause
}
