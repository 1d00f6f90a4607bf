package retention

import (
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

var errUninformed = wire.Defer(wire.Unavailable, 100*time.Millisecond, "this new relay has yet to hear from its peers which types it must store; try again shortly")

// Setup is what a Table works with.
type Setup struct {
	Authority *authority.Authority
	Records   *records.DB
	Log       *slog.Logger
	HasDisk   bool // false for a relay without a home
	HasPeers  bool // it has addresses to dial
}

// A Table is safe for concurrent use.
type Table struct {
	setup     Setup
	records   records.Table[record]
	mayWait   bool // for its organisation's rules: it is not the first relay, and could store
	view      atomic.Pointer[view]
	unstored  *marks
	changed   async.Signal
	published async.Broadcast
	needed    sync.Map      // has the names of MQTT's logs that packets have asked for
	due       chan struct{} // wakes the Keeper

	mu    sync.Mutex
	book  book
	inbox map[noticeKey]notice // the latest of each page of each relay
}

// New returns a Table that has loaded what the relay remembers. It has no logs until [Keeper.SetPolicy].
func New(now time.Time, setup Setup) *Table {
	t := &Table{
		setup: setup, records: records.NewTable[record](setup.Records, "retention."),
		mayWait: setup.HasDisk && setup.HasPeers && setup.Authority.Trust().Voucher() == nil,
		due:     make(chan struct{}, 1), book: book{}, inbox: map[noticeKey]notice{},
	}
	take := t.records.Reader(t.take)
	setup.Records.LoadOrSkip("a record of retention is damaged; its rules are taken from the logs, the policy and other relays", take)
	setup.Records.Follow(nil, take)
	t.view.Store(newView(now, t.book, setup.Authority, t.mayWait))
	t.unstored = loadMarks(now, t)
	return t
}

func (t *Table) take(name string, r *record) (changed bool, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r == nil {
		delete(t.book, name)
	} else {
		t.book[name] = *r
	}
	async.Wake(t.due)
	return false, nil
}

// For returns the rule in force for a type. It takes no lock, and does not allocate.
func (t *Table) For(eventType string) policies.Retention { return t.Rules().For(eventType) }

// KeyOf returns the rule in force for a type's current values, or zero. It takes no lock, and does not allocate.
func (t *Table) KeyOf(eventType string) policies.Retention { return t.view.Load().keys.For(eventType) }

// Keys returns the rules of current values by their event type, also other organisations' where ours has none.
// They are the same for as long as the pointer is.
func (t *Table) Keys() *policies.Retentions { return &t.view.Load().anyKeys }

// ValuesOf returns the rule of the log that takes a type's current values at this relay, or zero if
// none does. It takes no lock, and does not allocate.
func (t *Table) ValuesOf(eventType string) policies.Retention {
	v := t.view.Load()
	return v.logs[v.keys.For(eventType).Type]
}

// Rules returns those in force, also of current values, which the caller must not change.
func (t *Table) Rules() policies.Retentions { return t.view.Load().inForce }

// LogOf returns the log that takes a type's events at this relay, or "" if none does, or else why
// that, or the type's key, is not known yet. It takes no lock, and does not allocate.
func (t *Table) LogOf(eventType string) (string, *wire.Refusal) {
	v := t.view.Load()
	log := v.logOf(eventType)
	if v.waits && (log == "" || v.keys.For(eventType).Type == "") {
		return "", errUninformed
	}
	return log, nil
}

// Watch returns a channel that has a value after the rules or [Table.Unstored] have changed.
func (t *Table) Watch() <-chan struct{} { return t.changed.Watch() }

// copyBook returns the book, for the caller to change.
func (t *Table) copyBook() book {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.book)
}

// update stores what a change makes of the book. It may call change twice.
func (t *Table) update(change func(book)) error {
	draft := func() (old, next book) {
		old = t.copyBook()
		next = maps.Clone(old)
		change(next)
		return old, next
	}
	if old, next := draft(); maps.EqualFunc(old, next, record.equal) {
		return nil
	}
	unlock, err := t.setup.Records.Lock()
	defer unlock()
	if err != nil {
		return err
	}
	old, next := draft()
	for name, r := range next {
		if r.equal(old[name]) {
			continue
		}
		if err := t.records.Put(name, r); err != nil {
			return err
		}
		_, _ = t.take(name, &r)
	}
	for name := range old {
		if _, stays := next[name]; stays {
			continue
		}
		if err := t.records.Delete(name); err != nil {
			return err
		}
		_, _ = t.take(name, nil)
	}
	return nil
}

// publish puts a view in force.
func (t *Table) publish(v *view) {
	old := t.view.Swap(v)
	t.unstored.review(old, v)
	t.logChanges(old, v)
	t.changed.Notify()
	t.published.Notify()
}
