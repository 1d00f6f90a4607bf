package journal

import (
	"context"
	"fmt"
	"time"

	"github.com/weir-relay/weir/internal/async"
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

// HandleWrite takes another process's notice. It is quick.
func (j *Journal) HandleWrite(n cluster.WriteNotice) {
	j.clock.observe(n.Stamp)
	j.otherWaits.Store(n.Waits)
	if l := j.logs.Load().byName[n.Type]; l != nil {
		l.stale.Store(true)
		j.wakeWriter()
	}
	if n.Type != "" || !n.Waits {
		async.Wake(j.otherWrote)
	}
}

// Refresh has every log looked at, for when write notices may have been lost.
func (j *Journal) Refresh() {
	for _, l := range j.logs.Load().byName {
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

func (w *writer) notify(wrote []stagedBatch, waits bool) {
	for _, b := range wrote {
		w.setup.Cluster.NotifyWrite(cluster.WriteNotice{Type: b.log.Type, Waits: waits, Stamp: b.Stamp})
	}
	if len(wrote) == 0 && (waits || w.waits) {
		w.setup.Cluster.NotifyWrite(cluster.WriteNotice{Waits: waits})
	}
	w.waits = waits
}

// retryConflict has a write tried again, unless that has gone on for so long that publishers should be told.
func (w *writer) retryConflict(ctx context.Context, wrote []stagedBatch) bool {
	w.notify(wrote, true)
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
	w.notify(wrote, more)
	if len(wrote) > 0 && w.otherWaits.Swap(false) {
		select {
		case <-w.otherWrote:
		case <-time.After(maxYield):
		case <-ctx.Done():
		}
	}
}

// catchUp reads the batches that this process has not written, or does not know that it has.
func (w *writer) catchUp() error {
	for _, l := range w.logs.Load().byName {
		if !l.stale.Swap(false) {
			continue
		}
		known := l.tail.Load().seq
		span, err := l.stream.Span()
		if err == nil && span.Last < known {
			err = fmt.Errorf("the log of %s has lost batches that NATS had confirmed; restart every process of the cluster, and set sync_interval to always on its servers", l.Type)
		} else if err == nil && span.Last > known {
			_, err = w.readRange(time.Now(), l, max(known+1, span.First), span.Last, 0)
		}
		if err != nil {
			l.stale.Store(true)
			return err
		}
	}
	return nil
}
