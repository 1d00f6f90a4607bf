// Package route forwards admitted events to the subscriptions that they match.
package route

import (
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

// recentPublishers is how many credentials a subscriber can ask for again.
const recentPublishers = 4096

// A Table holds a relay's subscriptions. It is safe for concurrent use.
type Table struct {
	publishers *lru.Cache[[32]byte, *identity.Credential]

	mu      sync.RWMutex
	filters filter.ByType[int32] // by slot
	slots   []subscription
	free    []int32
	slotOf  map[*admission.Claim]int32
}

type subscription struct {
	claim *admission.Claim
	to    Subscriber
}

// A Subscriber takes deliveries without blocking.
type Subscriber interface {
	// Drops reports whether it would only drop these events, and counts them if so.
	Drops(subject pla.StreamID, events int) bool
	Deliver(*outbox.Delivery)
	// Gap says that an unknown number of events may be missing.
	Gap(subject pla.StreamID, cause *wire.Refusal)
}

// NewTable returns an empty Table.
func NewTable() *Table {
	publishers, _ := lru.New[[32]byte, *identity.Credential](recentPublishers) // fails only on a size below 1
	return &Table{publishers: publishers, slotOf: map[*admission.Claim]int32{}}
}

// Add starts a subscription's deliveries.
func (t *Table) Add(c *admission.Claim, to Subscriber) {
	t.mu.Lock()
	defer t.mu.Unlock()
	slot := int32(len(t.slots))
	if n := len(t.free); n > 0 {
		slot, t.free = t.free[n-1], t.free[:n-1]
	} else {
		t.slots = append(t.slots, subscription{})
	}
	t.slots[slot], t.slotOf[c] = subscription{c, to}, slot
	t.filters.Add(c.Type, slot, c.Filter)
}

// Remove ends the deliveries of a subscription that was added.
func (t *Table) Remove(c *admission.Claim) {
	t.mu.Lock()
	defer t.mu.Unlock()
	slot := t.slotOf[c]
	delete(t.slotOf, c)
	t.filters.Remove(c.Type, slot)
	t.slots[slot], t.free = subscription{}, append(t.free, slot)
}

// Gap tells the subscriptions to a type, and to those above and below it, of a gap.
func (t *Table) Gap(eventType string, cause *wire.Refusal) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for c, slot := range t.slotOf {
		if event.Related(eventType, c.Type) {
			t.slots[slot].to.Gap(c.Subject, cause)
		}
	}
}

// Wants reports whether any subscription is to a type, or to one above it.
func (t *Table) Wants(eventType string) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return len(t.filters.For(nil, eventType)) > 0
}

// Len returns the number of subscriptions.
func (t *Table) Len() int {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return len(t.slotOf)
}

// NotePublisher keeps a credential for [Table.Publisher].
func (t *Table) NotePublisher(cred *identity.Credential) { t.publishers.Add(cred.Hash(), cred) }

// Publisher returns a recent publisher's credential by its hash, or nil.
func (t *Table) Publisher(hash [32]byte) *identity.Credential {
	cred, _ := t.publishers.Peek(hash)
	return cred
}
