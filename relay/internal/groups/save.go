package groups

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/eventset"
	"github.com/weir-relay/weir/internal/lru"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	// progressEvery is how often a cursor is saved that has passed no job.
	progressEvery = 5 * time.Second
	maxGather     = 5 * time.Millisecond
	saveRetry     = time.Second
	// finishedSize bounds the memory of finished events, in bytes. It holds about 1,500 streams.
	finishedSize = 512 << 10
	// maxRecent is how many bytes of them a state may carry, before their own record is written anew.
	maxRecent = 1 << 10
)

// unsaved is what a group's next write is to settle.
type unsaved struct {
	dirty   bool
	moved   time.Time // when the cursor did, if that is all
	saving  bool
	added   []*deadJob
	dropped []*deadJob
	writing int // how many more of those the write under way has
	// These wait for the write.
	unconfirmed map[*worker]bool
	flushes     []chan struct{}
	joined      chan struct{} // another worker waits
	// busy is how many workers the last write has confirmed or kept waiting, and writeTime how long it took.
	busy      int
	writeTime time.Duration
	// wholeDue says that the record of finished events may lack more than recent.
	wholeDue bool
}

func loadGroup(sv *server, d *definition) *group {
	g := &group{
		server: sv, entry: d.Entry, definition: d, owner: sv.setup.Authority.Verify(d.Chain), stopped: make(chan struct{}), wake: make(chan struct{}, 1), stopRead: func() {},
		cursor: positions{}, jobs: map[eventset.ID]*job{}, freshIn: map[wire.LogID]int{}, open: map[*job]bool{}, timed: map[*job]bool{}, workers: map[*worker]bool{},
		finished: eventset.Set{Limit: finishedSize}, recent: eventset.Set{Limit: finishedSize},
		withheld: map[wire.Reason]int{}, dead: deadJobs{byID: map[eventset.ID]*deadJob{}}, unsaved: unsaved{unconfirmed: map[*worker]bool{}, joined: make(chan struct{}, 1)},
	}
	g.ctx, g.stop = context.WithCancelCause(sv.ctx)
	g.unchecked = lru.New[eventset.ID, identity.Scope](maxUnchecked, nil)
	token := d.Entry.Token
	saved := cmp.Or(sv.tables.states.get(token), &state{Cursor: wire.Cursor{Since: d.Entry.Made.UnixNano()}})
	g.since, g.gaps, g.idle = saved.Cursor.Since, slices.Clone(saved.Gaps), saved.Idle
	for _, gap := range g.gaps {
		g.lastGap = gap.Number
	}
	for _, p := range saved.Cursor.Positions {
		g.cursor[p.Log] = p
	}
	// A damaged set only lets a second copy of an event through.
	_, _ = g.finished.Load(*cmp.Or(sv.tables.finished.get(token), new([]byte)))
	_, _ = g.finished.Load(saved.Finished)
	_, _ = g.recent.Load(saved.Finished)

	var dead []*deadJob
	for name, record := range sv.tables.dead.all() {
		if strings.HasPrefix(name, token) {
			dead = append(dead, record)
		}
	}
	g.loadDead(dead, saved.Retried)

	g.read = maps.Clone(g.cursor)
	for _, o := range saved.Open {
		if g.dead.byID[o.ID] != nil || g.finished.Has(o.ID) { // those are written before the state
			continue
		}
		j := &job{id: o.ID, at: o.At, failures: o.Failures, why: "it failed"}
		g.jobs[j.id], g.open[j] = j, true
		g.missing++
		if g.read.passed(j.at) {
			g.read[j.at.Log] = j.at
		}
	}
	return g
}

// change has the state written.
func (g *group) change() {
	if !g.dirty {
		g.dirty = true
		async.Wake(g.wake)
	}
}

// confirm tells a worker once all that it has said is on disk.
func (g *group) confirm(w *worker) {
	if g.dirty || g.saving {
		g.unconfirmed[w] = true
		async.Wake(g.wake)
		async.Wake(g.joined)
	} else {
		w.tell(&wire.News{Saved: w.serial})
	}
}

// flush returns once all is on disk. It needs g.mu not to be held.
func (g *group) flush() *wire.Refusal {
	saved := make(chan struct{})
	g.locked(func() { g.flushes = append(g.flushes, saved) })
	async.Wake(g.wake)
	select {
	case <-saved:
		return nil
	case <-g.ctx.Done():
		return errMoved
	}
}

