package admission

import (
	"sync/atomic"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

// Retention is what the organisation stores. Its methods must be safe for concurrent use.
type Retention interface {
	// Rules returns those in force.
	Rules() policies.Retentions
	// LogOf returns the log that takes a type's events here, if any, or why that is not known yet. It must be quick.
	LogOf(eventType string) (string, *wire.Refusal)
	// KeyOf returns the rule of a type's current values, and ValuesOf that of the log which takes
	// them here. Each is zero if there is none. They must be quick.
	KeyOf(eventType string) policies.Retention
	ValuesOf(eventType string) policies.Retention
	// Open makes one of MQTT's logs, or says why it cannot. It may wait for the store, but only until that log is made.
	Open(log string) *wire.Refusal
	// NoteUnstored is told of admitted events that go to no log of their type, before their ack. It may wait for
	// the store, but only at the first of a run of them.
	NoteUnstored(eventType string, native bool)
}

// PolicyRetention is the Retention of a policy alone, as in a replay.
type PolicyRetention struct {
	Policy *atomic.Pointer[policies.Policy]
}

// Rules is as in [Retention].
func (p PolicyRetention) Rules() policies.Retentions { return p.Policy.Load().Retentions() }

// LogOf is as in [Retention].
func (p PolicyRetention) LogOf(eventType string) (string, *wire.Refusal) {
	return p.Policy.Load().For(eventType).Retention.Type, nil
}

// KeyOf is as in [Retention].
func (p PolicyRetention) KeyOf(eventType string) policies.Retention {
	return p.Policy.Load().For(eventType).Values
}

// ValuesOf is as in [Retention].
func (p PolicyRetention) ValuesOf(eventType string) policies.Retention { return p.KeyOf(eventType) }

// Open has no log to make.
func (PolicyRetention) Open(string) *wire.Refusal { return nil }

// NoteUnstored has no reader to tell.
func (PolicyRetention) NoteUnstored(string, bool) {}
