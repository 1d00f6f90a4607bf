package region

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"strings"
	"unique"

	"github.com/weir-relay/weir/internal/varint"
)

// A Source is where an attribute's value comes from.
type Source uint8

// The sources: the event itself, or a part of its signer.
const (
	Event Source = iota
	PublisherName
	PublisherID
	IssuerName
	IssuerID
)

// IsID reports whether s is an id, which filters can only compare for equality.
func (s Source) IsID() bool { return s == PublisherID || s == IssuerID }

// A View is a way to put an attribute's values on a line.
type View uint8

// The views.
const (
	Value   View = iota
	Hashed       // as Value, but each string is at its hash
	Like         // False or True, as a string fits a pattern
	Instant      // a Number, for a string that names a time
)

// A Label says what an axis measures.
type Label struct {
	Name    string // if the source is Event
	Pattern string // if the view is Like; its escape is a backslash
	Source  Source
	View    View
}

// An Axis is an interned Label.
type Axis struct{ unique.Handle[Label] }

// Axis returns the axis that l names.
func (l Label) Axis() Axis { return Axis{unique.Make(l)} }

// Compare orders axes, keeping those of one attribute together.
func (a Axis) Compare(b Axis) int {
	if a == b {
		return 0
	}
	l, m := a.Value(), b.Value()
	return cmp.Or(cmp.Compare(l.Source, m.Source), strings.Compare(l.Name, m.Name),
		cmp.Compare(l.View, m.View), strings.Compare(l.Pattern, m.Pattern))
}

// A Term confines an axis to some spans, which are in order and not empty.
type Term struct {
	Axis  Axis
	Spans []Span
}

// A Side confines an axis to one span.
type Side struct {
	Axis Axis
	Span
}

// MaxSides is the most sides that a box may have.
const MaxSides = 8

// A Box is the events that lie within all its sides, which are in the order of
// their axes. With no sides it is every event.
type Box []Side

// Tidy makes one side of those on one axis, and drops any that rule out
// nothing, in place. It reports false if b is empty.
func (b Box) Tidy() (Box, bool) {
	out := b[:0]
	for _, s := range b {
		if last := len(out) - 1; last >= 0 && out[last].Axis == s.Axis {
			if out[last].Span = out[last].Meet(s.Span); out[last].IsEmpty() {
				return nil, false
			}
		} else if s.Span != Line {
			out = append(out, s)
		}
	}
	return out, true
}

// Along returns b's extent on a, which the caller must not change.
func (b Box) Along(a Axis) *Span {
	for i := range b {
		if b[i].Axis == a {
			return &b[i].Span
		}
	}
	return &Line
}

// Holds reports whether all of c is in b.
func (b Box) Holds(c Box) bool {
	for i := range b {
		if s := c.Along(b[i].Axis); s.Lo.Compare(b[i].Lo) < 0 || s.Hi.Compare(b[i].Hi) > 0 {
			return false
		}
	}
	return true
}

// Meets reports whether b and c overlap.
func (b Box) Meets(c Box) bool {
	for i := range b {
		if s := c.Along(b[i].Axis); s.Lo.Compare(b[i].Hi) >= 0 || s.Hi.Compare(b[i].Lo) <= 0 {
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
		l := b[i].Axis.Value()
		buf = append(varint.AppendString(varint.AppendString(buf, l.Name), l.Pattern), byte(l.Source), byte(l.View))
		for _, c := range [...]*Cut{&b[i].Lo, &b[i].Hi} {
			flags := uint64(c.Minor)<<4 | uint64(c.Kind)<<1
			if c.Above {
				flags++
			}
			buf = binary.AppendUvarint(binary.BigEndian.AppendUint64(varint.AppendString(buf, c.Text), c.Major), flags)
		}
	}
	sum := sha256.Sum256(buf)
	return ID(sum[:])
}
