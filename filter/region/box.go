package region

import (
	"crypto/sha256"
	"encoding/binary"
	"math/bits"

	"github.com/weir-relay/weir/internal/varint"
)

// A Term confines an axis to some spans, which are in order and not empty.
type Term struct {
	Dim   Dimension
	Spans []Span
}

// A Side confines an axis to one span.
type Side struct {
	Dim Dimension
	Span
}

// MaxSides is the most sides that a box may have.
const MaxSides = 8

// A Box is the events that lie within all its sides, which are in the order of
// their axes. With no sides it is every event.
type Box []Side

// Normalize makes one side of those on one axis, and drops any that rule out
// nothing, in place. It reports false if b is empty.
func (b Box) Normalize() (Box, bool) {
	out := b[:0]
	for _, s := range b {
		if last := len(out) - 1; last >= 0 && out[last].Dim == s.Dim {
			out[last].Span = out[last].Intersect(s.Span)
			if out[last].IsEmpty() {
				return nil, false
			}
		} else if s.Span != WholeAxis {
			out = append(out, s)
		}
	}
	return out, true
}

// Along returns b's extent on d, which the caller must not change.
func (b Box) Along(d Dimension) *Span {
	for i := range b {
		if b[i].Dim == d {
			return &b[i].Span
		}
	}
	return &WholeAxis
}

// Contains reports whether all of c is in b.
func (b Box) Contains(c Box) bool {
	for i := range b {
		if s := c.Along(b[i].Dim); s.Lo.Compare(b[i].Lo) < 0 || s.Hi.Compare(b[i].Hi) > 0 {
			return false
		}
	}
	return true
}

// Overlaps reports whether b and c overlap.
func (b Box) Overlaps(c Box) bool {
	for i := range b {
		if s := c.Along(b[i].Dim); s.Lo.Compare(b[i].Hi) >= 0 || s.Hi.Compare(b[i].Lo) <= 0 {
			return false
		}
	}
	return true
}

// An ID is a digest of a box, the same in every process.
type ID [16]byte

// ID returns b's digest.
func (b Box) ID() ID {
	buf := make([]byte, 0, 512)
	for i := range b {
		a := b[i].Dim.Value()
		buf = append(varint.AppendString(varint.AppendString(buf, a.Name), string(a.Pattern)), byte(a.Source|a.Party<<4), viewOrder[a.View])
		for _, c := range [...]*Bound{&b[i].Lo, &b[i].Hi} {
			flags := uint64(c.Minor)<<4 | uint64(bits.TrailingZeros8(uint8(c.Kind/Missing)))<<1
			if c.Above {
				flags++
			}
			buf = binary.AppendUvarint(binary.BigEndian.AppendUint64(varint.AppendString(buf, c.Text), c.Major), flags)
		}
	}
	sum := sha256.Sum256(buf)
	return ID(sum[:])
}
