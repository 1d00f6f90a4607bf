// Package reads remembers with which filters each identity has read the logs, for as long as
// the logs may hold what it read. The gate judges an identity's new filters together with those.
package reads

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
)

const (
	// A read costs its text and readCost. Past maxTotal, an identity may still have leastEach.
	readCost  = 256
	maxEach   = 1 << 20
	maxTotal  = 64 << 20
	leastEach = 4 << 10
	// writeEvery is the least time between two rounds of writes that no client waits for.
	writeEvery = time.Second
)

var errFull = wire.Refuse(wire.TooLarge, "the relay remembers as many of this identity's filters on stored events as it can, until those events expire; "+
	"use one of them again, or ask the operator for a wide grant (--wide of weir grant or weir issue)")

// A Table is an [admission.Reads] in the relay's store. It is safe for concurrent use.
type Table struct {
	db    *records.DB
	table records.Table[record]
	due   chan struct{}

	writing sync.Mutex // keeps the writes of one record in order; comes before mu

	mu      sync.Mutex
	readers map[string]*reader // by id
	cost    int
}

type reader struct {
	reads map[string]*entry // by the name of the record
	cost  int
}

type record struct {
	Type   string    `json:"type"`
	Filter string    `json:"filter"`
	Passed bool      `json:"passed,omitzero"`
	Until  time.Time `json:"until"`
}

type entry struct {
	record
	life    time.Duration // of the log's events
	running int           // subscriptions of this process
	unsaved bool
	saved   time.Time // the Until that the store has
}

func (r *record) cost() int { return readCost + len(r.Type) + len(r.Filter) }

// extend runs ahead, so that a read that goes on is seldom written and yet outlasts a crash.
func (e *entry) extend(now time.Time) {
	e.Until, e.unsaved = now.Add(e.life+max(e.life/8, time.Minute)), true
}

func nameOf(r admission.Read) string {
	return fmt.Sprintf("%s.%.16x", r.By, sha256.Sum256([]byte(r.Type+" "+r.Filter)))
}

func readerOf(name string) string {
	id, _, _ := strings.Cut(name, ".")
	return id
}

// New loads the table, and follows what other processes write to it.
func New(db *records.DB) *Table {
	t := &Table{db: db, table: records.NewTable[record](db, "read."), due: make(chan struct{}, 1), readers: map[string]*reader{}}
	take := t.table.Reader(t.take)
	db.LoadOrSkip("an earlier read of stored events is forgotten", take)
	db.Follow(nil, take)
	return t
}

func (t *Table) take(name string, r *record) (changed bool, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer async.Wake(t.due)
	switch e := t.find(name); {
	case r == nil && e != nil && e.running > 0:
		e.unsaved = true
	case r == nil:
		t.remove(name)
	case e == nil:
		t.add(name, &entry{record: *r, saved: r.Until})
	default:
		e.Passed, e.saved = e.Passed || r.Passed, r.Until
		if r.Until.After(e.Until) {
			e.Until = r.Until
		}
	}
	return false, nil
}

func (t *Table) find(name string) *entry {
	if by := t.readers[readerOf(name)]; by != nil {
		return by.reads[name]
	}
	return nil
}

func (t *Table) add(name string, e *entry) {
	by := t.readers[readerOf(name)]
	if by == nil {
		by = &reader{reads: map[string]*entry{}}
		t.readers[readerOf(name)] = by
	}
	by.reads[name] = e
	by.cost, t.cost = by.cost+e.cost(), t.cost+e.cost()
}

func (t *Table) remove(name string) {
	e, by := t.find(name), t.readers[readerOf(name)]
	if e == nil {
		return
	}
	delete(by.reads, name)
	by.cost, t.cost = by.cost-e.cost(), t.cost-e.cost()
	if len(by.reads) == 0 {
		delete(t.readers, readerOf(name))
	}
}

