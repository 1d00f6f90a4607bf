package durable

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/journal"
	"github.com/weir-relay/weir/relay/internal/retention"
	"github.com/weir-relay/weir/relay/internal/topology"
)

const (
	// maxFormerIDs is how many of a relay's earlier keys its logs are still known by.
	maxFormerIDs = 8
	// scanSpacing lets the writes that come together share one look at the logs.
	scanSpacing = 2 * time.Millisecond
	// maxUnstored bounds the entries in one index. The rest are joined under its type.
	maxUnstored = 64
)

// A catalogue tells other relays what this one has: in its link state, which types, and in an
// index, where each log ends.
type catalogue struct {
	setup    *Setup
	store    storeRecord
	changed  *async.Broadcast // the service's
	advanced async.Broadcast  // any index may be another
	logs     <-chan struct{}
	rules    <-chan struct{}
	updating sync.Mutex // keeps the link states in order

	mu       sync.Mutex
	run      string // changes with each start, and when a log has gone
	version  uint64
	ends     map[*journal.Log]listedEnd
	unstored []retention.Unstored
	noted    uint64 // the version at which unstored last changed
}

// A storeRecord tells this store from one that was made after it was lost.
type storeRecord struct {
	ID     int64         `json:"id,string"`
	Relays []identity.ID `json:"relays"` // the ids that its relay has had, the latest first
}

type listedEnd struct {
	stamp   int64
	version uint64
}

// An index is the answer to a fetch that names no log.
type index struct {
	Run     string `json:"run"`
	Version uint64 `json:"version"`
	// Asked and Answered are when the fetch came and when this left, by the answering relay's clock.
	Asked    int64         `json:"asked,string"`
	Answered int64         `json:"answered,string"`
	Former   []identity.ID `json:"former,omitempty"`
	// Logs are those that have changed since the fetch's version, or all if that was of another run.
	Logs     []indexedLog    `json:"logs,omitempty"`
	Unstored []unstoredEntry `json:"unstored,omitempty"`
	// Lost is the last stamp at which current values are known to have been lost.
	Lost int64 `json:"lost,string,omitzero"`
	// Banned has the holders whose current values are withheld, if the fetch had Now.
	Banned []identity.ID `json:"banned,omitempty"`
}

type indexedLog struct {
	Type string     `json:"type"`
	ID   wire.LogID `json:"id"`
	End  int64      `json:"end,string"`
}

// An unstoredEntry is a [retention.Unstored] on the wire.
type unstoredEntry struct {
	Type          string `json:"type"`
	Until         int64  `json:"until,string"`
	ExcludedSince int64  `json:"excluded_since,string,omitzero"`
}

func newCatalogue(setup *Setup, changed *async.Broadcast) *catalogue {
	c := &catalogue{setup: setup, changed: changed, logs: setup.Journal.Watch(), rules: setup.Retention.Watch(), run: rand.Text(), ends: map[*journal.Log]listedEnd{}}
	c.store.ID = time.Now().UnixNano()
	table := records.NewTable[storeRecord](setup.Records, "store.")
	setup.Records.LoadOrSkip("the store's id is damaged, so durable readers elsewhere will be told of a gap", table.Reader(func(_ string, r *storeRecord) (bool, error) {
		c.store = *r
		return false, nil
	}))
	if self := setup.Mesh.ID(); len(c.store.Relays) == 0 || c.store.Relays[0] != self {
		c.store.Relays = slices.Insert(c.store.Relays[:min(len(c.store.Relays), maxFormerIDs)], 0, self)
		setup.Records.LogFailure(table.Put("id", c.store))
	}
	return c
}

// ids returns this relay's id, and then those that it had before.
func (c *catalogue) ids() []identity.ID { return c.store.Relays }

func (c *catalogue) keep(ctx context.Context) {
	for async.Sleep(ctx, scanSpacing) {
		select {
		case <-ctx.Done():
		case <-c.logs:
			c.update(false)
		case <-c.rules:
			c.update(true)
		}
	}
}

func (c *catalogue) update(rulesChanged bool) {
	c.updating.Lock()
	defer c.updating.Unlock()
	if c.scan(rulesChanged) {
		c.setup.Mesh.SetLogs(topology.Logs{Store: c.store.ID, Types: c.list()})
		c.changed.Notify()
	}
}

// scan notes where the logs end. It reports whether more has changed than that.
func (c *catalogue) scan(rulesChanged bool) (reshaped bool) {
	defer c.advanced.Notify()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.version++
	if rulesChanged {
		if unstored := c.setup.Retention.Unstored(); !slices.Equal(unstored, c.unstored) {
			c.unstored, c.noted = unstored, c.version
		}
	}
	logs := c.setup.Journal.Logs()
	for _, l := range logs {
		if old, known := c.ends[l]; !known || old.stamp != l.End().Stamp {
			c.ends[l], reshaped = listedEnd{l.End().Stamp, c.version}, reshaped || old.stamp == 0
		}
	}
	if len(c.ends) > len(logs) {
		maps.DeleteFunc(c.ends, func(l *journal.Log, _ listedEnd) bool { return !slices.Contains(logs, l) })
		c.run, reshaped = rand.Text(), true
	}
	return reshaped || rulesChanged
}

// list returns the types that the link state is to have.
func (c *catalogue) list() []topology.Log {
	c.mu.Lock()
	defer c.mu.Unlock()
	var types []topology.Log
	for l, end := range c.ends {
		retained := c.setup.Retention.For(l.Type).Type != ""
		if retained || end.stamp > 0 {
			types = append(types, topology.Log{Type: l.Type, Empty: end.stamp == 0, Retained: retained})
		}
	}
	for _, u := range c.unstored {
		types = append(types, topology.Log{Type: u.Type})
	}
	return topology.CoverLogs(types)
}

// awaitIndex returns the index of a type once that has news for a fetch, or after pollTime.
func (c *catalogue) awaitIndex(ctx context.Context, eventType string, r *fetchRequest) *index {
	asked, timeout := time.Now().UnixNano(), time.After(pollTime)
	for waiting := true; ; {
		advanced := c.advanced.Next()
		if x, news := c.index(eventType, r); news || !waiting {
			x.Asked, x.Answered = asked, time.Now().UnixNano()
			return x
		}
		select {
		case <-advanced:
		case <-timeout:
			waiting = false
		case <-ctx.Done():
			waiting = false
		}
	}
}

func (c *catalogue) index(eventType string, r *fetchRequest) (_ *index, news bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	x, known := &index{Run: c.run, Version: c.version, Former: c.ids()[1:]}, r.Version
	if r.Run != c.run {
		known = 0
	}
	for l, end := range c.ends {
		if end.version > known && end.stamp > 0 && related(l.Type, eventType) {
			x.Logs = append(x.Logs, indexedLog{l.Type, l.ID, end.stamp})
		}
	}
	for _, u := range c.unstored {
		switch last := maxUnstored - 1; {
		case r.Values || r.MQTT || !event.Related(u.Type, eventType):
		case len(x.Unstored) <= last:
			x.Unstored = append(x.Unstored, unstoredEntry(u))
		default:
			x.Unstored[last] = unstoredEntry{Type: eventType, Until: max(x.Unstored[last].Until, u.Until)}
		}
	}
	return x, r.Now || known == 0 || len(x.Logs) > 0 || c.noted > known && len(x.Unstored) > 0
}
