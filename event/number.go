package event

import (
	"math"
	"strconv"
	"strings"

	"github.com/weir-relay/weir/event/layout"
)

// decisiveDigits is more than the 768 digits of any number that lies halfway between two
// floats. Of later digits it matters only whether all are zero.
const decisiveDigits = 780

// ParseNumber reads a JSON number as an event would: exactly if it is written as an integer
// that fits an int64 or a uint64, and else as the nearest finite float64. Text that is no
// number gives the zero Value.
func ParseNumber(text string) Value {
	if layout.NumberEnd(text, 0) != len(text) {
		return Value{}
	}
	return numberValue(text)
}

// Number returns the field's number as it was written, or "" if it is none.
func (f Field) Number() string {
	if f.Form() != layout.Number {
		return ""
	}
	return f.text
}

// numberValue decodes a valid JSON number.
func numberValue(text string) Value {
	if len(text) > 15 {
		return longNumberValue(text)
	}
	// Up to 15 digits are exact in a float64, so one division rounds correctly.
	var digits int64
	point := 0
	for i := range len(text) {
		switch c := text[i]; {
		case isDigit(c):
			digits = digits*10 + int64(c-'0')
		case c == '.':
			point = i
		case c != '-':
			return longNumberValue(text)
		}
	}
	sign := int64(1)
	if text[0] == '-' {
		sign = -1
	}
	if point == 0 {
		return Int(sign * digits)
	}
	// The sign goes on as a float, since an integer has no negative zero.
	f := float64(sign) * float64(digits) / math.Pow10(len(text)-1-point)
	return Value{kind: KindFloat, bits: math.Float64bits(f)}
}

func longNumberValue(text string) Value {
	if len(text) > decisiveDigits {
		text = shortNumber(text)
	} else if !strings.ContainsAny(text, ".eE") {
		digits, negative := strings.CutPrefix(text, "-")
		switch size, err := strconv.ParseUint(digits, 10, 64); {
		case err == nil && !negative:
			return Uint(size)
		case err == nil && size <= 1<<63:
			return Int(int64(-size))
		}
	}
	f, _ := strconv.ParseFloat(text, 64) // out of range, it gives an infinity
	return Float(max(-math.MaxFloat64, min(f, math.MaxFloat64)))
}

// shortNumber returns a number that rounds as text does. On thousands of digits, strconv
// loses track of the exponent, and is too slow for what each filter may ask again.
func shortNumber(text string) string {
	mantissa, exponent := text, ""
	if e := max(strings.IndexByte(text, 'e'), strings.IndexByte(text, 'E')); e >= 0 {
		mantissa, exponent = text[:e], text[e+1:]
	}
	size := trimZeros(strings.TrimLeft(exponent, "+-"))
	power, _ := strconv.ParseInt(size[:min(len(size), 12)], 10, 64) // twelve digits are out of range already
	if strings.HasPrefix(exponent, "-") {
		power = -power
	}
	unsigned := strings.TrimPrefix(mantissa, "-")
	whole, fraction, _ := strings.Cut(unsigned, ".")
	digits := trimZeros(whole + fraction)
	power += int64(len(digits) - len(fraction))
	if len(digits) > decisiveDigits && trimZeros(digits[decisiveDigits:]) != "" {
		digits = digits[:decisiveDigits-1] + "1"
	}
	sign := mantissa[:len(mantissa)-len(unsigned)]
	return sign + "0." + digits[:min(len(digits), decisiveDigits)] + "e" + strconv.FormatInt(power, 10)
}

// trimZeros removes leading zeros, many at a time.
func trimZeros(s string) string {
	const run = "00000000000000000000000000000000"
	for strings.HasPrefix(s, run) {
		s = s[len(run):]
	}
	return strings.TrimLeft(s, "0")
}

// formatFloat writes f so that it reads back as the same float, not an integer.
func formatFloat(f float64) string {
	if size := math.Abs(f); size != 0 && (size < 1e-6 || size >= 1e15) {
		return strconv.FormatFloat(f, 'e', -1, 64)
	}
	if f == math.Trunc(f) {
		return strconv.FormatFloat(f, 'f', 1, 64)
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}

func isDigit(c byte) bool { return c-'0' <= 9 }
