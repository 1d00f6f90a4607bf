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

// ask returns once every event up to a time has arrived, and says up to when that holds.
func (q *silence) ask(ctx context.Context, needed int64) (upTo int64, _ error) {
	if until := stampOf(q.options.Until); until != 0 && until < needed {
		<-ctx.Done() // the watch ends first
		return 0, ctx.Err()
	}
	limit := func(t time.Time) int64 { return async.Earlier(t, q.options.Until).UnixNano() }
	if !q.options.readsLogs() {
		upTo = limit(time.Now())
		return upTo, q.client.awaitQueued(ctx)
	}
	upTo = max(needed, limit(time.Now().Add(-logsSettle)))
	backoff := async.Backoff{First: firstBackoff, Max: maxBackoff}
	for i := 0; i < len(q.sources); {
		complete, err := q.hasAll(ctx, q.sources[i].registration, upTo)
		switch {
		case err != nil:
			return 0, err
		case complete:
			i++
		case !backoff.Wait(ctx, 0):
			return 0, ctx.Err()
		}
	}
	return upTo, nil
}

// hasAll reads the logs from where a subscription's arrivals end up to a stamp. It reports whether
// they are all within reach, and have nothing there.
func (q *silence) hasAll(ctx context.Context, reg *registration, upTo int64) (bool, error) {
	rest, err := q.client.newSubscription(reg.eventType, reg.text, q.options.Spam)
	if err != nil {
		return false, err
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
	if err == nil || errors.Is(err, ErrGap) || errors.Is(err, io.EOF) {
		return errors.Is(err, io.EOF), nil
	}
	return false, fmt.Errorf("cannot check the logs for an absence: %w", err)
}
