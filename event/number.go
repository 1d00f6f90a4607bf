package event

import (
	"math"
	"strconv"
	"strings"

	"github.com/weir-relay/weir/event/layout"
)

// floatDigits is how many significant digits it takes to name any float64. A
// number with more says something that a float64 cannot hold.
const floatDigits = 17

// maxNumberText has room for any float64 written out in full. On far longer
// runs of zeros, strconv loses track of the exponent and gives a wrong value.
const maxNumberText = 512

// ParseNumber reads a JSON number as an event would: as an integer if it is
// written as one and fits an int64, else as a float. Text that is no number, is
// out of range, or has more than 17 significant digits or 512 characters gives
// the zero Value.
func ParseNumber(text string) Value {
	if layout.NumberEnd(text, 0) != len(text) {
		return Value{}
	}
	return numberValue(text)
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
	if len(text) > maxNumberText {
		return Value{}
	}
	mantissa := text
	if e := strings.IndexAny(text, "eE"); e >= 0 {
		mantissa = text[:e]
	} else if !strings.Contains(text, ".") {
		if i, err := strconv.ParseInt(text, 10, 64); err == nil {
			return Int(i)
		}
	}
	significant := strings.Trim(mantissa, "-0.")
	if len(significant)-strings.Count(significant, ".") > floatDigits {
		return Value{}
	}
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || f == 0 && significant != "" {
		return Value{}
	}
	return Float(f)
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
