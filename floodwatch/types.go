package floodwatch

import (
	"iter"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/event"
)

// A typeTable holds something for each of a bounded number of event types. Once it is full,
// places go by traffic.
type typeTable[T any] struct {
	entries   sync.Map // type name to *typeEntry[T]; the packet path only reads it
	seed      *uint64  // nil for one that nobody can guess
	unwatched atomic.Pointer[string]

	mu      sync.Mutex      // for adding and removing entries
	placed  []*typeEntry[T] // oldest first
	waiting int             // entries without a place
}

type typeEntry[T any] struct {
	name    string
	value   *T // nil while the type waits for a place
	starter string
	born    time.Time
	volume  *volume
}

func (t *typeTable[T]) entry(name string) *typeEntry[T] {
	found, _ := t.entries.Load(name)
	e, _ := found.(*typeEntry[T])
	return e
}

func (t *typeTable[T]) find(name string) *T {
	if e := t.entry(name); e != nil {
		return e.value
	}
	return nil
}

// use counts some events of a type, and returns its value, which it makes if need be.
// It returns nil if there is no room.
func (t *typeTable[T]) use(now time.Time, name, publisher string, events int, start func() *T) *T {
	e := t.entry(name)
	if e == nil {
		e = t.add(now, name)
	}
	count := e.volume.add(now, events)
	if e.value != nil {
		return e.value
	}
	if count > e.volume.bar.Load() {
		if value := t.place(now, e, publisher, start); value != nil {
			return value
		}
	}
	// A subtype is still watched as part of its family.
	if count >= establishedAt && name == event.Family(name) && !e.volume.named.Swap(true) {
		t.unwatched.Store(&e.name)
	}
	return nil
}

// add returns a type's entry, which starts without a place.
func (t *typeTable[T]) add(now time.Time, name string) *typeEntry[T] {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.entry(name); e != nil {
		return e
	}
	if t.waiting >= maxWaiting {
		t.thinWaiting(now)
	}
	e := &typeEntry[T]{name: name, volume: new(volume)}
	t.entries.Store(name, e)
	t.waiting++
	return e
}

// place gives a waiting type a place, if it can have one.
func (t *typeTable[T]) place(now time.Time, e *typeEntry[T], publisher string, start func() *T) *T {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.entry(e.name) != e {
		return t.find(e.name)
	}
	if bar, ok := t.makeRoom(now, e.name, publisher, e.volume.count(now)); !ok {
		e.volume.bar.Store(bar)
		return nil
	}
	e = &typeEntry[T]{name: e.name, value: start(), starter: publisher, born: now, volume: e.volume}
	t.entries.Store(e.name, e)
	t.placed = append(t.placed, e)
	t.waiting--
	return e.value
}

func (t *typeTable[T]) remove(e *typeEntry[T]) {
	t.entries.Delete(e.name)
	t.placed = slices.DeleteFunc(t.placed, func(other *typeEntry[T]) bool { return other == e })
}

// takeUnwatched returns a family that has traffic and no place, or "". It returns each once a day at most.
func (t *typeTable[T]) takeUnwatched() string {
	if name := t.unwatched.Load(); name != nil && t.unwatched.CompareAndSwap(name, nil) {
		return *name
	}
	return ""
}

// forget removes a type unless it came before since, and reports whether it did.
func (t *typeTable[T]) forget(name string, since time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.entry(name)
	if e == nil || e.value == nil || e.born.Before(since) {
		return false
	}
	t.remove(e)
	return true
}

// all yields the types that have a place, in no fixed order.
func (t *typeTable[T]) all() iter.Seq2[string, *T] {
	return func(yield func(string, *T) bool) {
		for _, found := range t.entries.Range {
			if e := found.(*typeEntry[T]); e.value != nil && !yield(e.name, e.value) {
				return
			}
		}
	}
}

// names returns the types that parent includes, in order.
func (t *typeTable[T]) names(parent string) (names []string) {
	for name := range t.all() {
		if event.Includes(parent, name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// chance returns random numbers for something with a name. If the table has a seed,
// they are the same on every run.
func (t *typeTable[T]) chance(name string) *rand.PCG {
	if t.seed == nil {
		return seeded(rand.Uint64(), name)
	}
	return seeded(*t.seed, name)
}
