package units

import (
	"fmt"
	"strings"
	"time"

	"github.com/weir-relay/weir/event"
)

// ParseTime reads a time with a zone, a date in UTC, "now", or a duration from now. With past,
// a duration counts back unless it starts with "+". fixed is false if the result depends on now.
func ParseTime(text string, now time.Time, past bool) (t time.Time, fixed bool, _ error) {
	for _, full := range []string{text, text + "T00Z"} {
		if t, ok := event.ParseTime(full); ok {
			return t, true, nil
		}
	}
	if _, ok := event.ParseTime(text + "Z"); ok {
		return t, false, fmt.Errorf("%.40q has no zone; add Z for UTC, or an offset such as +01:00", text)
	}
	if text == "now" {
		return now, false, nil
	}
	size, ahead := strings.CutPrefix(text, "+")
	d, err := ParseDuration(size)
	if err != nil {
		return t, false, fmt.Errorf("%.40q is no time; give one such as 2031-05-01T12:00:00Z, a date, a duration such as 30d, or now", text)
	}
	if past && !ahead {
		d = -d
	}
	return now.Add(d), false, nil
}
