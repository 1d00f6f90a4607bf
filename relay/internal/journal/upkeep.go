package journal

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/store"
)

const (
	checkpointEvery = time.Second
	// maxFinished bounds the logs that have neither a rule nor events. Each is kept for its end.
	maxFinished = 512
	// finishedSize is all the room that such a log claims.
	finishedSize = 1 << 20
	// tidyPause is the least time between two looks at a log.
	tidyPause = time.Minute

	// clockRecord has the last stamp from which a reader began.
	clockRecord = "clock"
	// forgottenRecord has the latest end of a log whose record is gone.
	forgottenRecord = "forgotten"
)

// keep does what needs the records or can wait. It is apart from the writer, since a record
// waits for the cluster lock, and no ack is to wait for that.
func (j *Journal) keep(ctx context.Context) {
	var due <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-j.upkeep:
		case <-due:
		}
		if !async.Sleep(ctx, checkpointEvery) {
			return
		}
		if j.broken.Load() {
			continue // the writer wakes it at each try
		}
		checkpointed := j.checkpoint()
		next, err := j.tidy(time.Now())
		if err != nil {
			j.setup.Log.Warn("cannot look after the logs, and will try again", "error", err)
			next = time.Now().Add(tidyPause)
		}
		if !checkpointed {
			async.Wake(j.upkeep)
		}
		due = async.At(next)
	}
}

// checkpoint brings the records up to date, or reports false.
func (j *Journal) checkpoint() bool {
	for _, l := range j.Logs() {
		if !l.needsCheckpoint.Swap(false) {
			continue
		}
		end := l.End()
		if err := j.records.Put(l.name, logRecord{l.Type, l.ID, end.Stamp, end.seq + 1}); err != nil {
			l.needsCheckpoint.Store(true)
			j.setup.Log.Warn("cannot note where a log ends", "type", policies.DescribeLog(l.Type), "error", err)
			return false
		}
	}
	if j.stampGiven.Swap(false) {
		if err := j.stamps.Put(clockRecord, j.clock.latest.Load()); err != nil {
			j.stampGiven.Store(true)
			j.setup.Log.Warn("cannot note the time", "error", err)
			return false
		}
	}
	return true
}

// stampRecord returns 0 for a record that is not there.
func (j *Journal) stampRecord(name string) (int64, error) {
	stamp, err := j.stamps.Get(name)
	if stamp == nil {
		return 0, err
	}
	return *stamp, nil
}

// tidy follows the other processes' records, and gives back what the logs no longer need. It
// returns when there is more to do, if ever.
func (j *Journal) tidy(now time.Time) (next time.Time, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	err = j.followRecords(now)
	var finished []*Log
	for _, l := range j.byName {
		if l.newChains.Swap(false) {
			l.tidyAt = earliest(l.tidyAt, now.Add(minChainUse))
		}
		if !l.tidyAt.IsZero() && !l.tidyAt.After(now) {
			err = cmp.Or(err, j.tidyLog(now, l))
		}
		if l.finished {
			finished = append(finished, l)
		}
		next = earliest(next, l.tidyAt)
	}
	if len(finished) > maxFinished && err == nil {
		slices.SortFunc(finished, func(a, b *Log) int { return cmp.Compare(a.End().Stamp, b.End().Stamp) })
		err = j.forget(finished[:len(finished)-maxFinished])
	}
	if j.unpublished {
		j.publish()
	}
	return next, err
}

// earliest takes the zero time for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func (j *Journal) tidyLog(now time.Time, l *Log) error {
	var finishAt time.Time
	chainsAt, err := j.removeChains(now, l)
	if err == nil && !l.inForce.Load() && !l.Kind().IsMQTT() { // which only another process may have needed
		finishAt, err = j.finish(now, l)
	}
	if err == nil {
		l.tidyAt = earliest(chainsAt, finishAt)
	}
	return err
}

// finish gives back the room of a log without a rule, or returns when its events should be gone.
// The empty stream stays, since another process may be about to use it again.
func (j *Journal) finish(now time.Time, l *Log) (again time.Time, _ error) {
	stream, err := j.findStream(l.Type)
	if err != nil || !stream.Exists() {
		l.finished = err == nil
		return time.Time{}, err
	}
	span, err := stream.Span()
	if err != nil {
		return time.Time{}, err
	}
	age := stream.Limits().Age
	if age == 0 { // its settings were damaged, so it keeps its events
		return time.Time{}, nil
	}
	l.finished = span.First > span.Last
	if l.finished {
		limits := stream.Limits()
		limits.Size = min(limits.Size, finishedSize)
		return time.Time{}, stream.Trim(limits)
	}
	return whenGone(now, l.End().Stamp, age), nil
}

// whenGone returns a time by which a batch should have aged out. One that was copied from another store lasts longer.
func whenGone(now time.Time, stamp int64, age time.Duration) time.Time {
	if at := time.Unix(0, stamp).Add(age); at.After(now) {
		return at.Add(tidyPause)
	}
	return now.Add(max(tidyPause, age/4))
}

// forget removes finished logs, of which the last has the latest end.
func (j *Journal) forget(logs []*Log) error {
	unlock, err := j.setup.Records.Lock()
	defer unlock()
	forgotten, readErr := j.stampRecord(forgottenRecord)
	if err := errors.Join(err, readErr); err != nil {
		return err
	}
	if err := j.stamps.Put(forgottenRecord, max(forgotten, logs[len(logs)-1].End().Stamp)); err != nil {
		return err
	}
	for _, l := range logs {
		if err := errors.Join(j.setup.Store.DeleteLog(l.name), j.setup.Store.DeleteLog(l.name+store.ChainsSuffix)); err != nil {
			return err
		}
		if err := j.records.Delete(l.name); err != nil {
			return err
		}
		delete(j.byName, l.name)
		j.unpublished = true
	}
	return nil
}
