package filter

import (
	"cmp"
	"math"
	"strings"
	"time"

	"github.com/weir-relay/weir/event"
)

// kinds is a set of the classes into which all values fall. The first four have
// one member each. The last two are ordered, and are treated as having a value
// between any two others, which can only make covering more cautious.
type kinds uint8

const (
	kindMissing kinds = 1 << iota
	kindFalse
	kindTrue
	kindEmpty // the empty string, set apart because nothing sorts below it
	kindNumber
	kindText

	anyBool    = kindFalse | kindTrue
	anyString  = kindEmpty | kindText
	anyOrdered = kindNumber | kindText
	anyPresent = anyBool | kindNumber | anyString
	anyKind    = kindMissing | anyPresent
)

// A point is a value in a form that has one spelling and compares quickly.
// Instants and hashes are numbers in dimensions of their own.
type point struct {
	text  string
	major uint64 // a number, rounded down
	minor uint32 // what the rounding lost
	kind  kinds

	// A point that is a cut of a set also says whether the set holds it, and
	// the values just above it. The flags fit in what would be padding.
	at, above bool
}

func (p *point) compare(q *point) int {
	switch {
	case p.kind != q.kind:
		return cmp.Compare(p.kind, q.kind)
	case p.kind == kindText:
		return strings.Compare(p.text, q.text)
	case p.major != q.major:
		return cmp.Compare(p.major, q.major)
	default:
		return cmp.Compare(p.minor, q.minor)
	}
}

const signBit = 1 << 63

func (p *point) setValue(v event.Value) {
	switch v.Kind() {
	case event.KindString:
		p.setString(v.Text())
	case event.KindInt:
		p.setInt(v.Int())
	case event.KindFloat:
		p.setFloat(v.Float())
	case event.KindBool:
		p.setBool(v.Bool())
	default:
		p.kind = kindMissing
	}
}

func (p *point) setString(s string) {
	p.kind, p.text = kindText, s
	if s == "" {
		p.kind = kindEmpty
	}
}

func (p *point) setBool(b bool) {
	p.kind = kindFalse
	if b {
		p.kind = kindTrue
	}
}

// setFloat arranges f's bits to sort as f does.
func (p *point) setFloat(f float64) {
	p.kind, p.major = kindNumber, math.Float64bits(f)|signBit
	if f < 0 {
		p.major = ^p.major
	}
}

// setInt stores the nearest float that is not above i, and the difference.
func (p *point) setInt(i int64) {
	f := float64(i)
	if f >= 1<<63 || int64(f) > i {
		f = math.Nextafter(f, math.Inf(-1))
	}
	p.setFloat(f)
	p.minor = uint32(i - int64(f))
}

func (p *point) setInstant(t time.Time) {
	p.kind, p.major, p.minor = kindNumber, uint64(t.UnixMicro())^signBit, uint32(t.Nanosecond()%1000)
}
