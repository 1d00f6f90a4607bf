package region

import (
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// A Bound is a place on an axis between values: just below a point, or with Above just
// above it. With only a Kind, it lies below all values of that kind. Bounds keep all strings
// together, so the empty one is the least Text, and on a Hashed axis a string is a Text
// at its hash, beside the attribute's other values.
type Bound Point

// Below returns the bound just below f, which may be infinite.
func Below(f float64) Bound {
	var p Point
	switch {
	case math.IsInf(f, -1):
		p.Kind = Number
	case math.IsInf(f, 1):
		p.Kind = Text
	default:
		p.setFloat(f)
	}
	return Bound(p)
}

// Float returns the number at c, rounded down.
func (c Bound) Float() float64 {
	if c.Major&signBit == 0 {
		return math.Float64frombits(^c.Major)
	}
	return math.Float64frombits(c.Major &^ signBit)
}

// Before returns the bound just before t.
func Before(t time.Time) Bound {
	var p Point
	p.SetInstant(t)
	return Bound(p)
}

// Time returns the instant at c.
func (c Bound) Time() time.Time {
	return time.UnixMicro(int64(c.Major ^ signBit)).Add(time.Duration(c.Minor)).UTC()
}

// AfterPrefix returns the bound above all strings that start with prefix.
func AfterPrefix(prefix string) Bound {
	prefix = strings.TrimRight(prefix, string(utf8.MaxRune))
	if prefix == "" {
		return Bound{Kind: End}
	}
	last, size := utf8.DecodeLastRuneInString(prefix)
	for last++; !utf8.ValidRune(last); {
		last++
	}
	return Bound{Kind: Text, Text: prefix[:len(prefix)-size] + string(last)}
}

// IsStart reports whether c lies below all values of its kind.
func (c Bound) IsStart() bool { return c == Bound{Kind: c.Kind} }

// Compare orders bounds along their axis.
func (c Bound) Compare(d Bound) int {
	if order := (*Point)(&c).Compare((*Point)(&d)); order != 0 || c.Above == d.Above {
		return order
	}
	return choose(c.Above, 1, -1)
}

// A Span is the values between two bounds.
type Span struct{ Lo, Hi Bound }

// WholeAxis is every value, a missing one included.
var WholeAxis = Span{Bound{Kind: Missing}, Bound{Kind: End}}

// All returns the values of one kind.
func All(k Kinds) Span { return Span{Bound{Kind: k}, Bound{Kind: k << 1}} }

// IsPoint reports whether s is one number or string.
func (s Span) IsPoint() bool {
	above := s.Lo
	above.Above = true
	return !s.Lo.Above && s.Hi == above
}

// IsEmpty reports whether s ends where it starts, or sooner.
func (s Span) IsEmpty() bool { return s.Lo.Compare(s.Hi) >= 0 }

// Intersect returns what s and t have in common.
func (s Span) Intersect(t Span) Span {
	if t.Lo.Compare(s.Lo) > 0 {
		s.Lo = t.Lo
	}
	if t.Hi.Compare(s.Hi) < 0 {
		s.Hi = t.Hi
	}
	return s
}

// Hull returns the least span that holds s and t.
func (s Span) Hull(t Span) Span {
	if t.Lo.Compare(s.Lo) < 0 {
		s.Lo = t.Lo
	}
	if t.Hi.Compare(s.Hi) > 0 {
		s.Hi = t.Hi
	}
	return s
}

// JoinTouching sorts spans and joins those that touch, in place.
func JoinTouching(spans []Span) []Span {
	slices.SortFunc(spans, func(a, b Span) int { return a.Lo.Compare(b.Lo) })
	out := spans[:0]
	for _, s := range spans {
		if last := len(out) - 1; last >= 0 && s.Lo.Compare(out[last].Hi) <= 0 {
			out[last] = out[last].Hull(s)
		} else {
			out = append(out, s)
		}
	}
	return out
}

// Buckets returns the buckets of so many bits that hold the hashes from first to last.
func Buckets(first, last uint64, bits int) Span {
	low := uint64(math.MaxUint64) >> bits
	s := Span{Bound{Kind: Text, Major: first &^ low}, Bound{Kind: Text, Major: last | low + 1}}
	if s.Hi.Major == 0 {
		s.Hi.Kind = End
	}
	return s
}

// Spans returns the stretches of a set that lies on an axis with the given view.
// If it has over most cuts of one kind, they become one span from end to end.
func (s Set) Spans(v View, most int) []Span {
	var t spanBuilder
	if v == Hashed {
		t.pass(Bound{Kind: Text}, s.Base&Number != 0)
		t.passCuts(Text, s.Cuts, most)
	} else {
		for k := Missing; k <= Number; k <<= 1 {
			t.pass(Bound{Kind: k}, s.Base&k != 0)
		}
		texts, _ := s.Search(&Point{Kind: Text})
		t.passCuts(Number, s.Cuts[:texts], most)
		t.pass(Bound{Kind: Text}, s.Base&Empty != 0)
		t.pass(Bound{Kind: Text, Above: true}, s.Base&Text != 0)
		t.passCuts(Text, s.Cuts[texts:], most)
	}
	t.pass(WholeAxis.Hi, false)
	return t.spans
}

// A spanBuilder goes up an axis and notes the spans that are in a set.
type spanBuilder struct {
	spans  []Span
	from   Bound
	inside bool
}

// pass says whether the values from b on are in the set.
func (t *spanBuilder) pass(b Bound, inside bool) {
	if inside && !t.inside {
		t.from = b
	} else if t.inside && !inside && t.from != b {
		t.spans = append(t.spans, Span{t.from, b})
	}
	t.inside = inside
}

func (t *spanBuilder) passCuts(kind Kinds, cuts []Point, most int) {
	beside := func(p Point, above bool) Bound {
		p.Kind, p.At, p.Above = kind, false, above
		return Bound(p)
	}
	if last := len(cuts) - 1; last >= max(most, 2) {
		t.pass(beside(cuts[0], false), true)
		t.pass(beside(cuts[last], cuts[last].At), cuts[last].Above)
		return
	}
	for _, p := range cuts {
		t.pass(beside(p, false), p.At)
		t.pass(beside(p, true), p.Above)
	}
}
