package client

import (
	"math"
	"slices"
	"sort"

	"github.com/hashicorp/golang-lru/v2/simplelru"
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
	spans []span // ascending, and apart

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

// A spanTable keeps the streams that were opened last, up to a size.
type spanTable struct {
	limit, size int
	streams     *simplelru.LRU[streamKey, *streamSpans] // nil until one is opened
}

// open returns a stream, which stays in the table at least until the next call.
func (t *spanTable) open(key streamKey) *streamSpans {
	if t.streams == nil {
		t.streams, _ = simplelru.NewLRU[streamKey, *streamSpans](math.MaxInt, nil) // fails only on a size below 1
	}
	s, known := t.streams.Get(key)
	if !known {
		s = new(streamSpans)
		t.streams.Add(key, s)
		t.size += streamCost
	}
	for t.size > t.limit && t.streams.Len() > 1 {
		_, oldest, _ := t.streams.RemoveOldest()
		t.size -= streamCost + spanCost*cap(oldest.spans)
	}
	return s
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
