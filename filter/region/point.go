// Package region is the geometry of filters. Each attribute is an [Axis], on which
// a value is a [Point] and a condition is a [Set]. A set is made of stretches, each a
// [Span], and a [Box] has one span on each of some axes. Boxes take axes to be
// independent and every span to hold values, which can only make a region look larger.
//
// It is part of weir's implementation, and its API may change in any release.
package region

import (
	"cmp"
	"math"
	"strings"
	"time"

	"github.com/weir-relay/weir/event"
)

// Kinds is a set of the classes into which all values fall. The first four have
// one member each. Number and Text are ordered, and are treated as having a value
// between any two others, which can only make covering more cautious.
type Kinds uint8

// The kinds, in their order on an axis, and the usual sets of them.
const (
	Empty Kinds = 1 << iota // the empty string, set apart because nothing sorts below it
	Missing
	False
	True
	Number
	Text
	End // has no values, and lies above them all

	AnyBool    = False | True
	AnyString  = Empty | Text
	AnyOrdered = Number | Text
	AnyPresent = AnyBool | Number | AnyString
	AnyKind    = Missing | AnyPresent
)

// A Point is a value in a form that has one spelling and compares quickly.
// Instants and hashes are numbers in dimensions of their own.
type Point struct {
	Text  string
	Major uint64 // a float's bits arranged to sort, an instant's microseconds, or a hash
	Minor uint32 // what Major lost by rounding down
	Kind  Kinds

	// A Point that is a cut of a set also says whether the set holds it, and
	// the values just above it. The flags fit in what would be padding.
	At, Above bool
}

// Compare orders points along their axis, whatever their flags.
func (p *Point) Compare(q *Point) int {
	switch {
	case p.Kind != q.Kind:
		return cmp.Compare(p.Kind, q.Kind)
	case p.Major != q.Major:
		return cmp.Compare(p.Major, q.Major)
	case p.Kind == Text:
		return strings.Compare(p.Text, q.Text)
	default:
		return cmp.Compare(p.Minor, q.Minor)
	}
}

const signBit = 1 << 63

// SetValue sets the zero point p to v.
func (p *Point) SetValue(v event.Value) {
	switch v.Kind() {
	case event.KindString:
		p.setString(v.Text())
	case event.KindInt:
		p.setInt(v)
	case event.KindFloat:
		p.setFloat(v.Float())
	case event.KindBool:
		p.setBool(v.Bool())
	default:
		p.Kind = Missing
	}
}

func (p *Point) setString(s string) {
	p.Kind, p.Text = Text, s
	if s == "" {
		p.Kind = Empty
	}
}

func (p *Point) setBool(b bool) {
	p.Kind = False
	if b {
		p.Kind = True
	}
}

// setFloat arranges f's bits to sort as f does.
func (p *Point) setFloat(f float64) {
	p.Kind, p.Major = Number, math.Float64bits(f)|signBit
	if f < 0 {
		p.Major = ^p.Major
	}
}

// setInt stores the nearest float that is not above v, and the difference.
func (p *Point) setInt(v event.Value) {
	if i := v.Int(); -1<<53 < i && i < 1<<53 {
		p.setFloat(float64(i))
		return
	}
	f := v.Float()
	if order, _ := event.Compare(event.Float(f), v); order > 0 {
		f = math.Nextafter(f, math.Inf(-1))
	}
	p.setFloat(f)
	if f < 0 {
		p.Minor = uint32(v.Int() - int64(f))
	} else {
		p.Minor = uint32(v.Uint() - uint64(f))
	}
}

// SetInstant sets the zero point p to t.
func (p *Point) SetInstant(t time.Time) {
	p.Kind, p.Major, p.Minor = Number, uint64(t.UnixMicro())^signBit, uint32(t.Nanosecond()%1000)
}
