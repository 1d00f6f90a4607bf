package pattern

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/textfile"
	"github.com/weir-relay/weir/internal/units"
)

// The kinds of [Loss].
var (
	ErrLate       = errors.New("late")
	ErrEvicted    = errors.New("evicted")
	ErrIncomplete = errors.New("incomplete")
)

// A Loss is a reason why matches may have been missed.
type Loss struct {
	Events int   // that were left out; 0 if it is about partial matches
	Cause  error // wraps its kind
}

// losses counts what was left out, and keeps the worst or the first of each kind.
type losses struct {
	lateEvents   int
	behind       time.Duration
	newest       int64 // what the worst was behind
	lateReleased int
	evictions    int
	quiet        time.Duration
	unkept       int           // keys whose absences had no room
	lag          time.Duration // of the event that was furthest behind a file's time
	noTime       Loss
	noKey        Loss
}

func (l *losses) late(when, newest int64) {
	l.lateEvents++
	if behind := time.Unix(0, newest).Sub(time.Unix(0, when)); behind > l.behind {
		l.behind, l.newest = behind, newest
	}
}

func (l *losses) evicted(quiet time.Duration) {
	l.evictions++
	if l.evictions == 1 || quiet < l.quiet {
		l.quiet = quiet
	}
}

func (l *losses) untimed(attribute string, v event.Value) {
	l.noTime.Events++
	switch {
	case l.noTime.Cause != nil:
	case v.Kind() == event.KindNone:
		l.noTime.Cause = fmt.Errorf("%w: no attribute %q to take the time from; check its spelling", ErrIncomplete, attribute)
	default:
		l.noTime.Cause = fmt.Errorf("%w: %q is %s, which is not a time; use ISO 8601 with a zone, as in 2026-01-31T09:30:00Z, or a number since 1970",
			ErrIncomplete, attribute, textfile.Printable(fmt.Sprintf("%.40s", v)))
	}
}

func (l *losses) unkeyed(attribute string) {
	l.noKey.Events++
	if l.noKey.Cause == nil {
		l.noKey.Cause = fmt.Errorf("%w: no value of %q to group by; check its spelling", ErrIncomplete, attribute)
	}
}

func (l *losses) list() (all []Loss) {
	if l.lateEvents > 0 {
		all = append(all, Loss{l.lateEvents, fmt.Errorf("%w: up to %s behind an event of %s; raise the tolerance",
			ErrLate, roughly(l.behind), time.Unix(0, l.newest).UTC().Format(time.RFC3339))})
	}
	if l.lateReleased > 0 {
		all = append(all, Loss{l.lateReleased, fmt.Errorf("%w: released from a hold after later events were evaluated; `weir sub --spam all` takes held events in their place", ErrLate)})
	}
	if l.evictions > 0 {
		all = append(all, Loss{0, fmt.Errorf("%w: the partial matches of %d keys, each quiet for %s or more; allow more memory, or shorten WITHIN",
			ErrEvicted, l.evictions, units.FormatDuration(l.quiet.Truncate(time.Millisecond)))})
	}
	if l.unkept > 0 {
		all = append(all, Loss{0, fmt.Errorf("%w: %d pending absences or partial matches, whose silence will not be reported; allow more memory, or shorten WITHIN", ErrEvicted, l.unkept)})
	}
	if l.lag > 0 {
		all = append(all, Loss{0, fmt.Errorf("%w: up to %s behind the lines around them, so their silence counts from there; raise the tolerance", ErrLate, roughly(l.lag))})
	}
	return slices.DeleteFunc(append(all, l.noTime, l.noKey), func(l Loss) bool { return l.Cause == nil })
}

// roughly rounds up, so that the result would do as a tolerance.
func roughly(d time.Duration) string {
	unit := time.Millisecond
	if d > time.Minute {
		unit = time.Second
	}
	return units.FormatDuration(max(d, (d + unit - 1).Truncate(unit)))
}
