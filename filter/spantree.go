package filter

import (
	"cmp"
	"math/rand/v2"

	"github.com/weir-relay/weir/event"
)

// A spanTree maps closed intervals to slots, and finds those that hold a value.
// It is a treap: random ranks keep it shallow whatever subscribers send. The
// empty tree is nil.
type spanTree[K cmp.Ordered, T comparable] struct {
	lo, hi      K
	reach       K // the highest hi in the tree
	left, right *spanTree[K, T]
	slot        slot[T]
	rank        uint32
}

// sampleDepth is how many levels stand for the whole tree in an estimate.
const sampleDepth = 5

func (t *spanTree[K, T]) match(dst []T, v K, e event.Event, by *Signer, w *walk[T]) []T {
	for t != nil && v <= t.reach {
		if v < t.lo {
			t = t.left
			continue
		}
		if t.left != nil && v <= t.left.reach {
			dst = t.left.match(dst, v, e, by, w)
		}
		if v <= t.hi {
			dst = t.slot.match(dst, e, by, w)
		}
		t = t.right
	}
	return dst
}

func (t *spanTree[K, T]) follows(lo, hi K) bool { return lo < t.lo || lo == t.lo && hi < t.hi }

func (t *spanTree[K, T]) get(lo, hi K) slot[T] {
	for t != nil {
		switch {
		case lo == t.lo && hi == t.hi:
			return t.slot
		case t.follows(lo, hi):
			t = t.left
		default:
			t = t.right
		}
	}
	return slot[T]{}
}

// put stores s under an interval, or deletes the interval if s is empty, and
// returns the new root.
func (t *spanTree[K, T]) put(lo, hi K, s slot[T]) *spanTree[K, T] {
	switch {
	case t == nil:
		return &spanTree[K, T]{lo: lo, hi: hi, reach: hi, slot: s, rank: rand.Uint32()}
	case lo == t.lo && hi == t.hi:
		t.slot = s
		if s.isEmpty() {
			return t.left.join(t.right)
		}
	case t.follows(lo, hi):
		t.left = t.left.put(lo, hi, s)
		if t.left != nil && t.left.rank > t.rank {
			top := t.left
			t.left = top.right
			top.right, t = t.refresh(), top
		}
	default:
		t.right = t.right.put(lo, hi, s)
		if t.right != nil && t.right.rank > t.rank {
			top := t.right
			t.right = top.left
			top.left, t = t.refresh(), top
		}
	}
	return t.refresh()
}

// join merges t with a tree whose intervals all come later.
func (t *spanTree[K, T]) join(later *spanTree[K, T]) *spanTree[K, T] {
	switch {
	case t == nil:
		return later
	case later == nil:
		return t
	case t.rank > later.rank:
		t.right = t.right.join(later)
		return t.refresh()
	default:
		later.left = t.join(later.left)
		return later.refresh()
	}
}

func (t *spanTree[K, T]) refresh() *spanTree[K, T] {
	t.reach = t.hi
	if t.left != nil {
		t.reach = max(t.reach, t.left.reach)
	}
	if t.right != nil {
		t.reach = max(t.reach, t.right.reach)
	}
	return t
}

// sample counts the intervals near the root, which are a random few, and those
// of them that overlap the given one.
func (t *spanTree[K, T]) sample(lo, hi K, depth int) (hits, of int) {
	if t == nil || depth == 0 {
		return 0, 0
	}
	leftHits, left := t.left.sample(lo, hi, depth-1)
	rightHits, right := t.right.sample(lo, hi, depth-1)
	return leftHits + rightHits + oneIf(lo <= t.hi && t.lo <= hi), left + right + 1
}
