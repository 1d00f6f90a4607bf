package eventset

import (
	"encoding/binary"
	"errors"
	"math"
	"time"
)

// A set is written as its streams, the oldest first, and then a zero. A stream is the number of its
// spans, its digest, its expiry, and for each span the distance from the one before and its length.
// Numbers are LEB128.

var errDamaged = errors.New("a set of events is damaged")

// Append appends the set, without the streams that expired before a time.
func (s *Set) Append(dst []byte, since time.Time) []byte {
	if s.streams == nil {
		return append(dst, 0)
	}
	for _, stream := range s.streams.Values() {
		if len(stream.spans) == 0 || stream.key.expiry < since.Unix() {
			continue
		}
		dst = binary.AppendUvarint(dst, uint64(len(stream.spans)))
		dst = append(dst, stream.key.digest[:]...)
		dst = binary.AppendUvarint(dst, uint64(stream.key.expiry))
		var end uint64
		for _, span := range stream.spans {
			dst = binary.AppendUvarint(dst, span.From-end)
			dst = binary.AppendUvarint(dst, span.To-span.From)
			end = span.To
		}
	}
	return append(dst, 0)
}

// Load adds what [Set.Append] wrote at the start of b, and returns the rest.
func (s *Set) Load(b []byte) (rest []byte, _ error) {
	d := decoder{rest: b}
	var spans []Span
	for count := d.number(); count > 0; count = d.number() {
		key := d.key()
		spans = spans[:0]
		for end := uint64(0); count > 0 && d.err == nil; count-- {
			span := d.span(end)
			spans, end = append(spans, span), span.To
		}
		if d.err == nil {
			s.OpenKey(key).Merge(spans)
		}
	}
	return d.rest, d.err
}

// A decoder gives zeros once it has failed.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) fail() { d.rest, d.err = nil, errDamaged }

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 {
		d.fail()
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

func (d *decoder) key() (key Key) {
	d.rest = d.rest[copy(key.digest[:], d.rest):] // if it is short, no expiry follows
	key.expiry = int64(d.number())
	return key
}

func (d *decoder) span(after uint64) Span {
	skip, length := d.number(), d.number()
	if length == 0 || skip > math.MaxUint64-after || length > math.MaxUint64-after-skip {
		d.fail()
	}
	return Span{after + skip, after + skip + length}
}
