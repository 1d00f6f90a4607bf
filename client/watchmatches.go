package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"time"

	"github.com/weir-relay/weir/client/pattern"
)

// lossEvery spaces out the reports of what a pattern left out.
const lossEvery = time.Second

// All yields each match, with its events in order, and a [*Gap] wherever matches may have
// been missed. When ctx or the subscription ends, it evaluates the events that still wait, or saves
// them if it is durable. It then yields the reason, unless that is [ErrClosed] or [io.EOF].
// Leaving the loop closes w.
func (w *Watch) All(ctx context.Context) iter.Seq2[[]Message, error] {
	return func(yield func([]Message, error) bool) {
		defer w.Close()
		defer w.silence.stop()
		for {
			now, err := w.receive(ctx)
			if err != nil && !errors.Is(err, ErrGap) {
				w.end(ctx, err, yield)
				return
			}
			if !w.yieldMatches(now, yield) || !w.reportLosses(yield) || err != nil && !yield(nil, err) || !w.saveIfDue(yield) {
				return
			}
			w.noteBusy()
			w.silence.confirmIfNeeded(ctx)
		}
	}
}

func (w *Watch) end(ctx context.Context, why error, yield func([]Message, error) bool) {
	// A durable watch can go on later, with events that belong before those which wait.
	whole := errors.Is(why, io.EOF) && w.silence.finish(ctx)
	if (whole || w.saved == nil) && !w.yieldMatches(pattern.End, yield) {
		return
	}
	w.lossDue = time.Time{}
	if !w.reportLosses(yield) {
		return
	}
	if w.saved != nil && !w.saved.unacked && !errors.Is(why, ErrClosed) {
		why = cmp.Or(w.Ack(), why)
	}
	if !isEnd(why) {
		yield(nil, why)
	}
}

// notYet is the clock by which nothing is due.
const notYet = math.MinInt64

func (w *Watch) yieldMatches(now int64, yield func([]Message, error) bool) bool {
	for kept := w.matcher.Next(now); kept != nil; kept = w.matcher.Next(now) {
		match := make([]Message, len(kept))
		for i := range kept {
			match[i] = kept[i].Message
		}
		// An Ack at a gap would pass a match that is still to be yielded.
		if now != pattern.End && w.saved == nil && !w.reportLosses(yield) {
			return false
		}
		if w.matcher.Doubtful() && !w.warn(yield) {
			return false
		}
		w.saved.yielding()
		if !yield(match, nil) {
			return false
		}
		w.saved.yielded()
		if !w.saveIfDue(yield) {
			return false
		}
	}
	return true
}

func (w *Watch) warn(yield func([]Message, error) bool) bool {
	w.warning = true
	goOn := yield(nil, &Gap{Cause: fmt.Errorf("%w: the next match may be a false alarm, since what ends its absence may be among them", ErrDoubtful)})
	w.warning = !goOn
	return goOn
}

func (w *Watch) saveIfDue(yield func([]Message, error) bool) bool {
	if due := w.saved.due(); due.IsZero() || time.Now().Before(due) {
		return true
	}
	err := w.Ack()
	if err != nil && !isEnd(err) {
		yield(nil, err)
	}
	return err == nil
}

func (w *Watch) lost() bool { return w.matcher.Lost() || w.unopened.Events > 0 }

func (w *Watch) reportLosses(yield func([]Message, error) bool) bool {
	if !w.lost() || time.Now().Before(w.lossDue) {
		return true
	}
	w.lossDue = time.Now().Add(lossEvery)
	for _, loss := range w.matcher.Losses() {
		if !yield(nil, &Gap{Events: loss.Events, Cause: loss.Cause}) {
			return false
		}
	}
	unopened := w.unopened
	w.unopened = Gap{}
	return unopened.Events == 0 || yield(nil, &unopened)
}
