// Package layout reads an event's binary form in place, as docs/reference/protocol.md gives it.
// It takes the bytes to be valid: package event checks them.
//
// It is part of weir's implementation, and its API may change in any release.
package layout

import (
	"encoding/binary"
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxAttributes is the most members that an event may have.
const MaxAttributes = 1024

// A Tag is a member's depth<<3 | form. The loops that run for every event keep it
// apart from the name and the text, since all three do not fit in registers.
type Tag byte

// A Form is the JSON type of a member.
type Form byte

// The forms, as they are encoded.
const (
	Null Form = iota
	False
	True
	Number
	String
	Array
	Object
)

// Form returns the member's JSON type.
func (t Tag) Form() Form { return Form(t & 7) }

// Depth returns how many objects enclose the member, besides the event.
func (t Tag) Depth() int { return int(t >> 3) }

// AsString shares b's memory, so that signed bytes are read without a copy.
func AsString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// AsBytes shares the memory of s, which must not be changed.
func AsBytes(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// NumberEnd returns where the JSON number that starts at s[i] ends, or -1.
func NumberEnd(s string, i int) int {
	if i < len(s) && s[i] == '-' {
		i++
	}
	if i < len(s) && s[i] == '0' {
		i++
	} else if i = digitsEnd(s, i); i < 0 {
		return -1
	}
	if i < len(s) && s[i] == '.' {
		if i = digitsEnd(s, i+1); i < 0 {
			return -1
		}
	}
	if i < len(s) && s[i]|0x20 == 'e' {
		i++
		if i < len(s) && (s[i] == '+' || s[i] == '-') {
			i++
		}
		return digitsEnd(s, i)
	}
	return i
}

func digitsEnd(s string, start int) int {
	i := start
	for i < len(s) && s[i]-'0' <= 9 {
		i++
	}
	if i == start {
		return -1
	}
	return i
}

// CutIndex reads the "[7]" that starts a part of a path. Each index has one spelling.
func CutIndex(s string) (n int, rest string, ok bool) {
	if !strings.HasPrefix(s, "[") {
		return 0, "", false
	}
	end := digitsEnd(s, 1)
	if end < 0 || !strings.HasPrefix(s[end:], "]") || s[1] == '0' && end > 2 {
		return 0, "", false
	}
	n, err := strconv.Atoi(s[1:end])
	rest = s[end+1:]
	return n, rest, err == nil && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// Literals are the JSON of the forms that have no text.
var Literals = [...]string{Null: "null", False: "false", True: "true", Object: "{…}"}

// AppendValue appends a member's value as JSON, and an object in short.
func AppendValue(dst []byte, f Form, text string) []byte {
	switch f {
	case String:
		return AppendQuoted(dst, text)
	case Number, Array:
		return append(dst, text...)
	default:
		return append(dst, Literals[f]...)
	}
}

// AppendQuoted appends s as a JSON string.
func AppendQuoted(dst []byte, s string) []byte {
	if PlainEnd(s, 0) == len(s) {
		return append(append(append(dst, '"'), s...), '"')
	}
	dst, _ = jsontext.AppendQuote(dst, s) // replaces invalid UTF-8, which no Event holds
	return dst
}

// PlainEnd skips the ASCII characters that a JSON string holds unescaped.
func PlainEnd(s string, i int) int {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(s); i += 8 {
		w := binary.LittleEndian.Uint64(AsBytes(s[i : i+8]))
		// A byte's top bit is set here if it is non-ASCII, a control, '"' or '\\'.
		if found := (w | (w - ones*' ') | (w ^ ones*'"' - ones) | (w ^ ones*'\\' - ones)) & tops; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(s) && s[i] >= ' ' && s[i] < utf8.RuneSelf && s[i] != '"' && s[i] != '\\' {
		i++
	}
	return i
}

// SealedPrefix starts the payload of an event that has sealed fields. A version follows.
const SealedPrefix = "weir-sealed/"

// IsSealed reports whether an event with the given payload has sealed fields.
func IsSealed(payload []byte) bool { return strings.HasPrefix(AsString(payload), SealedPrefix) }
