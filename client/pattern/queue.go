package pattern

import (
	"container/heap"
	"slices"
)

// An item is an event that is at least one of the steps.
type item[T any] struct {
	value T
	key   string
	steps stepSet
	time  int64
	tie   [3]uint64
	due   int64  // when it has waited long enough
	seen  int64  // for an absence: its time by the reader's clock
	rank  uint64 // its place in the order of evaluation
	size  int
	links int // that hold it

	evaluated bool
	late      bool // it can only end an absence
}

func (a *item[T]) before(b *item[T]) bool {
	return a.time < b.time || a.time == b.time && slices.Compare(a.tie[:], b.tie[:]) < 0
}

// A queue sorts the items that wait. Most come in order, and those bypass the heap.
type queue[T any] struct {
	ordered    []*item[T]
	outOfOrder itemHeap[T]
	size       int
}

func (q *queue[T]) push(it *item[T]) {
	q.size += it.size
	if n := len(q.ordered); n > 0 && it.before(q.ordered[n-1]) {
		heap.Push(&q.outOfOrder, it)
	} else {
		q.ordered = append(q.ordered, it)
	}
}

// first returns nil if the queue is empty. Each item in the heap is before the last ordered
// item, so the heap runs out first.
func (q *queue[T]) first() *item[T] {
	switch {
	case len(q.ordered) == 0:
		return nil
	case len(q.outOfOrder) > 0 && q.outOfOrder[0].before(q.ordered[0]):
		return q.outOfOrder[0]
	default:
		return q.ordered[0]
	}
}

// remove takes out what first returned.
func (q *queue[T]) remove(it *item[T]) {
	q.size -= it.size
	if it == q.ordered[0] {
		q.ordered[0], q.ordered = nil, q.ordered[1:]
	} else {
		heap.Pop(&q.outOfOrder)
	}
}

type itemHeap[T any] []*item[T]

func (h itemHeap[T]) Len() int           { return len(h) }
func (h itemHeap[T]) Less(i, j int) bool { return h[i].before(h[j]) }
func (h itemHeap[T]) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *itemHeap[T]) Push(it any)       { *h = append(*h, it.(*item[T])) }

func (h *itemHeap[T]) Pop() any {
	last := len(*h) - 1
	it := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return it
}
