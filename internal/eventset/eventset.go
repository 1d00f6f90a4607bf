// Package eventset remembers which events have been seen, in whatever order they come. A
// [pla.Window] cannot judge a released event, which comes days after its stream has ended and
// behind higher numbers, nor a stream whose parts come from several logs.
package eventset

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/weir-relay/weir/internal/lru"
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
	streams lru.Cache[Key, *Stream] // nil until one is opened
	merging []Span
}

// A Key names a stream.
type Key struct {
	digest [16]byte // of its signer, its id, and its expiry, after which the signer may use the id again
	expiry int64    // Unix seconds
}

// KeyOf returns the key of a packet's stream.
func KeyOf(h *pla.Header) Key {
	b := append(make([]byte, 0, 64), h.Signer[:]...)
	b = append(b, h.Stream[:]...)
	sum := sha256.Sum256(binary.BigEndian.AppendUint64(b, uint64(h.Expiry.UnixNano())))
	return Key{[16]byte(sum[:]), h.Expiry.Unix()}
}

// A Stream is the sequence numbers that a set has of one stream. A nil Stream has none.
type Stream struct {
	set   *Set
	key   Key
	spans []Span // ascending, and apart
}

// A Span is the numbers from one up to, but without, another.
type Span struct{ From, To uint64 }

// Find returns the stream of h, or nil if it is unknown.
func (s *Set) Find(h *pla.Header) *Stream { return s.FindKey(KeyOf(h)) }

// FindKey is [Set.Find] for a caller that has the key.
func (s *Set) FindKey(key Key) *Stream {
	if s.streams == nil {
		return nil
	}
	stream, _ := s.streams.Peek(key)
	return stream
}

// Open returns the stream of a verified header, which can be added to until the next call. To
// make room, it forgets the streams that were opened longest ago.
func (s *Set) Open(h *pla.Header) *Stream { return s.OpenKey(KeyOf(h)) }

// OpenKey is [Set.Open] for a caller that has the key.
func (s *Set) OpenKey(key Key) *Stream {
	if s.streams == nil {
		s.streams = lru.New[Key, *Stream](math.MaxInt, nil)
	}
	stream, known := s.streams.Get(key)
	if !known {
		stream = &Stream{set: s, key: key}
		s.streams.Add(key, stream)
		s.size += streamCost
	}
	for s.size > s.Limit && s.streams.Len() > 1 {
		s.forgetOldest()
	}
	return stream
}

// Trim forgets the oldest streams while the set is over a size, up to the first that had not expired at a time.
func (s *Set) Trim(size int, expired time.Time) {
	for s.size > size {
		if oldest, _, _ := s.streams.GetOldest(); oldest.expiry >= expired.Unix() {
			return
		}
		s.forgetOldest()
	}
}

func (s *Set) forgetOldest() {
	_, oldest, _ := s.streams.RemoveOldest()
	s.size -= streamCost + spanCost*cap(oldest.spans)
}

// Has reports whether a number has been added, and not forgotten.
func (s *Stream) Has(seq uint64) bool {
	if s == nil {
		return false
	}
	i := s.reaching(seq + 1)
	return i < len(s.spans) && s.spans[i].From <= seq
}

// Add adds a number.
func (s *Stream) Add(seq uint64) { s.Merge([]Span{{seq, seq + 1}}) }

// Merge adds one or more ascending spans. A stream that is full forgets its middle, since its ends
// are where it overlaps with its parts in other logs.
func (s *Stream) Merge(more []Span) {
	first := s.reaching(more[0].From)
	end := first
	for end < len(s.spans) && s.spans[end].From <= more[len(more)-1].To {
		end++
	}
	s.set.merging = append(append(s.set.merging[:0], s.spans[first:end]...), more...)
	room := cap(s.spans)
	s.spans = slices.Replace(s.spans, first, end, join(s.set.merging)...)
	if most := s.set.Limit / 4 / spanCost; len(s.spans) > most {
		s.spans = slices.Concat(s.spans[:most/4], s.spans[len(s.spans)-most/4:])
	}
	s.set.size += spanCost * (cap(s.spans) - room)
}

// join sorts spans in place, and makes one of those that touch.
func join(spans []Span) []Span {
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Compare(a.From, b.From) })
	joined := spans[:1]
	for _, span := range spans[1:] {
		if last := &joined[len(joined)-1]; span.From <= last.To {
			last.To = max(last.To, span.To)
		} else {
			joined = append(joined, span)
		}
	}
	return joined
}

// reaching returns the index of the first span whose To is at least n.
func (s *Stream) reaching(n uint64) int {
	count := len(s.spans)
	if count == 0 || s.spans[count-1].To < n {
		return count
	}
	return sort.Search(count, func(i int) bool { return s.spans[i].To >= n })
}
