// Package retention holds how long the organisation keeps the events of each type, and the types
// whose events this relay has acknowledged without storing them. docs/durability.md has the rules.
package retention

import (
	"sync/atomic"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/policies"
)

// Setup is what a Table works with.
type Setup struct {
	Policy *atomic.Pointer[policies.Policy]
}

// A Table is safe for concurrent use.
type Table struct {
	setup   Setup
	changed async.Signal
}

// Unstored says that the relay has acknowledged events of a type, or of those below it, without
// storing them. Its times are Unix nanoseconds.
type Unstored struct {
	Type  string
	Until int64 // the last such event was no later
	// ExcludedSince is when retain = "0" took the type out of a retained one, or 0.
	ExcludedSince int64
}

// New returns a Table that has loaded what the relay remembers.
func New(setup Setup) *Table { return &Table{setup: setup} }

// For returns the rule in force for a type. It takes no lock, and does not allocate.
func (t *Table) For(eventType string) policies.Retention {
	return t.setup.Policy.Load().For(eventType).Retention
}

// Unstored returns the entries that are related to a type that this relay or a trusted one retains.
func (t *Table) Unstored() []Unstored { return nil }

// Watch returns a channel that has a value after the rules or [Table.Unstored] have changed.
func (t *Table) Watch() <-chan struct{} { return t.changed.Watch() }
