// Package current keeps the current values of the types that have a key. docs/current.md says what readers are promised.
//
// A value is stored in a log at the relay where it enters. A [Table] is an index in memory over
// such logs: this relay's, which this package reads and compacts, and other relays', which are given to it.
package current

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/quota"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/journal"
	"github.com/weir-relay/weir/relay/internal/retention"
	"github.com/weir-relay/weir/relay/internal/store"
)

// retryEvery is how often a log is tried that cannot be read.
const retryEvery = time.Second

// Setup is what Tables work with.
type Setup struct {
	Journal   *journal.Journal
	Retention *retention.Table
	Authority *authority.Authority
	Policy    *atomic.Pointer[policies.Policy]
	Store     *store.Store // nil for a relay without a home
	Log       *slog.Logger
}

// Tables has a [Table] for each outermost type with a key. It is safe for concurrent use.
type Tables struct {
	setup              Setup
	ledger             ledger
	set                atomic.Pointer[tableSet]
	changed            async.Signal
	readDue, upkeepDue chan struct{}
	rules, logs, trust <-chan struct{}

	mu sync.Mutex // is held to replace set
}

// A tableSet is immutable.
type tableSet struct {
	keys   *policies.Retentions // that it was made for
	byType map[string]*Table
}

// New returns Tables that load once they run.
func New(setup Setup) *Tables {
	ts := &Tables{
		setup: setup, ledger: ledger{used: quota.NewLedger()}, readDue: make(chan struct{}, 1), upkeepDue: make(chan struct{}, 1),
		rules: setup.Retention.Watch(), logs: setup.Journal.Watch(), trust: setup.Authority.Watch(),
	}
	ts.set.Store(new(tableSet))
	return ts
}

// Watch returns a channel that has a value once the tables are others.
func (ts *Tables) Watch() <-chan struct{} { return ts.changed.Watch() }

// All returns the tables in no order.
func (ts *Tables) All() []*Table { return slices.Collect(maps.Values(ts.inForce().byType)) }

// For returns nil for a type that has no key.
func (ts *Tables) For(eventType string) *Table {
	byType := ts.inForce().byType
	for name := range event.Lineage(eventType) {
		if t := byType[name]; t != nil && t.indexOf(eventType) != nil {
			return t
		}
	}
	return nil
}

func (ts *Tables) inForce() *tableSet {
	if set := ts.set.Load(); set.keys == ts.setup.Retention.Keys() {
		return set
	}
	return ts.replace(nil)
}

// replace makes a new table wherever the rules have changed, and in place of stale.
func (ts *Tables) replace(stale *Table) *tableSet {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	old, next := ts.set.Load(), &tableSet{ts.setup.Retention.Keys(), map[string]*Table{}}
	for name, rules := range byOutermost(*next.keys) {
		t := old.byType[name]
		if t == nil || t == stale || !maps.Equal(t.rules, rules) {
			t = newTable(name, rules, &ts.setup, &ts.ledger)
		}
		next.byType[name] = t
	}
	ts.set.Store(next)
	for name, t := range old.byType {
		if next.byType[name] != t {
			t.end()
		}
	}
	if !maps.Equal(old.byType, next.byType) {
		async.Wake(ts.readDue)
		async.Wake(ts.upkeepDue)
		ts.changed.Notify()
	}
	return next
}

// byOutermost sorts rules under the outermost type above each that has a key. It leaves out their sizes, which no table depends on.
func byOutermost(keys policies.Retentions) map[string]policies.Retentions {
	sorted := map[string]policies.Retentions{}
	for eventType, rule := range keys {
		for name := range event.Lineage(eventType) {
			if keys[name].Key == "" {
				continue
			}
			if sorted[name] == nil {
				sorted[name] = policies.Retentions{}
			}
			sorted[name][eventType] = policies.Retention{Type: rule.Type, Age: rule.Age, Key: rule.Key}
			break
		}
	}
	return sorted
}

// LogsOf returns this relay's logs that can have a table's values.
func (ts *Tables) LogsOf(t *Table) (logs []*journal.Log) {
	name := policies.ValuesLog(t.Type)
	for _, l := range ts.setup.Journal.Logs() {
		if event.Related(l.Type, name) {
			logs = append(logs, l)
		}
	}
	return logs
}

// Run keeps the tables up with this relay's logs, and those logs small, until ctx ends.
func (ts *Tables) Run(ctx context.Context) {
	var upkeep sync.WaitGroup
	defer upkeep.Wait()
	upkeep.Go(func() { ts.keep(ctx) })
	readers := map[*Table]map[*journal.Log]*logReader{}
	for ctx.Err() == nil {
		var retry <-chan time.Time
		tables := ts.All()
		maps.DeleteFunc(readers, func(t *Table, _ map[*journal.Log]*logReader) bool { return t.hasEnded() })
		for _, t := range tables {
			if readers[t] == nil {
				readers[t] = map[*journal.Log]*logReader{}
			}
			if err := ts.read(t, readers[t]); err != nil {
				ts.setup.Log.Error("cannot read stored current values, and will try again", "type", t.Type, "error", err)
				retry = time.After(retryEvery)
			}
		}
		logs, due := ts.logs, ts.readDue
		if retry != nil {
			logs, due = nil, nil
		} else if len(tables) == 0 {
			logs = nil
		}
		select {
		case <-ctx.Done():
		case <-ts.rules:
		case <-logs:
		case <-due:
		case <-retry:
		}
	}
}

type logReader struct {
	journal.Reader
	at   int64
	goal int64 // where the log ended when it was found
}

// read takes one batch of each log, so that a large table does not hold up the others.
func (ts *Tables) read(t *Table, readers map[*journal.Log]*logReader) error {
	loaded := true
	for _, l := range ts.LogsOf(t) {
		if readers[l] == nil {
			readers[l] = &logReader{Reader: journal.Reader{Log: l}, goal: l.End().Stamp}
		}
		r := readers[l]
		b, err := r.Next(r.at)
		if err != nil {
			return err
		}
		if b != nil {
			t.Take(SourceOf(l), b)
			r.at = b.Stamp
			async.Wake(ts.readDue)
		}
		if b != nil && l.Bytes() > l.Size()/2 {
			async.Wake(ts.upkeepDue)
		}
		loaded = loaded && r.at >= r.goal
	}
	if loaded && !isClosed(t.loaded) {
		close(t.loaded)
	}
	return nil
}
