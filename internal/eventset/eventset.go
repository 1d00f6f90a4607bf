// Package eventset remembers which events have been seen, in whatever order they come. A
// [pla.Window] cannot judge a released event, which comes days after its stream has ended and
// behind higher numbers.
package eventset

import (
	"math"
	"slices"
	"sort"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/weir-relay/weir/pla"
)

// What a stream and a span count for, in bytes.
const streamCost, spanCost = 320, 16

// A Set forgets when it is full, so no flood can make it take a new event for a known one. It is
// not safe for concurrent use.
type Set struct {
	// Limit is about how many bytes it may take. One stream may take a quarter of them.
	Limit int

	size    int
	streams *simplelru.LRU[streamKey, *Stream] // nil until one is opened
}

type streamKey struct {
	signer [32]byte
	id     pla.StreamID
	expiry int64 // after which the signer may use the id again
}

func keyOf(h *pla.Header) streamKey { return streamKey{h.Signer, h.Stream, h.Expiry.UnixNano()} }

// A Stream is the sequence numbers that a set has of one stream. A nil Stream has none.
type Stream struct {
	set   *Set
	spans []span // ascending, and apart
}

// A span is the numbers from one up to, but without, another.
type span struct{ from, to uint64 }

// Find returns the stream of h, or nil if it is unknown.
func (s *Set) Find(h *pla.Header) *Stream {
	if s.streams == nil {
		return nil
	}
	stream, _ := s.streams.Peek(keyOf(h))
	return stream
}

// Open returns the stream of a verified header, which can be added to until the next call. To
// make room, it forgets the streams that were opened longest ago.
func (s *Set) Open(h *pla.Header) *Stream {
	if s.streams == nil {
		s.streams, _ = simplelru.NewLRU[streamKey, *Stream](math.MaxInt, nil) // fails only on a size below 1
	}
	stream, known := s.streams.Get(keyOf(h))
	if !known {
		stream = &Stream{set: s}
		s.streams.Add(keyOf(h), stream)
		s.size += streamCost
	}
	for s.size > s.Limit && s.streams.Len() > 1 {
		_, oldest, _ := s.streams.RemoveOldest()
		s.size -= streamCost + spanCost*cap(oldest.spans)
	}
	return stream
}

// Has reports whether a number has been added, and not forgotten.
func (s *Stream) Has(seq uint64) bool {
	if s == nil {
		return false
	}
	i := s.after(seq)
	return i < len(s.spans) && s.spans[i].from <= seq
}

// Add adds a number. A stream that is full forgets its lower half.
func (s *Stream) Add(seq uint64) {
	i := s.after(seq)
	joinsLower := i > 0 && s.spans[i-1].to == seq
	joinsUpper := i < len(s.spans) && s.spans[i].from <= seq+1
	switch {
	case joinsLower && joinsUpper:
		s.spans[i-1].to = s.spans[i].to
		s.spans = slices.Delete(s.spans, i, i+1)
	case joinsLower:
		s.spans[i-1].to++
	case joinsUpper:
		s.spans[i].from = min(s.spans[i].from, seq)
	default:
		s.insert(i, span{seq, seq + 1})
	}
}

func (s *Stream) insert(i int, one span) {
	room := cap(s.spans)
	s.spans = slices.Insert(s.spans, i, one)
	s.set.size += spanCost * (cap(s.spans) - room)
	if spanCost*len(s.spans) > s.set.Limit/4 {
		s.spans = slices.Delete(s.spans, 0, len(s.spans)/2)
	}
}

// after returns the index of the first span that ends past seq.
func (s *Stream) after(seq uint64) int {
	n := len(s.spans)
	if n == 0 || s.spans[n-1].to <= seq {
		return n
	}
	return sort.Search(n, func(i int) bool { return s.spans[i].to > seq })
}
