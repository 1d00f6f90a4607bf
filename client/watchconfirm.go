package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/weir-relay/weir/internal/async"
)

// logsSettle is how long after a time a relay can say that its logs have no more up to then.
const logsSettle = time.Second

// A remainder is what the logs have that a watch has not had, from best to worst.
type remainder int

const (
	nothingRemains remainder = iota
	gapRemains
	logRemains // one is out of reach
	eventsRemain
)

// ask returns once every event up to a time has arrived, and says up to when that holds. Gaps
// keep it waiting for one window at most. The answer is then doubtful.
func (q *silence) ask(ctx context.Context, needed int64) confirmation {
	if until := stampOf(q.options.Until); until != 0 && until < needed {
		<-ctx.Done() // the watch ends first
		return confirmation{err: ctx.Err()}
	}
	limit := func(t time.Time) int64 { return async.Earlier(t, q.options.Until).UnixNano() }
	if !q.options.readsLogs() {
		upTo := limit(time.Now())
		return confirmation{upTo: upTo, err: q.client.awaitQueued(ctx)}
	}
	upTo := max(needed, limit(time.Now().Add(-logsSettle)))
	backoff := async.Backoff{First: firstBackoff, Max: maxBackoff}
	for {
		worst := nothingRemains
		for _, s := range q.sources {
			rest, err := q.remains(ctx, s.registration, upTo)
			if err != nil {
				return confirmation{err: err}
			}
			worst = max(worst, rest)
		}
		switch overdue := time.Now().Add(-q.window).UnixNano(); {
		case worst == nothingRemains:
			return confirmation{upTo: upTo}
		case worst == logRemains || worst == gapRemains && needed <= overdue:
			return confirmation{upTo: min(upTo, overdue), doubtful: true}
		case !backoff.Wait(ctx, 0):
			return confirmation{err: ctx.Err()}
		}
	}
}

// remains reads the logs from where a subscription's arrivals end up to a stamp.
func (q *silence) remains(ctx context.Context, reg *registration, upTo int64) (remainder, error) {
	rest, err := q.client.newSubscription(reg.eventType, reg.text, q.options.Spam)
	if err != nil {
		return 0, err
	}
	defer rest.Close()
	rest.registration.inbox.hintless.Store(true)
	q.client.registrations.mu.Lock()
	from := From{Position: plainPosition(reg.fetcher.received), Until: time.Unix(0, upTo)}
	q.client.registrations.mu.Unlock()
	err = q.client.follow(ctx, rest, from)
	if err == nil {
		_, err = rest.Next(ctx)
	}
	switch {
	case err == nil:
		return eventsRemain, nil
	case errors.Is(err, io.EOF):
		return nothingRemains, nil
	case errors.Is(err, ErrGap):
		return remainsAfter(ctx, rest, err), nil
	default:
		return 0, fmt.Errorf("cannot check the logs for an absence: %w", err)
	}
}

// remainsAfter looks for events behind a gap. No end comes while a log is out of reach, so it
// gives the others a moment, which also spaces out the questions.
func remainsAfter(ctx context.Context, rest *Subscription, err error) remainder {
	ctx, cancel := async.Timeout(ctx, logsSettle)
	defer cancel()
	found := gapRemains
	for ; errors.Is(err, ErrGap); _, err = rest.Next(ctx) {
		if gap, ok := errors.AsType[*Gap](err); ok && gap.Delayed {
			found = logRemains
		}
	}
	if err == nil {
		return eventsRemain
	}
	if found == logRemains {
		<-ctx.Done()
	}
	return found
}
