package pattern

import "unsafe"

// mapEntrySize is a key's share of the map and the heap.
const mapEntrySize = 48

// An absenceKey is all that [absences] has of one key.
type absenceKey[T any] struct {
	keyState[T]
	name    string
	waiting queue[T]
	begun   bool  // it has evaluated an event, and counts among the partial matches
	reached int64 // events with an earlier time are late
	seen    int64 // the latest of any evaluated event

	pending  *link[T] // the match of the sequence that nothing has followed so far
	deadline int64    // the end of its window, by the events' own times
	since    int64    // the start of its window, by the reader's clock
	// startedOver says that a gap has moved that window.
	startedOver bool
	// ended is the last event that must not follow. Without it, the events of the runs
	// could start an absence anew when they are restored.
	ended *link[T]

	turn   int64 // by the reader's clock, or End
	silent bool  // its turn is to report pending
	index  int   // in the heap
}

func (k *absenceKey[T]) size() int { return int(unsafe.Sizeof(*k)) + mapEntrySize + len(k.name) }

// A keyHeap has the key whose turn comes first on top.
type keyHeap[T any] []*absenceKey[T]

func (h keyHeap[T]) Len() int { return len(h) }

func (h keyHeap[T]) Less(i, j int) bool {
	a, b := h[i], h[j]
	switch {
	case a.turn != b.turn:
		return a.turn < b.turn
	case a.silent != b.silent:
		return a.silent
	case a.silent:
		return a.pending.item.before(b.pending.item)
	default:
		return a.name < b.name
	}
}

func (h keyHeap[T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *keyHeap[T]) Push(x any) {
	k := x.(*absenceKey[T])
	k.index, *h = len(*h), append(*h, k)
}

func (h *keyHeap[T]) Pop() any {
	last := len(*h) - 1
	k := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return k
}
