package journal

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

// A log of current values loses nothing to age. Whoever knows which of its values are still
// current copies those to its end, and then removes its start.

// messageOverhead is about what the store adds to a batch.
const messageOverhead = 128

// Kind returns what the log is for.
func (l *Log) Kind() policies.LogKind {
	kind, _ := policies.CutLog(l.Type)
	return kind
}

// HasValues reports whether the log is for current values.
func (l *Log) HasValues() bool { return l.Kind().HasValues() }

// Age returns how long the log keeps its batches.
func (l *Log) Age() time.Duration { return l.limits.Load().Age }

// Log returns nil if there is none of that name.
func (j *Journal) Log(name string) *Log { return j.logs.Load().byType[name] }

// Find is [Journal.Log], but at once takes in a log that another process has made.
func (j *Journal) Find(name string) *Log {
	if j.Log(name) == nil && j.setup.Store != nil && j.setup.Store.Bus != nil {
		j.mu.Lock()
		defer j.mu.Unlock()
		if j.followRecords(time.Now()) == nil && j.unpublished { // the upkeep reports a failure
			j.publish()
		}
	}
	return j.Log(name)
}

// Size returns the most bytes that the log can hold.
func (l *Log) Size() int64 { return cmp.Or(l.size.Load(), l.limits.Load().Size) }

// Bytes returns about how many it holds, or is about to.
func (l *Log) Bytes() int64 { return l.bytes.Load() + l.queued.Load() }

// Measure brings [Log.Bytes] and [Log.Size] up to date. It returns the stamps of the log's first and middle batches, or 0 if it has none.
func (l *Log) Measure() (first, middle int64, _ error) {
	stream := l.stream.Load()
	if !stream.Exists() {
		return 0, 0, nil
	}
	counted := l.bytes.Load()
	span, bytes, size, err := stream.Contents()
	if err != nil {
		return 0, 0, err
	}
	l.bytes.Add(bytes - counted)
	l.size.Store(size)
	if span.First > span.Last {
		return 0, 0, nil
	}
	_, start, err := stream.FirstIn(span.First, span.Last)
	if err != nil {
		return 0, 0, err
	}
	_, half, err := stream.FirstIn(span.First+(span.Last-span.First)/2, span.Last)
	return stampOf(start), stampOf(half), err
}

// Copy adds entries to a log again, and returns once they are on disk.
func (j *Journal) Copy(ctx context.Context, l *Log, entries []Entry) error {
	_, eventType := policies.CutLog(l.Type)
	for _, e := range entries {
		j.queue(job{log: l, eventType: eventType, entry: e})
	}
	return j.await(ctx)
}

// Sync returns once the ends of some logs have all that the cluster's other processes have acknowledged.
func (j *Journal) Sync(ctx context.Context, logs []*Log) error {
	if len(logs) == 0 || j.setup.Store.Bus == nil {
		return nil
	}
	for _, l := range logs {
		l.stale.Store(true)
	}
	return j.await(ctx)
}

// Flush is [Journal.Sync], and also waits for what is on its way to those logs in this process.
func (j *Journal) Flush(ctx context.Context, logs []*Log) error {
	if slices.ContainsFunc(logs, func(l *Log) bool { return l.queued.Load() > 0 }) {
		if err := j.await(ctx); err != nil {
			return err
		}
	}
	return j.Sync(ctx, logs)
}

// await returns once all jobs so far are written.
func (j *Journal) await(ctx context.Context) error {
	done := make(chan *wire.Refusal, 1)
	j.queue(job{done: func(failure *wire.Refusal) { done <- failure }})
	j.wakeWriter()
	select {
	case failure := <-done:
		if failure != nil {
			return failure
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// RemoveThrough removes the batches up to a stamp. It keeps the last one, by which a reader can tell
// that nothing is missing, unless the stamp is [math.MaxInt64].
func (l *Log) RemoveThrough(stamp int64) error {
	stream, last := l.stream.Load(), l.End().seq
	keep, err := seek(stream, stamp)
	if err != nil {
		return err
	}
	if stamp < math.MaxInt64 {
		keep = min(keep, last)
	}
	if keep <= 1 {
		return nil
	}
	return stream.RemoveBefore(keep)
}
