package journal

import (
	"context"
	"slices"
	"time"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/store"
)

const (
	noteEvery  = time.Second
	retryEvery = time.Second
)

// A writer is the state of [Journal.Run].
type writer struct {
	*Journal
	unwritten []job
	// staged holds the packets of the first jobs, as many as covered. After a failure the
	// very same batches are written again, since the failed write may yet take effect.
	staged  []stagedBatch
	covered int
	buffer  []byte
}

type stagedBatch struct {
	batch
	log       *typeLog
	size      int
	lastChain string
}

// Run writes what is appended, until ctx ends. All that queues during one write shares the next.
func (j *Journal) Run(ctx context.Context) {
	var note, retry <-chan time.Time
	w := writer{Journal: j}
	defer j.noteAll()
	for {
		select {
		case <-ctx.Done():
			return
		case <-note:
			j.noteAll()
			note = nil
			continue
		case <-retry:
			retry = nil
		case <-j.wake:
		}
		j.mu.Lock()
		w.unwritten, j.jobs = append(w.unwritten, j.jobs...), nil
		j.mu.Unlock()
		for len(w.unwritten) > 0 && retry == nil {
			err := w.write()
			if was := j.broken.Swap(err != nil); err != nil && !was {
				j.setup.Log.Error("cannot store events, so retained types are refused", "error", err)
			} else if err == nil && was {
				j.setup.Log.Info("events are stored again")
			}
			if err != nil {
				retry = time.After(retryEvery)
			}
		}
		w.refuse()
		if note == nil {
			note = time.After(noteEvery)
		}
	}
}

// stage puts the first jobs in batches, as many as fit one for each log.
func (w *writer) stage() {
	for ; w.covered < len(w.unwritten); w.covered++ {
		l, e := w.unwritten[w.covered].log, &w.unwritten[w.covered].entry
		if l == nil {
			continue
		}
		i := slices.IndexFunc(w.staged, func(b stagedBatch) bool { return b.log == l })
		if i < 0 {
			i, w.staged = len(w.staged), append(w.staged, stagedBatch{log: l, size: batchHeader})
			w.staged[i].stamp, w.staged[i].previous = w.clock.next(time.Now()), l.end.Load().stamp
		}
		b, size := &w.staged[i], e.size()
		if e.chain == b.lastChain {
			size -= len(e.chain)
		}
		if len(b.entries) > 0 && b.size+size > store.MaxEntry {
			return
		}
		b.entries, b.size, b.lastChain = append(b.entries, *e), b.size+size, e.chain
	}
}

// write stores the first jobs, and answers them unless it fails.
func (w *writer) write() error {
	if w.covered == 0 {
		w.stage()
	}
	for ; len(w.staged) > 0; w.staged = slices.Delete(w.staged, 0, 1) {
		b := &w.staged[0]
		kept, last := b.log.kept.Load(), b.log.end.Load()
		w.buffer = b.append(w.buffer[:0])
		if err := kept.Append(last.seq+1, w.buffer); err != nil {
			return err
		}
		kept.Mark(b.stamp) // before any ack, so that a log which loses its end can tell
		b.log.end.Store(&end{last.seq + 1, b.stamp, make(chan struct{})})
		close(last.grown)
	}
	size := 0
	for i := range w.unwritten[:w.covered] {
		w.unwritten[i].answer(nil)
		size += w.unwritten[i].size()
	}
	w.release(size)
	w.unwritten, w.covered = slices.Delete(w.unwritten, 0, w.covered), 0
	return nil
}

// refuse answers the jobs that could not be written. Their packets stay: the gate has
// taken those events, so a resend must find them stored.
func (w *writer) refuse() {
	for i := range w.unwritten {
		w.unwritten[i].answer(errBroken)
	}
	kept := w.covered + len(slices.DeleteFunc(w.unwritten[w.covered:], func(work job) bool { return work.log == nil }))
	w.release(jobOverhead * (len(w.unwritten) - kept))
	w.unwritten = w.unwritten[:kept]
}

func (j *Journal) release(bytes int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.waiting -= bytes
}

func (w *job) answer(failure *wire.Refusal) {
	if w.done != nil {
		w.done(failure)
		w.done = nil
	}
}

func (j *Journal) noteAll() {
	for _, l := range j.logs.Load().byName {
		if l.noted == l.end.Load().stamp || j.broken.Load() {
			continue
		}
		if err := j.note(l); err != nil {
			j.setup.Log.Warn("cannot note where a log ends", "type", l.name, "error", err)
		}
	}
}
