package session

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/filter/region"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

var (
	errMisread = wire.Refuse(wire.Invalid, "an event matches by a long number or a form of time that older clients cannot read, so this one may leave it out; upgrade the client")
	rfc3339    = regexp.MustCompile(`^\d{4}-\d\d-\d\d[Tt ]([01]\d|2[0-3]):\d\d:[0-5]\d(\.\d+)?([Zz]|[+-]\d\d:\d\d)$`)
)

// mayMisread reports whether an older client, whose hello lacks marks, may drop e in silence.
// It checks each event against its own filter, and takes some values for missing.
func mayMisread(f *filter.Filter, e event.Event) bool {
	for _, d := range f.Demands() {
		if axis := d.Value(); axis.Source == region.Event {
			field, _ := e.Field(axis.Name)
			if isLongNumber(field.Number()) || axis.View == region.Instant && isOtherTime(field.Value()) {
				return true
			}
		}
	}
	return false
}

// mayMisreadStored is [mayMisread] for the events of a packet that has been admitted.
func mayMisreadStored(f *filter.Filter, packet []byte) bool {
	var p pla.Packet
	_ = p.Parse(packet)
	return slices.ContainsFunc(p.Leaves, func(leaf pla.Leaf) bool {
		e, _ := event.Decode(leaf.Data)
		return mayMisread(f, e)
	})
}

// isLongNumber holds for a number that is no int64, and that 17 digits of a float64 do not spell.
func isLongNumber(text string) bool {
	if len(text) <= 17 && !strings.ContainsAny(text, "eE") {
		return false
	}
	if _, err := strconv.ParseInt(text, 10, 64); err == nil {
		return false
	}
	mantissa, _, _ := strings.Cut(strings.ToLower(text), "e")
	digits, size := strings.Trim(strings.Replace(mantissa, ".", "", 1), "-0"), math.Abs(event.ParseNumber(text).Float())
	return len(text) > 512 || len(digits) > 17 || size == math.MaxFloat64 || size == 0 && digits != ""
}

func isOtherTime(v event.Value) bool {
	_, isTime := v.Time()
	return isTime && !rfc3339.MatchString(v.Text())
}
