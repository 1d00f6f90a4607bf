package gossip

import (
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/quota"
)

// A Kind says how a [Table] treats its values, which must not change once they are in it.
// The kind's owner checks a value's signatures before it offers the value to the table.
type Kind[K, V comparable] interface {
	// Key returns what a value is about. A table has one value for each key.
	Key(V) K
	// Merge returns what to keep once heard is known too: held itself if that adds nothing.
	// held is zero if the table has no value with the key.
	Merge(now time.Time, held, heard V) V
	// Charges returns who pays for a value.
	Charges(V) []quota.Charge
	Expiry(V) time.Time
	// Compare orders the values that a new neighbour is sent.
	Compare(a, b V) int
}

// A Table keeps signed values until they expire, holds their payers to quotas, and queues them
// for each neighbour. Any goroutine may call Get, All and Follow. The kind's owner makes the other
// calls one at a time.
type Table[K, V comparable] struct {
	kind   Kind[K, V]
	rows   sync.Map // from K to V
	feeds  sync.Map // has each *Feed as a key
	ledger *quota.Ledger
	due    time.Time // no value expires before
}

// NewTable returns an empty Table.
func NewTable[K, V comparable](kind Kind[K, V]) *Table[K, V] {
	return &Table[K, V]{kind: kind, ledger: quota.NewLedger()}
}

// Get returns the value of a key, or the zero V.
func (t *Table[K, V]) Get(key K) V {
	found, _ := t.rows.Load(key)
	value, _ := found.(V)
	return value
}

// All yields the values in no order.
func (t *Table[K, V]) All(yield func(V) bool) {
	t.rows.Range(func(_, value any) bool { return yield(value.(V)) })
}

// Offer merges a value from a neighbour, and spreads the result if that is news. If the
// result would overdraw an account, Offer changes nothing and returns the charge.
func (t *Table[K, V]) Offer(now time.Time, heard V, from identity.ID) *quota.Charge {
	held := t.Get(t.kind.Key(heard))
	merged := t.kind.Merge(now, held, heard)
	if merged == held {
		return nil
	}
	if over := t.Overdraft(now, merged); over != nil {
		return over
	}
	t.ledger.CountOffer(now, t.kind.Charges(merged))
	if merged != heard {
		from = identity.ID{} // it has news for the sender too
	}
	t.Put(merged)
	t.Spread(merged, from)
	return nil
}

// Overdraft returns the first of a value's charges that its account cannot pay now, or nil.
// What the account pays for the value that would be replaced is refunded.
func (t *Table[K, V]) Overdraft(now time.Time, value V) *quota.Charge {
	var refunds []quota.Charge
	if held, ok := t.rows.Load(t.kind.Key(value)); ok {
		refunds = t.kind.Charges(held.(V))
	}
	return t.ledger.Overdraft(now, t.kind.Charges(value), refunds)
}

// Put keeps a value, whatever it replaces and whatever the quotas. It tells no neighbour.
func (t *Table[K, V]) Put(value V) {
	replaced, ok := t.rows.Swap(t.kind.Key(value), value)
	if ok {
		t.ledger.Refund(t.kind.Charges(replaced.(V)))
	}
	t.ledger.Pay(t.kind.Charges(value))
	t.noteExpiry(value)
}

// Spread queues a value of the table for every neighbour but one, which may be zero.
func (t *Table[K, V]) Spread(value V, except identity.ID) {
	for key := range t.feeds.Range {
		if f := key.(*Feed[K, V]); f.neighbour != except {
			f.push(t.kind.Key(value))
		}
	}
}

// Delete removes a value that the table has.
func (t *Table[K, V]) Delete(value V) {
	t.rows.Delete(t.kind.Key(value))
	t.ledger.Refund(t.kind.Charges(value))
}

// Expire removes and returns the values that have expired. No other will before next.
func (t *Table[K, V]) Expire(now time.Time) (expired []V, next time.Time) {
	t.ledger.Prune(now)
	if now.Before(t.due) {
		return nil, t.due
	}
	t.due = now.Add(maxLife)
	for value := range t.All {
		if now.Before(t.kind.Expiry(value)) {
			t.noteExpiry(value)
		} else {
			t.Delete(value)
			expired = append(expired, value)
		}
	}
	return expired, t.due
}

func (t *Table[K, V]) noteExpiry(value V) {
	if expiry := t.kind.Expiry(value); expiry.Before(t.due) {
		t.due = expiry
	}
}
