package client

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
)

// lastEchoWait bounds the check at the end of a live watch.
const lastEchoWait = 2 * time.Second

// These gaps tell of events that do not count, and so cannot have ended an absence.
var notLosses = []error{ErrHeld, ErrListed, ErrRevoked, ErrNotGranted, ErrSchema, ErrBadSignature, ErrUntrusted}

// silence tells a quiet source from one that a watch has not heard. Before an absence is reported,
// it has the relay confirm that nothing from its window is still to come. It belongs to the
// goroutine that reads, and a nil one does nothing.
type silence struct {
	*Watch
	client *Client
	window time.Duration

	logLost time.Time // when a log went out of reach; zero once it is known to be back
	missed  int64     // events up to then may be lost
	checked time.Time // when an answer was last looked at
	resume  bool      // the matcher has been confirmed since it last ran

	asking  sync.WaitGroup
	cancel  context.CancelFunc
	answers chan confirmation // nil unless a question is open
	answer  *confirmation     // that waits for the arrivals before it
}

// A confirmation says that all events up to a time had arrived by another.
type confirmation struct {
	upTo     int64
	doubtful bool // except for those of a gap, which are overdue
	by       time.Time
	err      error
}

func (q *silence) lacksLog() bool { return q != nil && !q.logLost.IsZero() }

// hasOverdue reports whether the matcher has work that waits no longer for a log.
func (q *silence) hasOverdue() bool {
	return q.options.Until.IsZero() && q.matcher.Behind(time.Now().UnixNano())
}

func (q *silence) inGap() bool {
	return slices.ContainsFunc(q.sources, func(s *watchSource) bool { return s.missing })
}

// took notes an arrival, and the gap that it gave, if any.
func (q *silence) took(s *watchSource, a *arrival, gap *Gap) {
	if q == nil {
		return
	}
	if s.missing && a.gap == nil {
		q.endGap(s, a.seen())
	}
	switch {
	case gap == nil:
	case gap.Delayed:
		q.logLost = time.Now()
		q.matcher.Hold(q.window)
	case !slices.ContainsFunc(notLosses, func(reason error) bool { return errors.Is(gap, reason) }):
		s.missing = true
	}
	if a.packet == nil {
		return
	}
	var log wire.LogID
	stamp := min(a.seen(), s.packet.Time.UnixNano())
	if a.position != nil {
		log = a.position.Log
	}
	if s.stamps == nil {
		s.stamps = map[wire.LogID]int64{}
	}
	s.stamps[log] = stamp
	// With no room to wait for the relay's word, the order of the events has to do.
	if q.matcher.Full() && !q.inGap() && !q.lacksLog() {
		q.matcher.Confirm(slices.Min(slices.Collect(maps.Values(s.stamps))))
	}
}

// drained notes that a source has nothing to read.
func (q *silence) drained(s *watchSource, caughtUp bool) {
	if q != nil && s.missing && caughtUp {
		q.endGap(s, time.Now().UnixNano())
	}
}

func (q *silence) endGap(s *watchSource, at int64) {
	s.missing = false
	q.miss(at)
}

func (q *silence) miss(upTo int64) {
	resumed := upTo
	if !q.options.readsLogs() {
		resumed += int64(maxBackoff) // publishers may have been cut off too, and take that long to return
	}
	q.missed = max(q.missed, upTo)
	q.matcher.Missed(upTo, resumed)
}

// confirmIfNeeded asks the relay, if the matcher waits for that and no question is open.
func (q *silence) confirmIfNeeded(ctx context.Context) {
	if q == nil || q.answers != nil {
		return
	}
	needed, blocked := q.matcher.Unconfirmed()
	if q.lacksLog() {
		needed = q.logLost.UnixNano()
	} else if !blocked {
		return
	}
	ctx, q.cancel = context.WithCancel(ctx)
	answers := make(chan confirmation, 1)
	q.answers = answers
	q.asking.Go(func() {
		began := time.Now()
		answer := q.ask(ctx, needed)
		// A relay that was slow to answer may have events of its publishers still to read.
		answer.by = time.Now().Add(min(time.Since(began), q.options.tolerance()))
		answers <- answer
		async.Wake(q.wake)
	})
}

// takeAnswer confirms the matcher once all that arrived before the relay's answer has been taken in.
func (q *silence) takeAnswer(takenUpTo time.Time, gapIsNext bool) error {
	if q == nil {
		return nil
	}
	q.checked = time.Now()
	select {
	case answer := <-q.answers:
		q.stop()
		q.answer = &answer
	default:
	}
	switch a := q.answer; {
	case a == nil:
	case a.err != nil:
		return a.err
	case takenUpTo.Before(a.by) || gapIsNext || q.inGap():
	case a.doubtful:
		q.matcher.Overdue(a.upTo)
		q.answers, q.answer, q.resume = nil, nil, true
	default:
		if a.upTo >= stampOf(q.logLost) {
			q.logLost = time.Time{}
			q.matcher.Hold(0)
		}
		q.matcher.Confirm(a.upTo)
		q.answers, q.answer, q.resume = nil, nil, true
	}
	return nil
}

// mayResume reports whether the matcher can go on with no wait.
func (q *silence) mayResume() bool {
	if q == nil || !q.resume {
		return false
	}
	q.resume = false
	return true
}

// due returns when an answer is to be taken, or the zero time.
func (q *silence) due() time.Time {
	if q == nil || q.answer == nil || q.inGap() || !q.answer.by.After(q.checked) {
		return time.Time{}
	}
	return q.answer.by
}

func (q *silence) stop() {
	if q != nil && q.cancel != nil {
		q.cancel()
		q.asking.Wait()
	}
}

// finish is for a watch that has reached its Until. It reports whether it has had all up to then.
func (q *silence) finish(ctx context.Context) bool {
	if q == nil {
		return true
	}
	ctx, cancel := async.Timeout(ctx, lastEchoWait)
	defer cancel()
	if q.lacksLog() || !q.options.readsLogs() && q.client.awaitQueued(ctx) != nil {
		return false
	}
	until := q.options.Until.UnixNano()
	if q.inGap() {
		q.miss(until)
	}
	q.matcher.Finish(until)
	return true
}
