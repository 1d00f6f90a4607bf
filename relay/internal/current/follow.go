package current

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/journal"
)

// retryEvery is how often a log is tried that cannot be read.
const retryEvery = time.Second

// A follower gives the tables what this relay's logs have.
type follower struct {
	*Tables
	set     *tableSet      // that its readers were made for
	logs    []*journal.Log // likewise
	readers map[*Table][]*logReader
}

type logReader struct {
	journal.Reader
	at   int64
	goal int64 // where the log ended when it was found
}

// Run keeps the tables up with this relay's logs, and those logs small, until ctx ends.
func (ts *Tables) Run(ctx context.Context) {
	var upkeep sync.WaitGroup
	defer upkeep.Wait()
	upkeep.Go(func() { ts.keep(ctx) })
	for f := (follower{Tables: ts}); ctx.Err() == nil; {
		f.findLogs()
		written, failed := ts.written, false
		for t, readers := range f.readers {
			if err := f.read(t, readers); err != nil {
				ts.setup.Log.Error("cannot read stored current values, and will try again", "type", t.Type, "error", err)
				failed = true
			}
		}
		if failed && async.Sleep(ctx, retryEvery) {
			continue
		}
		if len(f.readers) == 0 {
			written = nil
		}
		select {
		case <-ctx.Done():
		case <-ts.rules:
		case <-written:
		case <-ts.readDue:
		}
	}
}

// findLogs gives each table a reader of every log that can have its values.
func (f *follower) findLogs() {
	if f.setup.Journal.Log(policies.RetainedLog) != nil {
		f.Retained()
	}
	set, logs := f.inForce(), f.setup.Journal.Logs()
	if set == f.set && slices.Equal(logs, f.logs) {
		return
	}
	readers := map[*Table][]*logReader{}
	for _, t := range set.byType {
		had := f.readers[t]
		readers[t] = nil
		for _, l := range logs {
			if i := slices.IndexFunc(had, func(r *logReader) bool { return r.Log == l }); i >= 0 {
				readers[t] = append(readers[t], had[i])
			} else if t.reads(l.Type) {
				readers[t] = append(readers[t], &logReader{Reader: journal.Reader{Log: l}, goal: l.End().Stamp})
			}
		}
	}
	f.set, f.logs, f.readers = set, logs, readers
}

// read takes one batch of each log, so that a large table does not hold up the others.
func (f *follower) read(t *Table, readers []*logReader) error {
	loaded := true
	for _, r := range readers {
		b, err := r.Next(r.at)
		if err != nil {
			return err
		}
		if b != nil {
			f.take(t, r, b)
		}
		loaded = loaded && r.at >= r.goal
	}
	if loaded && !isClosed(t.loaded) {
		close(t.loaded)
	}
	return nil
}

func (f *follower) take(t *Table, r *logReader, b *journal.Batch) {
	if r.findsLoss(b) {
		t.noteLoss(b.Previous)
	}
	t.Take(SourceOf(r.Log), b)
	r.at = b.Stamp
	async.Wake(f.readDue)
	if r.Log.Bytes() > r.Log.Size()/2 {
		async.Wake(f.upkeepDue)
	}
	if len(b.Entries) > 0 && !t.local.Swap(true) {
		f.changed.Notify()
	}
}

// findsLoss reports whether batches are missing before b. Those at a log's start are no loss, since their values were copied first.
func (r *logReader) findsLoss(b *journal.Batch) bool {
	if b.Previous >= b.Stamp {
		return true
	}
	if r.at == 0 || b.Previous <= r.at {
		return false
	}
	first, _, err := r.Log.Measure()
	return err != nil || first <= r.at
}
