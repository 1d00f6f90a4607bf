// Package current keeps the current values of the types that have a key. docs/reference/storage.md says what readers are promised.
//
// A value is stored in a log at the relay where it enters. A [Table] is an index in memory over
// such logs: this relay's, which this package reads and compacts, and other relays', which are given to it.
package current

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/quota"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/journal"
	"github.com/weir-relay/weir/relay/internal/retention"
	"github.com/weir-relay/weir/relay/internal/store"
)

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
	setup                 Setup
	ledger                ledger
	set                   atomic.Pointer[tableSet]
	hasRetained           atomic.Bool // the table of retained messages is wanted
	changed               async.Signal
	readDue, upkeepDue    chan struct{}
	rules, written, trust <-chan struct{}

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
		rules: setup.Retention.Watch(), written: setup.Journal.Watch(), trust: setup.Authority.Watch(),
	}
	ts.set.Store(new(tableSet))
	return ts
}

// Watch returns a channel that has a value once the tables are others, or one has first become [Table.Local].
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
	wanted := byOutermost(*next.keys)
	if ts.hasRetained.Load() {
		wanted[event.AnyType] = policies.Retentions{event.AnyType: retainedRule}
	}
	for name, rules := range wanted {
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