// A write is all that has queued since the last.
type write struct {
	state          *state // nil if nothing has changed
	finished       []byte // nil unless its record is written anew
	added, dropped []*deadJob
	serials        map[*worker]uint64
	flushes        []chan struct{}
}

// gather lets the workers that the last write has confirmed join the next one, for no longer than a write
// takes. Workers that each wait for their ack would otherwise take turns, and need twice as many writes.
func (g *group) gather() {
	var timeout <-chan time.Time
	for {
		g.mu.Lock()
		waiting, busy, patience := len(g.unconfirmed), g.busy, min(g.writeTime, maxGather)
		g.mu.Unlock()
		if waiting == 0 || waiting >= busy {
			return
		}
		if timeout == nil {
			timeout = time.After(patience)
		}
		select {
		case <-g.joined:
		case <-timeout:
			return
		}
	}
}

// save reports false if the store has failed. The next one then tries all of it again.
func (g *group) save() bool {
	w, began := g.beginWrite(), time.Now()
	saved := w.state == nil || g.server.write(func() error { return g.store(w) }) == nil
	g.mu.Lock()
	defer g.mu.Unlock()
	lagged := g.writesLag()
	g.saving, g.writing = false, 0
	if w.state != nil {
		g.busy, g.writeTime = len(g.unconfirmed), time.Since(began)
	}
	for worker, serial := range w.serials {
		if w.state != nil && !g.unconfirmed[worker] {
			g.busy++
		}
		if saved {
			worker.tell(&wire.News{Saved: serial})
		} else {
			g.unconfirmed[worker] = true
		}
	}
	if !saved {
		g.dirty, g.wholeDue = true, g.wholeDue || w.finished != nil
		g.added, g.dropped, g.flushes = append(w.added, g.added...), append(w.dropped, g.dropped...), append(w.flushes, g.flushes...)
		return false
	}
	for _, flushed := range w.flushes {
		close(flushed)
	}
	if lagged {
		g.dispatch()
	}
	return true
}

func (g *group) beginWrite() *write {
	g.mu.Lock()
	defer g.mu.Unlock()
	w := &write{added: g.added, dropped: g.dropped, flushes: g.flushes, serials: map[*worker]uint64{}}
	for worker := range g.unconfirmed {
		w.serials[worker] = worker.serial
	}
	clear(g.unconfirmed)
	g.added, g.dropped, g.flushes, g.writing = nil, nil, nil, len(w.added)+len(w.dropped)
	if !g.dirty {
		return w
	}
	g.dirty, g.moved, g.saving = false, time.Time{}, true
	w.state = &state{Cursor: g.cursor.cursor(g.since), Finished: g.recent.Append(nil, time.Time{}), Gaps: slices.Clone(g.gaps), Retried: g.dead.retried, Idle: g.idle}
	for j := range g.open {
		w.state.Open = append(w.state.Open, openJob{j.id, j.at, j.failures})
	}
	if len(w.state.Finished) > maxRecent || g.wholeDue {
		w.finished, w.state.Finished = g.encodeFinished(), nil
		g.recent, g.wholeDue = eventset.Set{Limit: finishedSize}, false
	}
	return w
}

// encodeFinished forgets the oldest streams if they would not fit a record, in base64.
func (g *group) encodeFinished() []byte {
	for size := finishedSize / 2; ; size /= 2 {
		if encoded := g.finished.Append(nil, time.Time{}); len(encoded) < records.MaxValue/2 {
			return encoded
		}
		g.finished.Trim(size, time.Unix(1<<62, 0))
	}
}

// store writes in an order that loses no job to a crash between two records.
func (g *group) store(w *write) error {
	t, token := &g.server.tables, g.entry.Token
	for _, dead := range w.added {
		if err := t.dead.put(g.deadName(dead), dead); err != nil {
			return err
		}
	}
	if w.finished != nil {
		if err := t.finished.put(token, &w.finished); err != nil {
			return err
		}
	}
	if err := t.states.put(token, w.state); err != nil {
		return err
	}
	for _, dead := range w.dropped {
		if err := t.dead.delete(g.deadName(dead)); err != nil {
			return err
		}
	}
	return nil
}
