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
// travels but never matches: null, an array, an object or an unfit number.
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

// Int returns v's integer, or 0 if it is of another kind.
func (v Value) Int() int64 {
	if v.kind != KindInt {
		return 0
	}
	return int64(v.bits)
}

// Float returns v's number, or 0 if it is not one. A large integer is rounded.
func (v Value) Float() float64 {
	if v.kind != KindFloat {
		return float64(v.Int())
	}
	return math.Float64frombits(v.bits)
}

// Text returns v's string, or "" if it is of another kind.
func (v Value) Text() string { return v.text }

// Time returns the instant that v names, if it is an RFC 3339 string.
func (v Value) Time() (time.Time, bool) {
	// Most strings are not times, and a failed parse allocates.
	s := v.text
	if len(s) < len("2006-01-02T15:04:05Z") || s[4] != '-' || s[13] != ':' || s[19] == ',' {
		return time.Time{}, false
	}
	// Package time would let an offset have 24 hours or 60 minutes.
	if zone := s[len(s)-len("+07:00"):]; (zone[0] == '+' || zone[0] == '-') && (zone[1:3] > "23" || zone[4] > '5') {
		return time.Time{}, false
	}
	// RFC 3339 also allows a space, "t" and "z".
	if s[10] == ' ' || s[10] == 't' || s[len(s)-1] == 'z' {
		s = strings.ToUpper(strings.Replace(s, " ", "T", 1))
	}
	t, err := time.Parse(time.RFC3339, s)
	return t, err == nil
}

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
	case a.kind == KindInt && b.kind == KindInt, a.kind == KindBool && b.kind == KindBool:
		return cmp.Compare(int64(a.bits), int64(b.bits)), true
	case a.kind == KindString && b.kind == KindString:
		return strings.Compare(a.text, b.text), true
	case a.kind == KindFloat && b.kind == KindFloat:
		return cmp.Compare(a.Float(), b.Float()), true
	case a.kind == KindInt && b.kind == KindFloat:
		return compareMixed(a.Int(), b.Float()), true
	case a.kind == KindFloat && b.kind == KindInt:
		return -compareMixed(b.Int(), a.Float()), true
	default:
		return 0, false
	}
}

func compareMixed(i int64, f float64) int {
	// Rounding keeps order, so only a tie needs a second look.
	if order := cmp.Compare(float64(i), f); order != 0 {
		return order
	}
	if f >= 1<<63 {
		return -1
	}
	return cmp.Compare(i, int64(f))
}
