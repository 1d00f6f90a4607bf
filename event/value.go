package event

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/weir-relay/weir/event/layout"
)

// A Kind is the type of a [Value].
type Kind uint8

// The kinds of value. KindNone stands for a missing attribute, and for what
// travels but never matches: null, an array or an object.
const (
	KindNone Kind = iota
	KindBool
	KindInt
	KindFloat
	KindString
)

// A Value is one attribute's value. The zero Value has [KindNone].
type Value struct {
	text string
	bits uint64
	kind Kind
	high bool // an integer above the range of int64
}

// Bool returns a boolean value.
func Bool(b bool) Value {
	if b {
		return Value{kind: KindBool, bits: 1}
	}
	return Value{kind: KindBool}
}

// Int returns an integer value.
func Int(i int64) Value { return Value{kind: KindInt, bits: uint64(i)} }

// Uint returns an integer value. It is of [KindInt], like any other.
func Uint(u uint64) Value { return Value{kind: KindInt, bits: u, high: u > math.MaxInt64} }

// Float returns a floating-point value. JSON has no NaN or infinity, so those
// give the zero Value, which [New] writes as null.
func Float(f float64) Value {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return Value{}
	}
	return Value{kind: KindFloat, bits: math.Float64bits(f)}
}

// String returns a string value.
func String(s string) Value { return Value{kind: KindString, text: s} }

// Kind returns the value's kind.
func (v Value) Kind() Kind { return v.kind }

// Bool reports whether v is the boolean true.
func (v Value) Bool() bool { return v.kind == KindBool && v.bits == 1 }

// Int returns v's integer, or 0 if it is of another kind. One above the range of int64
// gives math.MaxInt64, and [Value.Uint] has it whole.
func (v Value) Int() int64 {
	switch {
	case v.kind != KindInt:
		return 0
	case v.high:
		return math.MaxInt64
	default:
		return int64(v.bits)
	}
}

// Uint returns v's integer, or 0 if it is negative or of another kind.
func (v Value) Uint() uint64 {
	if v.Int() <= 0 {
		return 0
	}
	return v.bits
}

// Float returns v's number, or 0 if it is not one. A large integer is rounded.
func (v Value) Float() float64 {
	switch {
	case v.kind == KindFloat:
		return math.Float64frombits(v.bits)
	case v.high:
		return float64(v.bits)
	default:
		return float64(v.Int())
	}
}

// Text returns v's string, or "" if it is of another kind.
func (v Value) Text() string { return v.text }

// Time returns the instant that v names, if it is a string that [ParseTime] reads.
func (v Value) Time() (time.Time, bool) { return ParseTime(v.text) }

// String returns v as JSON.
func (v Value) String() string {
	form, text := v.encode()
	return string(layout.AppendValue(nil, form, text))
}

func (v Value) encode() (layout.Form, string) {
	switch v.kind {
	case KindBool:
		return layout.False + layout.Form(v.bits), ""
	case KindInt:
		if v.high {
			return layout.Number, strconv.FormatUint(v.bits, 10)
		}
		return layout.Number, strconv.FormatInt(v.Int(), 10)
	case KindFloat:
		return layout.Number, formatFloat(v.Float())
	case KindString:
		return layout.String, v.text
	default:
		return layout.Null, ""
	}
}

// Compare orders two values: numbers by exact value, strings by bytes, false
// before true. It reports false if they cannot be compared.
func Compare(a, b Value) (order int, ok bool) {
	switch {
	case a.kind == KindInt && b.kind == KindInt && (a.high || b.high):
		return cmp.Compare(a.Uint(), b.Uint()), true
	case a.kind == KindInt && b.kind == KindInt, a.kind == KindBool && b.kind == KindBool:
		return cmp.Compare(int64(a.bits), int64(b.bits)), true
	case a.kind == KindString && b.kind == KindString:
		return strings.Compare(a.text, b.text), true
	case a.kind == KindFloat && b.kind == KindFloat:
		return cmp.Compare(a.Float(), b.Float()), true
	case a.kind == KindInt && b.kind == KindFloat:
		return compareMixed(a, b.Float()), true
	case a.kind == KindFloat && b.kind == KindInt:
		return -compareMixed(b, a.Float()), true
	default:
		return 0, false
	}
}

func compareMixed(i Value, f float64) int {
	// Rounding keeps order, so only a tie needs a second look.
	switch order := cmp.Compare(i.Float(), f); {
	case order != 0:
		return order
	case f < 0:
		return cmp.Compare(i.Int(), int64(f))
	case f >= 1<<64:
		return -1
	default:
		return cmp.Compare(i.bits, uint64(f))
	}
}
