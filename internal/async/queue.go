package async

import (
	"slices"
	"sync/atomic"
)

// A Queue passes values from many goroutines to one, without a lock. Its users bound its length.
// The zero Queue is empty.
type Queue[T any] struct{ newest atomic.Pointer[queued[T]] }

type queued[T any] struct {
	value T
	older *queued[T]
}

// Push never waits for another goroutine.
func (q *Queue[T]) Push(value T) {
	item := &queued[T]{value, q.newest.Load()}
	for !q.newest.CompareAndSwap(item.older, item) {
		item.older = q.newest.Load()
	}
}

// Drain empties the queue onto the end of dst, in the order of the pushes.
func (q *Queue[T]) Drain(dst []T) []T {
	start := len(dst)
	for item := q.newest.Swap(nil); item != nil; item = item.older {
		dst = append(dst, item.value)
	}
	slices.Reverse(dst[start:])
	return dst
}
