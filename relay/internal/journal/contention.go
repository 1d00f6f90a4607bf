package journal

import (
	"context"
	"errors"
	"time"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/cluster"
)

// This file is how the processes of a cluster write one log. Each names the place of its batch,
// so the store refuses it unless that process has read all the batches before.

const (
	// maxYield is the longest that a writer waits for another to write.
	maxYield      = 2 * time.Second
	maxContention = 5 * time.Second
	// For contentionMemory after a conflict, a writer asks in advance to write next.
	contentionMemory = time.Second
)

var errEndLost = errors.New("the store has lost batches that it had confirmed")

// Refresh has every log looked at, for when write notices may have been lost.
func (j *Journal) Refresh() {
	j.chains.forget()
	for _, l := range j.Logs() {
		l.stale.Store(true)
	}
	j.wakeWriter()
}

// A contention is what a writer knows of the other processes that write its logs.
type contention struct {
	lastConflict   time.Time // when another's write last came first
	conflictsSince time.Time // since when that has been so at every write
	waits          bool      // as the others have been told
}

// retryConflict has a write tried again, unless that has gone on for so long that publishers should be told.
func (w *writer) retryConflict(ctx context.Context) bool {
	w.notify(true)
	w.lastConflict = time.Now()
	if w.conflictsSince.IsZero() {
		w.conflictsSince = w.lastConflict
	} else {
		async.Sleep(ctx, time.Millisecond) // the write that came first may not be readable yet
	}
	w.wakeWriter()
	return time.Since(w.conflictsSince) < maxContention
}

// yield tells the others what has been written, and lets one that waits write next. That process
// has a batch to read first, and would always lose a race.
func (w *writer) yield(ctx context.Context, wrote []stagedBatch) {
	more := len(wrote) > 0 && w.waiting.Load() > 0 && time.Since(w.lastConflict) < contentionMemory
	awaited := len(wrote) > 0 && w.otherWaits.Swap(false)
	if awaited || w.waits || time.Since(w.lastConflict) < contentionMemory {
		w.notify(more)
	} else {
		w.notifySoon()
	}
	if awaited {
		select {
		case <-w.otherWrote:
		case <-time.After(maxYield):
		case <-ctx.Done():
		}
	}
}

// catchUp moves each log's end past the batches that this process has not written, or does not know that it has.
func (w *writer) catchUp() error {
	w.takeNotices()
	for _, l := range w.Logs() {
		if !l.stale.Swap(false) {
			continue
		}
		// A log without a rule keeps no event from being stored, and is looked at again next time.
		if err := w.catchUpWith(l); err != nil {
			l.stale.Store(true)
			if l.inForce.Load() {
				return err
			}
		}
	}
	return nil
}

func (w *writer) catchUpWith(l *Log) error {
	if !l.stream.Load().Exists() {
		stream, err := w.findStream(l.Type)
		if err != nil || !stream.Exists() {
			return err
		}
		l.stream.Store(stream)
	}
	known := l.End()
	span, changed, err := l.stream.Load().Recheck()
	switch {
	case err != nil:
	case span.Last > known.seq:
		err = w.takeIn(l, max(known.seq+1, span.First), span.Last)
	case span.Last < known.seq:
		err = errEndLost
	case changed && span.Last > 0:
		err = l.checkEnd()
	}
	if errors.Is(err, errEndLost) {
		return w.resumeAfterLoss(l, span.Last)
	}
	return err
}

// checkEnd returns errEndLost if a later batch has the number of the last one that this process
// knows. A process that starts after a loss may not know of it, and then writes there.
func (l *Log) checkEnd() error {
	end := l.End()
	_, data, err := l.stream.Load().FirstIn(end.seq, end.seq)
	if stampOf(data) > end.Stamp {
		return errEndLost
	}
	return err
}

// takeIn reads the batches from first to last, and moves the log's end past them.
func (w *writer) takeIn(l *Log, first, last uint64) error {
	now, known := time.Now(), l.End()
	stamp, follows := int64(0), true
	err := l.each(first, last, func(seq uint64, b *Batch) {
		w.note(now, l, seq, b)
		w.clock.observe(b.StampOf(len(b.Entries)))
		for i := range b.Entries {
			l.bytes.Add(int64(b.Entries[i].size()))
		}
		if seq == known.seq+1 {
			follows = b.Previous <= known.Stamp
		}
		if seq == last {
			stamp = b.Stamp
		}
	})
	if err == nil && !follows && first > known.seq && known.seq > 0 {
		err = l.checkEnd()
	}
	if err != nil {
		return err
	}
	if stamp == 0 { // the last batch is gone, so no reader may pass here unwarned
		stamp = w.clock.next(now)
		l.needsCheckpoint.Store(true)
	}
	l.advance(last, max(stamp, known.Stamp))
	w.changed.Notify()
	return nil
}

// resumeAfterLoss goes on with a log that has lost batches which the store had confirmed. Unless
// another process has done so, it adds an empty batch that follows none, so that every reader gets a gap.
func (w *writer) resumeAfterLoss(l *Log, last uint64) error {
	w.chains.forget()
	l.summary.startsAt(0)
	l.unread = min(l.unread, last+1)
	known := l.End().Stamp
	first, err := seek(l.stream.Load(), known)
	if err != nil {
		return err
	}
	_, next, err := l.readFirst(first, last)
	if err != nil {
		return err
	}
	if next == nil || next.Previous <= known {
		marker := Batch{Previous: w.clock.next(time.Now())}
		marker.Stamp = w.clock.next(time.Now())
		last++
		if err := l.stream.Load().Append(last, marker.appendStored(nil, nil)); err != nil {
			return err
		}
		l.needsCheckpoint.Store(true)
		w.setup.Cluster.NotifyWrite(cluster.WriteNotice{Type: l.Type, Stamp: marker.Stamp})
	}
	w.setup.Log.Error("NATS has lost events that it had confirmed, and subscribers are told of a gap; set sync_interval: always on its servers", "type", policies.DescribeLog(l.Type))
	return w.takeIn(l, min(first, last), last)
}
