package journal

import (
	"cmp"
	"compress/flate"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/eventset"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/store"
)

const retryEvery = time.Second

// A writer is the state of [Journal.Run].
type writer struct {
	*Journal
	events    *storedStreams
	values    *storedStreams // apart, since one event can go to both kinds of log
	unwritten []job
	staged    []stagedBatch
	buffer    []byte
	packet    pla.Packet
	deflate   *flate.Writer // nil until it is needed
	contention
	notices
}

type stagedBatch struct {
	Batch
	log       *Log
	size      int
	lastChain string
}

// Run writes what is appended, until ctx ends. All that queues during one write shares the next.
func (j *Journal) Run(ctx context.Context) {
	var (
		retry  <-chan time.Time
		keeper sync.WaitGroup
	)
	w := writer{Journal: j, events: newStoredStreams(), values: newStoredStreams()}
	keeper.Go(func() { j.keep(ctx) })
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-retry:
			retry = nil
		case <-w.noticeDue:
			w.notify(w.waits)
			continue
		case <-j.wake:
		}
		w.unwritten = j.jobs.Drain(w.unwritten)
		if retry == nil && !w.work(ctx) {
			retry = time.After(retryEvery)
		}
		if retry != nil {
			w.refuse()
		}
		async.Wake(j.upkeep)
	}
	w.notify(false)
	keeper.Wait()
	if !j.broken.Load() {
		j.checkpoint()
	}
}

// work reports false if the store has failed.
func (w *writer) work(ctx context.Context) bool {
	select {
	case <-w.otherWrote:
	default:
	}
	var wrote []stagedBatch
	err := w.catchUp()
	if err == nil {
		err = w.prepare()
	}
	if err == nil {
		wrote, err = w.write()
	}
	if errors.Is(err, store.ErrConflict) && w.retryConflict(ctx) {
		return true
	}
	w.conflictsSince = time.Time{}
	if was := w.broken.Swap(err != nil); err != nil && !was {
		w.setup.Log.Error("cannot store events, so retained types are refused", "error", err)
	} else if err == nil && was {
		w.setup.Log.Info("events are stored again")
	}
	w.yield(ctx, wrote)
	if err == nil && len(w.unwritten) > 0 {
		w.wakeWriter()
	}
	return err == nil
}

// prepare does what a log needs before this process writes to it, so that one that does not write need not.
func (w *writer) prepare() error {
	var last job
	for _, work := range w.unwritten {
		if work.log == nil || work.log == last.log && work.eventType == last.eventType {
			continue
		}
		last = work
		if !work.log.stream.Load().Exists() {
			if err := w.makeStream(work.log); err != nil {
				return err
			}
		}
		// The event may have gone to another log under an earlier rule.
		eventType, forAll := work.eventType, policies.QoSLog
		if work.log.HasValues() {
			eventType, forAll = policies.ValuesLog(eventType), policies.RetainedLog
		}
		err := cmp.Or(w.recallOnce(work.log.Type), w.recallOnce(forAll))
		for name := range event.Lineage(eventType) {
			err = cmp.Or(err, w.recallOnce(name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) recallOnce(name string) error {
	l := w.Log(name)
	if l == nil || l.recalled && l.unread == 0 {
		return nil
	}
	err := w.readUnread(time.Now(), l)
	if err == nil {
		l.recalled, l.unread = true, 0
	}
	return err
}

// stage puts the first jobs in batches, as many as fit one for each log, and returns how many.
func (w *writer) stage() (covered int) {
	clear(w.staged)
	w.staged = w.staged[:0]
	w.events.staged, w.values.staged = eventset.Set{Limit: setSize}, eventset.Set{Limit: setSize}
	var room [2]Entry
	for i, work := range w.unwritten {
		if work.log == nil {
			continue
		}
		for _, e := range w.storedIn(work.log).unstored(room[:0], work.entry) {
			if !w.batchFor(work.log).add(e) {
				return i // any part that did fit is a duplicate next time
			}
		}
	}
	return len(w.unwritten)
}

func (w *writer) storedIn(l *Log) *storedStreams {
	if l.HasValues() {
		return w.values
	}
	return w.events
}

func (w *writer) batchFor(l *Log) *stagedBatch {
	i := slices.IndexFunc(w.staged, func(b stagedBatch) bool { return b.log == l })
	if i < 0 {
		i, w.staged = len(w.staged), append(w.staged, stagedBatch{log: l, size: batchHeader})
	}
	return &w.staged[i]
}

// add reports false if the batch is full.
func (b *stagedBatch) add(e Entry) bool {
	size := e.size()
	if e.Chain == b.lastChain {
		size -= len(e.Chain)
	}
	if len(b.Entries) > 0 && b.size+size > store.MaxBatch {
		return false
	}
	b.Entries, b.size, b.lastChain = append(b.Entries, e), b.size+size, e.Chain
	return true
}

// write stores the first jobs, and answers them unless it fails. A write that failed may yet
// take effect. It then overtakes the next, whose events are found in the log.
func (w *writer) write() (wrote []stagedBatch, _ error) {
	covered := w.stage()
	for i := range w.staged {
		b := &w.staged[i]
		err := w.summarise(b.log)
		if err == nil {
			err = w.put(b.log, &b.Batch)
		}
		if err != nil {
			return w.staged[:i], err
		}
	}
	for i := range w.unwritten[:covered] {
		w.count(&w.unwritten[i], -1)
		w.unwritten[i].answer(nil)
	}
	w.unwritten = slices.Delete(w.unwritten, 0, covered)
	return w.staged, nil
}

// put stamps a batch, and adds it to a log.
func (w *writer) put(l *Log, b *Batch) error {
	now, end := time.Now(), l.End()
	seq := end.seq + 1
	b.Stamp, b.Previous = w.clock.next(now), end.Stamp
	if at := l.summary.lastAt; at > 0 {
		b.sinceSummary = seq - at
	}
	w.buffer = b.appendStored(w.buffer[:0], w.placeSenders(l, b))
	if err := l.stream.Load().Append(seq, w.buffer); err != nil {
		if errors.Is(err, store.ErrConflict) || w.setup.Store.Bus != nil { // whose servers may have lost the log
			l.stale.Store(true)
		}
		return err
	}
	w.clock.observe(b.StampOf(len(b.Entries)))
	w.note(now, l, seq, b)
	l.bytes.Add(int64(len(w.buffer)) + messageOverhead)
	l.advance(seq, b.Stamp)
	w.noteWritten(l, end, b)
	l.needsCheckpoint.Store(true)
	w.changed.Notify()
	return nil
}

// refuse answers the jobs that could not be written. Their packets stay: the gate has
// taken those events, so a resend must find them stored.
func (w *writer) refuse() {
	for i := range w.unwritten {
		w.unwritten[i].answer(errBroken)
	}
	before := len(w.unwritten)
	w.unwritten = slices.DeleteFunc(w.unwritten, func(work job) bool { return work.log == nil })
	w.waiting.Add(jobOverhead * int64(len(w.unwritten)-before))
}

func (w *job) answer(failure *wire.Refusal) {
	if w.done != nil {
		w.done(failure)
		w.done = nil
	}
}
