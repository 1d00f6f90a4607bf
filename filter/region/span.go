// Package region treats filters as boxes: each attribute is a line, and a box
// has one stretch of some of the lines. Axes count as independent, and every
// stretch as having values in it, which can only make a region look larger.
package region

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// A Kind is a part of a line. The first three have one value each.
type Kind uint8

// The kinds, in their order on a line.
const (
	Missing Kind = iota
	False
	True
	Number
	Text
	End
)

// A Cut is a place on a line, between values. With only a Kind, it lies below
// all values of that kind.
type Cut struct {
	Text  string
	Major uint64 // a float's bits arranged to sort, an instant's microseconds, or a hash
	Minor uint32 // what Major lost by rounding down
	Kind  Kind
	Above bool // just above that value, not just below
}

const signBit = 1 << 63

// Below returns the cut just below f, which may be infinite.
func Below(f float64) Cut {
	switch {
	case math.IsInf(f, -1):
		return Cut{Kind: Number}
	case math.IsInf(f, 1):
		return Cut{Kind: Text}
	case f < 0:
		return Cut{Kind: Number, Major: ^math.Float64bits(f)}
	default:
		return Cut{Kind: Number, Major: math.Float64bits(f) | signBit}
	}
}

// Float returns the number at c, rounded down.
func (c Cut) Float() float64 {
	if c.Major&signBit == 0 {
		return math.Float64frombits(^c.Major)
	}
	return math.Float64frombits(c.Major &^ signBit)
}

// Before returns the cut just before t, which is whole microseconds.
func Before(t time.Time) Cut { return Cut{Kind: Number, Major: uint64(t.UnixMicro()) ^ signBit} }

// Time returns the instant at c.
func (c Cut) Time() time.Time {
	return time.UnixMicro(int64(c.Major ^ signBit)).Add(time.Duration(c.Minor)).UTC()
}

// AfterPrefix returns the cut above all strings that start with prefix.
func AfterPrefix(prefix string) Cut {
	prefix = strings.TrimRight(prefix, string(utf8.MaxRune))
	if prefix == "" {
		return Cut{Kind: End}
	}
	last, size := utf8.DecodeLastRuneInString(prefix)
	for last++; !utf8.ValidRune(last); {
		last++
	}
	return Cut{Kind: Text, Text: prefix[:len(prefix)-size] + string(last)}
}

// IsStart reports whether c lies below all values of its kind.
func (c Cut) IsStart() bool { return c == Cut{Kind: c.Kind} }

// Compare orders cuts along their line.
func (c Cut) Compare(d Cut) int {
	switch {
	case c.Kind != d.Kind:
		return cmp.Compare(c.Kind, d.Kind)
	case c.Major != d.Major:
		return cmp.Compare(c.Major, d.Major)
	case c.Text != d.Text:
		return strings.Compare(c.Text, d.Text)
	case c.Minor != d.Minor:
		return cmp.Compare(c.Minor, d.Minor)
	case c.Above == d.Above:
		return 0
	case c.Above:
		return 1
	default:
		return -1
	}
}

// A Span is the values between two cuts.
type Span struct{ Lo, Hi Cut }

// Line is every value, a missing one included.
var Line = Span{Hi: Cut{Kind: End}}

// All returns the values of one kind.
func All(k Kind) Span { return Span{Cut{Kind: k}, Cut{Kind: k + 1}} }

// IsPoint reports whether s is one number or string.
func (s Span) IsPoint() bool {
	above := s.Lo
	above.Above = true
	return !s.Lo.Above && s.Hi == above
}

// IsEmpty reports whether s ends where it starts, or sooner.
func (s Span) IsEmpty() bool { return s.Lo.Compare(s.Hi) >= 0 }

// Meet returns what s and t have in common.
func (s Span) Meet(t Span) Span {
	if t.Lo.Compare(s.Lo) > 0 {
		s.Lo = t.Lo
	}
	if t.Hi.Compare(s.Hi) < 0 {
		s.Hi = t.Hi
	}
	return s
}

// Join returns the least span that holds s and t.
func (s Span) Join(t Span) Span {
	if t.Lo.Compare(s.Lo) < 0 {
		s.Lo = t.Lo
	}
	if t.Hi.Compare(s.Hi) > 0 {
		s.Hi = t.Hi
	}
	return s
}

// Unite sorts spans and joins those that touch, in place.
func Unite(spans []Span) []Span {
	slices.SortFunc(spans, func(a, b Span) int { return a.Lo.Compare(b.Lo) })
	out := spans[:0]
	for _, s := range spans {
		if last := len(out) - 1; last >= 0 && s.Lo.Compare(out[last].Hi) <= 0 {
			out[last] = out[last].Join(s)
		} else {
			out = append(out, s)
		}
	}
	return out
}

// bucketContext is part of the wire format: relays must agree on buckets.
const bucketContext = "weir bucket v1\x00"

// Hash returns the number whose top bits are the bucket of s.
func Hash(s string) uint64 {
	// Feeding the hash from the stack avoids allocating a copy of s.
	var buf [256]byte
	h := sha256.New()
	for n := copy(buf[:], bucketContext); n > 0 || s != ""; n = 0 {
		took := copy(buf[n:], s)
		h.Write(buf[:n+took])
		s = s[took:]
	}
	return binary.BigEndian.Uint64(h.Sum(buf[:0]))
}

// Buckets returns the buckets of so many bits that hold the hashes from first to last.
func Buckets(first, last uint64, bits int) Span {
	low := uint64(math.MaxUint64) >> bits
	s := Span{Cut{Kind: Text, Major: first &^ low}, Cut{Kind: Text, Major: last | low + 1}}
	if s.Hi.Major == 0 {
		s.Hi.Kind = End
	}
	return s
}
