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

const (
	maxTypes = 256
	// maxStarted keeps one publisher's invented types from filling the table.
	maxStarted = 64
	// idleLife is how long a silent type keeps its place against a new one.
	idleLife = 24 * time.Hour
)

// A typeTable holds something for each of a bounded number of event types.
type typeTable[T any] struct {
	entries sync.Map // type name to *typeEntry[T]; the packet path only reads it
	seed    *uint64  // nil for one that nobody can guess

	mu        sync.Mutex // for adding and removing entries
	size      int
	started   map[string]int // by publisher
	nextPrune time.Time
}

type typeEntry[T any] struct {
	value   *T
	starter string
	born    time.Time
	used    atomic.Int64 // in Unix seconds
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

// use returns a type's value, which it makes if need be. It returns nil if there is no room.
func (t *typeTable[T]) use(now time.Time, name, publisher string, start func() *T) *T {
	e := t.entry(name)
	if e == nil {
		e = t.add(now, name, publisher, start)
		if e == nil {
			return nil
		}
	}
	e.used.Store(now.Unix())
	return e.value
}

func (t *typeTable[T]) add(now time.Time, name, publisher string, start func() *T) *typeEntry[T] {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.entry(name); e != nil {
		return e
	}
	if t.size >= maxTypes || t.started[publisher] >= maxStarted {
		t.prune(now)
		return nil
	}
	if t.started == nil {
		t.started = map[string]int{}
	}
	e := &typeEntry[T]{value: start(), starter: publisher, born: now}
	e.used.Store(now.Unix())
	t.entries.Store(name, e)
	t.started[publisher]++
	t.size++
	return e
}

func (t *typeTable[T]) prune(now time.Time) {
	if now.Before(t.nextPrune) {
		return
	}
	t.nextPrune = now.Add(time.Minute)
	for name, found := range t.entries.Range {
		if e := found.(*typeEntry[T]); now.Sub(time.Unix(e.used.Load(), 0)) > idleLife {
			t.remove(name.(string), e)
		}
	}
}

func (t *typeTable[T]) remove(name string, e *typeEntry[T]) {
	t.entries.Delete(name)
	t.size--
	t.started[e.starter]--
	if t.started[e.starter] == 0 {
		delete(t.started, e.starter)
	}
}

// forget removes a type unless it came before since, and reports whether it did.
func (t *typeTable[T]) forget(name string, since time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.entry(name)
	if e == nil || e.born.Before(since) {
		return false
	}
	t.remove(name, e)
	return true
}

// all yields the entries in no fixed order.
func (t *typeTable[T]) all() iter.Seq2[string, *T] {
	return func(yield func(string, *T) bool) {
		t.entries.Range(func(name, e any) bool { return yield(name.(string), e.(*typeEntry[T]).value) })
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
