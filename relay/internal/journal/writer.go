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

// Run writes what is appended, until ctx ends. All that queues during one write shares the next.
func (j *Journal) Run(ctx context.Context) {
	var (
		buffer    []byte
		note      <-chan time.Time
		retry     <-chan time.Time
		unwritten []job
	)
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
		unwritten, j.jobs = append(unwritten, j.jobs...), nil
		j.mu.Unlock()
		for len(unwritten) > 0 && retry == nil {
			n, err := j.write(&buffer, unwritten)
			if j.broken.Store(err != nil); err != nil {
				j.setup.Log.Error("cannot store events, so retained types are refused", "error", err)
				retry = time.After(retryEvery)
			}
			unwritten = j.finish(unwritten, n)
		}
		// The gate has taken these events, so they stay: a resend must find them stored.
		for i := range unwritten {
			unwritten[i].answer(errBroken)
		}
		if note == nil {
			note = time.After(noteEvery)
		}
	}
}

// write stores the first jobs, as many as fit one batch of each log, and returns how many. If
// it fails, those that it has stored have lost their log.
func (j *Journal) write(buffer *[]byte, jobs []job) (n int, _ error) {
	var order []*typeLog
	batches, sizes, chains := map[*typeLog]*batch{}, map[*typeLog]int{}, map[*typeLog]string{}
	for ; n < len(jobs); n++ {
		l, e := jobs[n].log, &jobs[n].entry
		if l == nil {
			continue
		}
		size := e.size()
		if e.chain == chains[l] {
			size -= len(e.chain)
		}
		if batchHeader+sizes[l]+size > store.MaxEntry {
			break
		}
		if batches[l] == nil {
			batches[l], order = new(batch), append(order, l)
		}
		batches[l].entries, sizes[l], chains[l] = append(batches[l].entries, *e), sizes[l]+size, e.chain
	}
	for _, l := range order {
		b, last := batches[l], l.end.Load()
		b.stamp, b.previous = j.clock.next(time.Now()), last.stamp
		*buffer = b.append((*buffer)[:0])
		seq, err := l.kept.Load().Append(*buffer)
		if err != nil {
			return 0, err
		}
		l.end.Store(&end{seq, b.stamp, make(chan struct{})})
		close(last.grown)
		for i := range jobs[:n] {
			if jobs[i].log == l {
				jobs[i].log = nil
			}
		}
	}
	return n, nil
}

// finish answers the first n jobs, and returns the rest.
func (j *Journal) finish(jobs []job, n int) []job {
	size := 0
	for i := range jobs[:n] {
		jobs[i].answer(nil)
		size += jobs[i].size()
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.waiting -= size
	return slices.Delete(jobs, 0, n)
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
