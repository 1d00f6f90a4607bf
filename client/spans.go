package client

import (
	"container/list"
	"slices"
	"sort"
)

const (
	// What a stream and a span count for in a table, in bytes.
	streamCost, spanCost = 192, 16
	// maxSpans bounds one stream's spans, and so the time that it takes to insert one.
	maxSpans = 16384
)

// A span is the sequence numbers from one up to, but without, another.
type span struct{ from, to uint64 }

// streamSpans are some of a stream's sequence numbers.
type streamSpans struct {
	key   streamKey
	spans []span // ascending, and apart

	until  int64  // the stamp, in seconds, up to which a log may have the events again
	heldTo uint64 // just past the last event that came held
	gaps   int    // the history's, at that event
}

// after returns the index of the first span that ends past seq.
func (s *streamSpans) after(seq uint64) int {
	n := len(s.spans)
	if n == 0 || s.spans[n-1].to <= seq {
		return n
	}
	return sort.Search(n, func(i int) bool { return s.spans[i].to > seq })
}

func (s *streamSpans) has(seq uint64) bool {
	i := s.after(seq)
	return i < len(s.spans) && s.spans[i].from <= seq
}

// A spanTable keeps the streams that were opened last, up to a size. It is not an LRU cache of
// golang-lru, which can list its latest entries only by copying all.
type spanTable struct {
	limit, size int
	byKey       map[streamKey]*list.Element
	order       list.List // of *streamSpans, the latest in front
}

// open returns a stream, which stays in the table at least until the next call.
func (t *spanTable) open(key streamKey) *streamSpans {
	e := t.byKey[key]
	if e == nil {
		if t.byKey == nil {
			t.byKey = map[streamKey]*list.Element{}
		}
		e = t.order.PushFront(&streamSpans{key: key})
		t.byKey[key] = e
		t.size += streamCost
	}
	t.order.MoveToFront(e)
	for t.size > t.limit && t.order.Back() != e {
		t.remove(t.order.Back().Value.(*streamSpans))
	}
	return e.Value.(*streamSpans)
}

func (t *spanTable) remove(s *streamSpans) {
	t.order.Remove(t.byKey[s.key])
	delete(t.byKey, s.key)
	t.size -= streamCost + spanCost*cap(s.spans)
}

// add joins a span to those that it touches. A stream that is full forgets its lower half.
func (t *spanTable) add(s *streamSpans, one span) {
	if n := len(s.spans); n > 0 && s.spans[n-1].to == one.from {
		s.spans[n-1].to = one.to
		return
	}
	if len(s.spans) == maxSpans {
		s.spans = slices.Delete(s.spans, 0, maxSpans/2)
	}
	first := s.after(max(1, one.from) - 1)
	end := first
	for ; end < len(s.spans) && s.spans[end].from <= one.to; end++ {
		one = span{min(one.from, s.spans[end].from), max(one.to, s.spans[end].to)}
	}
	room := cap(s.spans)
	s.spans = slices.Replace(s.spans, first, end, one)
	t.size += spanCost * (cap(s.spans) - room)
}

// latest yields the streams, the latest first. Each may be removed when it is yielded.
func (t *spanTable) latest(yield func(*streamSpans) bool) {
	for e := t.order.Front(); e != nil; {
		s := e.Value.(*streamSpans)
		if e = e.Next(); !yield(s) {
			return
		}
	}
}
