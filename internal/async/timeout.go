package async

import (
	"context"
	"errors"
	"sync"
	"time"
)

// timeoutParts is how many parts a timeout is waited out in. A pause uses up at most one.
const timeoutParts = 10

// Timeout is [context.WithTimeout] for waiting on another party. Time in which this process did
// not run, as when it was stopped, is not the other's fault and hardly counts.
func Timeout(parent context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	t := &timeout{parent: parent, part: d / timeoutParts, partsLeft: timeoutParts}
	t.Context, t.cancel = context.WithCancelCause(parent)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.timer = time.AfterFunc(t.part+d%timeoutParts, t.endPart)
	return t, t.stop
}

type timeout struct {
	context.Context
	cancel context.CancelCauseFunc
	parent context.Context
	part   time.Duration

	mu        sync.Mutex
	timer     *time.Timer
	partsLeft int
}

func (t *timeout) endPart() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.partsLeft--
	if t.partsLeft == 0 {
		t.cancel(context.DeadlineExceeded)
	} else if t.Err() == nil {
		t.timer.Reset(t.part)
	}
}

func (t *timeout) stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cancel(nil)
	t.timer.Stop()
}

func (t *timeout) Err() error {
	err := t.Context.Err()
	if err != nil && errors.Is(context.Cause(t.Context), context.DeadlineExceeded) {
		return context.DeadlineExceeded
	}
	return err
}

// Value hides the inner context, or those derived from this one would take their error from it.
func (t *timeout) Value(key any) any { return t.parent.Value(key) }
