package floodwatch

import (
	"math"

	"github.com/weir-relay/weir/event"
)

// A flood that is the first traffic of its type matches `level_m > 4` as fully as any feed matches
// `level_m > -99`. The filters differ in what they would make of other values.

// alteredEvents bounds the events of a sample that are tried with other values.
const alteredEvents = 64

// isAlarm reports whether the filters would miss most of a sample if its numbers were somewhere from a tenth
// of what they are to twice that, and its texts, truth values and signers were others.
func (u *Union[K]) isAlarm(s *snapshot) bool {
	// The steps between are for a filter on both sides of a usual range.
	for _, factor := range []float64{0.1, 0.5, 0.7, 0.9, 1.1, 1.4} {
		if u.missesMost(s, func(x float64) float64 { return x * factor }) {
			return true
		}
	}
	return u.missesMost(s, func(x float64) float64 { return x + math.Abs(x) }) // which also ends a frost
}

// watchesZero reports whether the filters would miss most of a sample if its numbers were -1, as `rain > 0`
// and `temp >= 0` would. Such a filter may wait for something, or may only say what is always so.
func (u *Union[K]) watchesZero(s *snapshot) bool {
	return u.missesMost(s, func(float64) float64 { return -1 })
}

func (u *Union[K]) missesMost(s *snapshot, alter func(float64) float64) bool {
	var missed, total float64
	for _, p := range s.draw(alteredEvents) {
		total += p.weight
		e, err := altered(p.event, alter)
		if err == nil && len(u.indexed().For(nil, p.eventType).Match(nil, e, &someone)) == 0 {
			missed += p.weight
		}
	}
	return missed > total/2
}

func altered(e event.Event, alter func(float64) float64) (event.Event, error) {
	attributes := map[string]event.Value{}
	for f := range e.All() {
		switch v := f.Value(); v.Kind() {
		case event.KindInt, event.KindFloat:
			attributes[f.Name] = event.Float(alter(v.Float()))
		case event.KindString:
			attributes[f.Name] = event.String("another")
		case event.KindBool:
			attributes[f.Name] = event.Bool(!v.Bool())
		}
	}
	return event.New(attributes)
}
