package gossip

import (
	"slices"
	"sync"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
)

// maxChanged bounds the changes that a feed remembers. Past it, the whole table is sent again.
const maxChanged = 10_000

// A Feed is the values of a table that one neighbour has yet to be sent. Of changes it holds only keys,
// so a slow neighbour gets just the latest value of each. It is safe for concurrent use.
type Feed[K, V comparable] struct {
	table     *Table[K, V]
	neighbour identity.ID
	wake      chan<- struct{}

	mu        sync.Mutex
	changed   Queue[K, struct{}]
	backlog   []V  // what is left of the whole table
	resend    bool // the whole table is due once the backlog has gone
	inBacklog bool // the last key came from there
}

// Follow returns the feed of a new neighbour, which starts with every value as it is now: the neighbour
// may replace one of its own that it has forgotten. wake is nudged at each change.
func (t *Table[K, V]) Follow(neighbour identity.ID, wake chan<- struct{}) *Feed[K, V] {
	f := &Feed[K, V]{table: t, neighbour: neighbour, wake: wake}
	t.feeds.Store(f, nil)
	f.backlog = slices.SortedFunc(t.All, t.kind.Compare)
	return f
}

// Close ends the feed.
func (f *Feed[K, V]) Close() { f.table.feeds.Delete(f) }

func (f *Feed[K, V]) push(key K) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.changed.keys) < maxChanged {
		f.changed.Push(key, struct{}{})
	} else {
		f.resend = true
	}
	async.Wake(f.wake)
}

// Resend queues every value again.
func (f *Feed[K, V]) Resend() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.resend = true
}

// Next returns the next value to send, or false if the neighbour is up to date.
func (f *Feed[K, V]) Next() (none V, _ bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for value, ok := f.next(); ok; value, ok = f.next() {
		if value != none && f.table.Get(f.table.kind.Key(value)) != none {
			return value, true
		}
	}
	return none, false
}

// next takes from the backlog and the changes by turns, so that neither can starve the other.
func (f *Feed[K, V]) next() (value V, ok bool) {
	if f.resend && len(f.backlog) == 0 {
		f.backlog, f.resend = slices.SortedFunc(f.table.All, f.table.kind.Compare), false
	}
	f.inBacklog = len(f.backlog) > 0 && (!f.inBacklog || len(f.changed.keys) == 0)
	if f.inBacklog {
		value, f.backlog = f.backlog[0], f.backlog[1:]
		return value, true
	}
	if len(f.backlog) == 0 {
		f.backlog = nil // which frees its array
	}
	key, _, ok := f.changed.Pop()
	return f.table.Get(key), ok
}

// A Queue is first in, first out, and has only the latest value of each key. The zero Queue is empty.
type Queue[K comparable, V any] struct {
	keys   []K
	values map[K]V
}

// Push adds a value at the end, or in the place of the value with its key.
func (q *Queue[K, V]) Push(key K, value V) {
	if q.values == nil {
		q.values = map[K]V{}
	}
	if _, queued := q.values[key]; !queued {
		q.keys = append(q.keys, key)
	}
	q.values[key] = value
}

// Pop removes the first value, or reports false if there is none.
func (q *Queue[K, V]) Pop() (key K, value V, ok bool) {
	if len(q.keys) == 0 {
		*q = Queue[K, V]{} // a map keeps the room of its largest use
		return key, value, false
	}
	key, q.keys = q.keys[0], q.keys[1:]
	value = q.values[key]
	delete(q.values, key)
	return key, value, true
}
