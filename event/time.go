package event

import (
	"strings"
	"time"
)

// ParseTime reads an ISO 8601 time that has a zone, and returns it in UTC. The date is a
// calendar, ordinal or week date, and dashes and colons may be left out. The time of day
// may end at the hour or the minute, and its last part may have a fraction, which is cut
// to nanoseconds. A leap second is the last nanosecond of its day. A space may stand for
// the T, and before an offset. ParseTime never allocates.
func ParseTime(text string) (time.Time, bool) {
	if len(text) < len("2006002T15Z") || !isDigit(text[0]) {
		return time.Time{}, false
	}
	r := timeReader{rest: text}
	day := r.date()
	if r.failed {
		return time.Time{}, false
	}
	clock, leap := r.clock()
	offset := r.zone()
	if r.failed || r.rest != "" {
		return time.Time{}, false
	}
	t := time.Unix(day.Unix(), int64(clock-offset)).UTC()
	if leap {
		t = t.Truncate(time.Second)
		if t.Unix()%(24*60*60) != 0 {
			return time.Time{}, false
		}
		t = t.Add(-1)
	}
	return t, true
}

// A timeReader takes the parts of a time from the front of its text. Package time would need
// a layout for each of some hundred forms, and allocates for each that fails.
type timeReader struct {
	rest   string
	failed bool
}

func (r *timeReader) require(ok bool) {
	if !ok {
		r.failed = true
	}
}

// take consumes c, if it comes next.
func (r *timeReader) take(c byte) bool {
	if r.rest == "" || r.rest[0] != c {
		return false
	}
	r.rest = r.rest[1:]
	return true
}

func (r *timeReader) hasDigitAt(i int) bool { return i < len(r.rest) && isDigit(r.rest[i]) }

func (r *timeReader) digit() int {
	if !r.hasDigitAt(0) {
		r.failed = true
		return 0
	}
	n := int(r.rest[0] - '0')
	r.rest = r.rest[1:]
	return n
}

// pair reads two digits.
func (r *timeReader) pair(least, most int) int {
	if s := r.rest; len(s) >= 2 && s[1]-'0' <= 9 {
		if n := int(s[0]-'0')*10 + int(s[1]-'0'); least <= n && n <= most {
			r.rest = s[2:]
			return n
		}
	}
	r.failed = true
	return 0
}

func (r *timeReader) date() time.Time {
	year := 100*r.pair(0, 99) + r.pair(0, 99)
	dashed := r.take('-')
	switch weekly := r.take('W'); {
	case weekly:
		week := r.pair(1, 53)
		r.require(r.take('-') == dashed)
		weekday := r.digit()
		first := time.Date(year, 1, 4, 0, 0, 0, 0, time.UTC) // always in week 1
		day := first.AddDate(0, 0, 7*(week-1)+weekday-1-int(first.Weekday()+6)%7)
		inYear, _ := day.ISOWeek()
		r.require(inYear == year && 1 <= weekday && weekday <= 7)
		return day
	case r.hasDigitAt(2) && !r.hasDigitAt(3):
		day := time.Date(year, 1, 100*r.digit()+r.pair(0, 99), 0, 0, 0, 0, time.UTC)
		r.require(day.Year() == year)
		return day
	default:
		month := r.pair(1, 12)
		r.require(r.take('-') == dashed)
		n := r.pair(1, 31)
		day := time.Date(year, time.Month(month), n, 0, 0, 0, 0, time.UTC)
		r.require(n <= 28 || day.Day() == n)
		return day
	}
}

// clock reads from the T to the zone.
func (r *timeReader) clock() (sinceMidnight time.Duration, leap bool) {
	marked := r.take('T') || r.take('t')
	r.require(marked || r.take(' '))
	hour, minute, second, unit := r.pair(0, 24), 0, 0, time.Hour
	colons := r.take(':')
	// After a space, "10-11" is more likely two hours than an hour and its zone.
	if colons || !marked || r.hasDigitAt(0) {
		minute, unit = r.pair(0, 59), time.Minute
		more := colons && r.take(':') || !colons && r.hasDigitAt(0)
		if more {
			second, unit = r.pair(0, 60), time.Second
		}
	}
	sinceMidnight = time.Duration((hour*60+minute)*60+second)*time.Second + r.fraction(unit)
	r.require(hour < 24 || sinceMidnight == 24*time.Hour)
	return sinceMidnight, second == 60
}

func (r *timeReader) fraction(unit time.Duration) (part time.Duration) {
	present := r.take('.') || r.take(',')
	if !present {
		return 0
	}
	digits := 0
	for r.hasDigitAt(digits) {
		digits++
	}
	r.require(digits > 0)
	// From the last digit that can count, so that only the end result is rounded down.
	for i := min(digits, 18) - 1; i >= 0; i-- {
		part = (part + time.Duration(r.rest[i]-'0')*unit) / 10
	}
	r.rest = r.rest[digits:]
	return part
}

func (r *timeReader) zone() time.Duration {
	utc := r.take('Z') || r.take('z')
	if utc {
		return 0
	}
	r.take(' ')
	var behind bool
	r.rest, behind = strings.CutPrefix(r.rest, "\u2212") // the minus sign, which the standard prefers
	behind = behind || r.take('-')
	r.require(behind || r.take('+'))
	minutes := 60 * r.pair(0, 23)
	if r.rest != "" {
		r.take(':')
		minutes += r.pair(0, 59)
	}
	if behind {
		minutes = -minutes
	}
	return time.Duration(minutes) * time.Minute
}
