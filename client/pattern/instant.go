package pattern

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/weir-relay/weir/event"
)

var earliest, latest = time.Unix(0, math.MinInt64), time.Unix(0, math.MaxInt64)

// Instant reads an ISO 8601 time with a zone, or a number since 1970, as Unix nanoseconds.
// The number may be in a string, as in journald.
func Instant(v event.Value) (int64, bool) {
	if t, ok := v.Time(); ok {
		return t.UnixNano(), t.After(earliest) && t.Before(latest)
	}
	switch v.Kind() {
	case event.KindInt:
		return sinceEpoch(v.Int(), "")
	case event.KindFloat:
		// By way of its digits, since 0.1 times a billion must be exact.
		return decimalSinceEpoch(strconv.FormatFloat(v.Float(), 'f', -1, 64))
	default:
		return decimalSinceEpoch(v.Text())
	}
}

func decimalSinceEpoch(text string) (int64, bool) {
	whole, fraction, _ := strings.Cut(text, ".")
	n, err := strconv.ParseUint(whole, 10, 63)
	if err != nil || strings.Trim(fraction, "0123456789") != "" {
		return 0, false
	}
	return sinceEpoch(int64(n), fraction)
}

// sinceEpoch tells the unit by the size: 1e11 is the year 5138 in seconds, and 1973 in
// milliseconds.
func sinceEpoch(whole int64, fraction string) (int64, bool) {
	unit := int64(time.Second)
	for limit := int64(1e11); unit > 1 && whole >= limit; limit *= 1000 {
		unit /= 1000
	}
	if whole < 0 || whole >= math.MaxInt64/unit {
		return 0, false
	}
	nanos := whole * unit
	for _, digit := range fraction {
		unit /= 10
		nanos += int64(digit-'0') * unit
	}
	return nanos, true
}

// later is t+d, or the last instant if that is too late.
func later(t int64, d time.Duration) int64 { return min(t, math.MaxInt64-int64(d)) + int64(d) }
