package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir-relay/weir/internal/async"
)

const (
	// closeFlush is how long Close goes on sending.
	closeFlush = 3 * time.Second
	// closeGrace is how long the answers to packets already sent are then waited for.
	closeGrace = 2 * time.Second
)

// Close is [Client.Shutdown] with three seconds for what is still queued.
func (c *Client) Close() error {
	ctx, cancel := async.Timeout(context.Background(), closeFlush)
	defer cancel()
	return c.Shutdown(ctx)
}

// Shutdown ends the client and its subscriptions. It takes no more events, sends those that are
// queued until ctx ends, and waits up to two more seconds for their answers. Events that were not
// sent by then fail with [ErrClosed].
//
// It returns an error if any event has failed, now or earlier, and neither [Client.Flush],
// [Client.Publish] nor [Receipt.Wait] has said so. So nil means that no event was lost unnoticed.
func (c *Client) Shutdown(ctx context.Context) error {
	c.sendQueue.refuseMore()
	c.awaitAnswers(ctx)
	grace, cancel := async.Timeout(context.WithoutCancel(ctx), closeGrace)
	defer cancel()
	select {
	case <-c.sendQueue.quiesce():
	case <-c.done:
	case <-grace.Done():
	}
	c.stop()
	<-c.done
	err := c.sendQueue.takeUntold()
	if obstacle := c.lastRefusal.Load(); obstacle != nil && errors.Is(err, ErrClosed) {
		return fmt.Errorf("%w (%w)", err, obstacle)
	}
	return err
}

// failures are the failed events of a sendQueue, whose lock guards them.
type failures struct {
	first, last error // since the last Flush
	untold      int   // how many of them no caller has heard of
	round       int   // rises whenever callers have heard of all
}

// An outcome is an event's failure or its hold.
type outcome struct {
	err    error
	untold bool // it counts in failures.untold, if that is still in this round
	round  int
}

func (f *failures) add(err error) outcome {
	if f.first == nil {
		f.first = err
	}
	f.last = err
	f.untold++
	return outcome{err, true, f.round}
}

// told notes that a caller has heard of some events' failure.
func (q *sendQueue) told(outcomes []outcome) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := range outcomes {
		if o := &outcomes[i]; o.untold && o.round == q.failures.round {
			o.untold = false
			q.failures.untold--
		}
	}
}

func (q *sendQueue) takeFailure() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	first := q.failures.first
	q.failures = failures{round: q.failures.round + 1}
	return first
}

func (q *sendQueue) takeUntold() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	f := q.failures
	q.failures = failures{first: f.first, round: f.round + 1}
	if f.untold == 0 {
		return nil
	}
	return fmt.Errorf("the relay has not acknowledged %d of the events that were queued: %w", f.untold, f.last)
}