// Begin is as in [admission.Reads]. If the store fails, the read is remembered until the relay stops.
func (t *Table) Begin(r admission.Read, life time.Duration) *wire.Refusal {
	name := nameOf(r)
	isNew, full := t.begin(name, record{Type: r.Type, Filter: r.Filter}, life)
	if isNew {
		t.save(name)
	}
	async.Wake(t.due)
	return full
}

func (t *Table) begin(name string, r record, life time.Duration) (isNew bool, full *wire.Refusal) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.find(name)
	if isNew = e == nil; isNew {
		cost := r.cost()
		if by := t.readers[readerOf(name)]; by != nil {
			cost += by.cost
		}
		if cost > maxEach || cost > leastEach && t.cost > maxTotal {
			return false, errFull
		}
		e = &entry{record: r}
		t.add(name, e)
	}
	e.life = life
	e.running++
	if now := time.Now(); e.saved.After(now.Add(life)) { // so clients that all come back at once cause no writes
		e.Until = e.saved
	} else {
		e.extend(now)
	}
	return isNew, nil
}

// change applies to a read, if it is known.
func (t *Table) change(r admission.Read, apply func(*entry)) {
	name := nameOf(r)
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.find(name); e != nil {
		apply(e)
		async.Wake(t.due)
	}
}

// End is as in [admission.Reads].
func (t *Table) End(r admission.Read) {
	t.change(r, func(e *entry) { e.running, e.Until = e.running-1, time.Now().Add(e.life) })
}

// Pass is as in [admission.Reads].
func (t *Table) Pass(r admission.Read) {
	t.change(r, func(e *entry) { e.unsaved, e.Passed = e.unsaved || !e.Passed, true })
}

// Forget is as in [admission.Reads].
func (t *Table) Forget(r admission.Read) {
	t.change(r, func(e *entry) { e.Until = time.Time{} })
}

// Ended is as in [admission.Reads].
func (t *Table) Ended(id identity.ID) (passed map[admission.Read]bool) {
	key, now := id.String(), time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.readers[key] == nil {
		return nil
	}
	passed = map[admission.Read]bool{}
	for _, e := range t.readers[key].reads {
		if e.running == 0 && now.Before(e.Until) {
			passed[admission.Read{By: id, Type: e.Type, Filter: e.Filter}] = e.Passed
		}
	}
	return passed
}

// Run keeps the store up to date until ctx ends.
func (t *Table) Run(ctx context.Context) {
	defer t.saveAll()
	for ok := true; ok; ok = async.Sleep(ctx, writeEvery) {
		var timeout <-chan time.Time
		if next := t.saveAll(); !next.IsZero() {
			timeout = time.After(time.Until(next))
		}
		select {
		case <-ctx.Done():
		case <-t.due:
		case <-timeout:
		}
	}
}

// saveAll returns when time will make more work, or zero.
func (t *Table) saveAll() (next time.Time) {
	now := time.Now()
	var names []string
	t.mu.Lock()
	for _, by := range t.readers {
		for name, e := range by.reads {
			due := e.Until
			if e.running > 0 {
				if !now.Before(e.Until.Add(-e.life)) {
					e.extend(now)
				}
				due = e.Until.Add(-e.life)
			}
			if e.unsaved || !now.Before(due) {
				names = append(names, name)
			}
			if now.Before(due) && (next.IsZero() || due.Before(next)) {
				next = due
			}
		}
	}
	t.mu.Unlock()
	for _, name := range names {
		t.save(name)
	}
	return next
}

// save writes a read, or deletes it if it has run out.
func (t *Table) save(name string) {
	t.writing.Lock()
	defer t.writing.Unlock()
	var kept *record
	t.mu.Lock()
	if e := t.find(name); e != nil && (e.running > 0 || time.Now().Before(e.Until)) {
		kept, e.unsaved, e.saved = new(e.record), false, e.Until
	} else {
		t.remove(name)
	}
	t.mu.Unlock()
	if kept == nil {
		t.db.LogFailure(t.table.Delete(name))
	} else {
		t.db.LogFailure(t.table.Put(name, *kept))
	}
}
