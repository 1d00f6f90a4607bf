package pattern

import (
	"math"
	"slices"

	"github.com/weir-relay/weir/internal/lru"
)

// What the parts of a table take, in bytes, with their share of its map.
const (
	keySize  = 160
	runSize  = 24
	linkSize = 24
)

// A run is a partial match. Of two in one state, the one that began later can finish
// whenever the other can, so a key keeps one run for each state.
type run[T any] struct {
	state int
	first *item[T]
	last  *link[T]
}

// A link is one event of a run. Runs that began alike share their links.
type link[T any] struct {
	item    *item[T]
	prev    *link[T]
	holders int
}

// A keyState is the runs of one key.
type keyState[T any] struct {
	runs    []run[T]
	touched int64 // the time of its last event
}

// A table evaluates events that come in order.
type table[T any] struct {
	*Pattern
	keys      lru.Cache[string, *keyState[T]] // by touched
	size      int
	evaluated uint64
	onDrop    func(T) // may be nil

	best    []run[T] // by state: the run that the present event would move there
	reached []int    // the states that have one
}

func newTable[T any](p *Pattern) *table[T] {
	return &table[T]{Pattern: p, keys: lru.New[string, *keyState[T]](math.MaxInt, nil), best: make([]run[T], len(p.machine))}
}

// evaluate returns the match that it completes, or nil.
func (t *table[T]) evaluate(it *item[T]) []T {
	t.expire(it.time)
	k, _ := t.keys.Get(it.key)
	defer t.conclude(it)
	if done := t.offerAll(k, it); done.first != nil {
		match := done.last.values(it)
		t.close(it.key, k)
		return match
	}
	if k == nil && len(t.reached) == 0 {
		return nil
	}
	if k == nil {
		k = new(keyState[T])
		t.keys.Add(it.key, k)
		t.size += keySize + len(it.key)
	}
	k.touched = it.time
	t.advance(k, it)
	if len(k.runs) == 0 {
		t.close(it.key, k)
	}
	return nil
}

// offerAll notes where it would move the runs of k, which may be nil, and returns any that it completes.
func (t *table[T]) offerAll(k *keyState[T], it *item[T]) run[T] {
	t.evaluated++
	it.rank = t.evaluated
	if k != nil {
		t.prune(k, func(r run[T]) bool { return later(r.first.time, t.within) < it.time })
		for _, r := range k.runs {
			t.offer(r, it)
		}
	}
	t.offer(run[T]{first: it}, it)
	return t.best[t.machine.last()]
}

// offer notes the states to which it would move r.
func (t *table[T]) offer(r run[T], it *item[T]) {
	for _, e := range t.machine[r.state] {
		if e.step&it.steps == 0 {
			continue
		}
		if best := &t.best[e.to]; best.first == nil {
			*best, t.reached = r, append(t.reached, e.to)
		} else if r.laterThan(*best) {
			*best = r
		}
	}
}

func (t *table[T]) withdrawOffer(state int) {
	t.best[state], t.reached = run[T]{}, slices.DeleteFunc(t.reached, func(s int) bool { return s == state })
}

// conclude ends the evaluation of an event.
func (t *table[T]) conclude(it *item[T]) {
	for _, state := range t.reached {
		t.best[state] = run[T]{}
	}
	t.reached, it.evaluated = t.reached[:0], true
	t.dropIfUnused(it)
}

func (t *table[T]) dropIfUnused(it *item[T]) {
	if t.onDrop != nil && it.evaluated && it.links == 0 {
		t.onDrop(it.value)
	}
}

// laterThan compares first events, and then the others from the last back.
func (r run[T]) laterThan(other run[T]) bool {
	if r.first != other.first {
		return r.first.rank > other.first.rank
	}
	for a, b := r.last, other.last; a != b; a, b = a.prev, b.prev {
		if a.item != b.item {
			return a.item.rank > b.item.rank
		}
	}
	return false
}

// advance takes the offers, except where the run in that state began later.
func (t *table[T]) advance(k *keyState[T], it *item[T]) {
	for _, state := range t.reached {
		r := &t.best[state]
		r.state, r.last = state, t.extend(r.last, it)
	}
	for i := range k.runs {
		r := &k.runs[i]
		if offered := &t.best[r.state]; offered.first != nil {
			if offered.first.rank >= r.first.rank {
				*r, *offered = *offered, *r
			}
			t.release(offered.last)
			*offered = run[T]{}
		}
	}
	t.size -= runSize * cap(k.runs)
	for _, state := range t.reached {
		if r := t.best[state]; r.first != nil {
			k.runs = append(k.runs, r)
		}
	}
	t.size += runSize * cap(k.runs)
}

func (t *table[T]) extend(prev *link[T], it *item[T]) *link[T] {
	if prev != nil {
		prev.holders++
	}
	it.links++
	if it.links == 1 {
		t.size += it.size
	}
	t.size += linkSize
	return &link[T]{it, prev, 1}
}

func (t *table[T]) release(l *link[T]) {
	for ; l != nil; l = l.prev {
		l.holders--
		if l.holders > 0 {
			return
		}
		l.item.links--
		if l.item.links == 0 {
			t.size -= l.item.size
			t.dropIfUnused(l.item)
		}
		t.size -= linkSize
	}
}

// values returns the events up to l, which may be nil, and then last.
func (l *link[T]) values(last *item[T]) []T {
	values := append(make([]T, 0, 2), last.value)
	for ; l != nil; l = l.prev {
		values = append(values, l.item.value)
	}
	slices.Reverse(values)
	return values
}

func (t *table[T]) prune(k *keyState[T], over func(run[T]) bool) {
	k.runs = slices.DeleteFunc(k.runs, func(r run[T]) bool {
		if !over(r) {
			return false
		}
		t.release(r.last)
		return true
	})
}

// close forgets a key, unless k is nil.
func (t *table[T]) close(key string, k *keyState[T]) {
	if k != nil {
		t.prune(k, func(run[T]) bool { return true })
		t.size -= keySize + len(key) + runSize*cap(k.runs)
		t.keys.Remove(key)
	}
}

// expire forgets the keys that have been quiet for longer than a match may take.
func (t *table[T]) expire(now int64) {
	for {
		key, k, ok := t.keys.GetOldest()
		if !ok || later(k.touched, t.within) >= now {
			return
		}
		t.close(key, k)
	}
}

// evict forgets the key that has been quiet longest, and returns the time of its last event.
func (t *table[T]) evict() int64 {
	key, k, _ := t.keys.GetOldest()
	t.close(key, k)
	return k.touched
}
