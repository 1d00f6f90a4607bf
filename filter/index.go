package filter

import (
	"slices"
	"sync"

	"github.com/weir-relay/weir/event"
)

// An Index holds filters under keys, and finds those that match an event at a
// cost that follows the number of matches rather than the number of filters.
//
// Calls to Match and Len may run concurrently with each other, but not with Add
// or Remove.
type Index[T comparable] struct {
	root    slot[T]
	entries map[T]*entry[T] // the first of each key's list; nil if it can never match
	spare   sync.Pool       // of *overflow[T]
}

// An entry is one conjunction of a filter in an Index.
type entry[T comparable] struct {
	key    T
	filter *Filter
	route
	next *entry[T] // of the same key
}

// NewIndex returns an empty Index.
func NewIndex[T comparable]() *Index[T] {
	return &Index[T]{entries: map[T]*entry[T]{}}
}

// Len returns the number of keys.
func (x *Index[T]) Len() int { return len(x.entries) }

// Add puts f under key, in place of any filter that was there.
func (x *Index[T]) Add(key T, f *Filter) {
	x.Remove(key)
	var first *entry[T]
	for _, r := range planRoutes(f.conjunctions()) {
		first = &entry[T]{key: key, filter: f, route: r, next: first}
		x.root.add(first, make(path, 0, maxSteps))
	}
	x.entries[key] = first
}

// Remove forgets key, if it is there.
func (x *Index[T]) Remove(key T) {
	for e := x.entries[key]; e != nil; e = e.next {
		x.root.remove(e, make(path, 0, maxSteps))
	}
	delete(x.entries, key)
}

// Match appends to dst the key of each filter that matches e, once and in no
// particular order. See [Filter.Match] for by. Given a dst that is reused, it
// allocates little beyond what Filter.Match does: a string for each ILIKE prefix that it
// looks up and, now and then, scratch space that it keeps.
func (x *Index[T]) Match(dst []T, e event.Event, by *Signer) []T {
	return x.search(dst, e, by, &walk[T]{spare: &x.spare})
}

// Candidates is [Index.Match] without its last step: the caller must still try the filter of each
// key. So the caller can tell whose filters take the time. To the same end, a search that meets many
// dead ends returns a key from behind each, so a key may come more than once.
func (x *Index[T]) Candidates(dst []T, e event.Event, by *Signer) []T {
	return x.search(dst, e, by, &walk[T]{spare: &x.spare, unchecked: true})
}

func (x *Index[T]) search(dst []T, e event.Event, by *Signer, w *walk[T]) []T {
	dst = x.root.match(dst, e, by, w)
	if w.more != nil {
		w.more.keys.reset()
		w.more.nodes.reset()
		x.spare.Put(w.more)
	}
	return dst
}

// A walk is the state of one Match. Several conjunctions of a filter may be
// reached, so it remembers the keys of such filters.
type walk[T comparable] struct {
	unchecked bool  // every filter that is reached counts as a match
	mayRepeat bool  // several elements of an array may lead to one node
	depth     uint8 // edges followed
	used      uint8 // of few
	deadEnds  int   // branches that have led to no filter
	few       [8]T
	more      *overflow[T]
	spare     *sync.Pool
}

type overflow[T comparable] struct {
	keys  seen[T]
	nodes seen[*node[T]]
}

// seen is a set that also lists its members, since clearing the map would cost as much as its largest use ever did.
type seen[T comparable] struct {
	has  map[T]bool
	list []T
}

// first adds x, and reports whether it is new.
func (s *seen[T]) first(x T) bool {
	if s.has[x] {
		return false
	}
	s.has[x], s.list = true, append(s.list, x)
	return true
}

func (s *seen[T]) reset() {
	for _, x := range s.list {
		delete(s.has, x)
	}
	s.list = slices.Delete(s.list, 0, len(s.list))
}

// first reports whether key is new to the walk.
func (w *walk[T]) first(key T) bool {
	if slices.Contains(w.few[:w.used], key) {
		return false
	}
	if int(w.used) < len(w.few) {
		w.few[w.used] = key
		w.used++
		return true
	}
	return w.overflow().keys.first(key)
}

func (w *walk[T]) overflow() *overflow[T] {
	if w.more == nil {
		w.more, _ = w.spare.Get().(*overflow[T])
	}
	if w.more == nil {
		w.more = &overflow[T]{seen[T]{has: map[T]bool{}}, seen[*node[T]]{has: map[*node[T]]bool{}}}
	}
	return w.more
}

// freeDeadEnds is how many a walk meets before it blames filters for them.
const freeDeadEnds = 16

// blames counts a dead end, and reports whether a key from behind it is to be a candidate.
func (w *walk[T]) blames() bool {
	w.deadEnds++
	return w.unchecked && w.deadEnds > freeDeadEnds
}

// match checks an entry that the walk has reached.
func (n *entry[T]) match(dst []T, e event.Event, by *Signer, w *walk[T]) []T {
	if n.shared && !w.first(n.key) {
		return dst
	}
	if w.unchecked || n.exact && w.depth == n.lists || n.filter.Match(e, by) {
		return append(dst, n.key)
	}
	return dst
}

// step returns the term that the entry's ith step is indexed by.
func (n *entry[T]) step(i uint8) term {
	return n.filter.conjunctions()[n.conjunction][n.steps[i]].indexed()
}
