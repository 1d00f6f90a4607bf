package pla

import (
	"errors"
	"iter"
	"maps"
	"time"
)

// sweepEvery spaces out the scans for expired streams.
const sweepEvery = 10 * time.Second

var errWindowFull = errors.New("too many live streams")

// A Window remembers how far each stream of events has come, until no packet of
// the stream can be fresh any more. It never forgets sooner, since that would
// let a replay through; when full it refuses new streams instead.
//
// Streams are taken in order, so one number per stream tells every duplicate. T
// is whatever else the owner keeps per stream. A Window is not safe for
// concurrent use.
type Window[T any] struct {
	limit     int
	streams   map[streamKey]*Stream[T]
	nextSweep time.Time
}

type streamKey struct {
	signer [32]byte
	id     StreamID
}

// A Stream is one stream's place in a [Window].
type Stream[T any] struct {
	State T

	next   uint64
	expiry int64 // Unix nanoseconds
}

// NewWindow returns a Window for at most limit streams.
func NewWindow[T any](limit int) *Window[T] {
	return &Window[T]{limit: limit}
}

// Find returns the stream of h, or nil if it is unknown.
func (w *Window[T]) Find(h *Header) *Stream[T] {
	return w.streams[streamKey{h.Signer, h.Stream}]
}

// Open returns the stream of h, starting an unknown one at h.First. The header
// must be verified and fresh, or a forgery could suppress the real packet. It fails if the window is full.
func (w *Window[T]) Open(h *Header, now time.Time) (*Stream[T], error) {
	s := w.Find(h)
	if s == nil {
		if w.Live(now) >= w.limit {
			return nil, errWindowFull
		}
		if w.streams == nil {
			w.streams = map[streamKey]*Stream[T]{}
		}
		s = &Stream[T]{next: h.First}
		w.streams[streamKey{h.Signer, h.Stream}] = s
	}
	s.expiry = max(s.expiry, h.Expiry.UnixNano())
	return s, nil
}

// Live forgets expired streams and returns how many remain.
func (w *Window[T]) Live(now time.Time) int {
	if now.Before(w.nextSweep) {
		return len(w.streams)
	}
	w.nextSweep = now.Add(sweepEvery)
	oldest := now.Add(-TransitTolerance).UnixNano()
	for key, s := range w.streams {
		if s.expiry < oldest {
			delete(w.streams, key)
		}
	}
	return len(w.streams)
}

// All yields the streams in no particular order.
func (w *Window[T]) All() iter.Seq[*Stream[T]] { return maps.Values(w.streams) }

// Next returns the lowest sequence number that is not a duplicate.
func (s *Stream[T]) Next() uint64 { return s.next }

// Take reports whether seq is new. If so, it and all before it are duplicates
// from now on.
func (s *Stream[T]) Take(seq uint64) bool {
	if seq < s.next {
		return false
	}
	s.next = seq + 1
	return true
}
