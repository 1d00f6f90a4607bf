package floodwatch

import (
	"math"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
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
		e, by, err := altered(p.point, alter)
		if err == nil && len(u.indexed().For(nil, p.eventType).Match(nil, e, &by)) == 0 {
			missed += p.weight
		}
	}
	return missed > total/2
}

// altered lets an event that names its signer name the new one, since no incident would change that.
func altered(p *point, alter func(float64) float64) (_ event.Event, by filter.Signer, _ error) {
	by = someoneLike(&p.by)
	e, err := rewritten(p.event, func(_ string, v event.Value) event.Value {
		switch s := v.Text(); {
		case isNumber(v):
			return event.Float(alter(v.Float()))
		case v.Kind() == event.KindBool:
			return event.Bool(!v.Bool())
		case v.Kind() != event.KindString:
			return v
		case s == p.by.Name || s == p.by.ID:
			by.Name = "another publisher"
			return event.String(by.Name)
		case s == p.by.IssuerName || s == p.by.IssuerID:
			by.IssuerName = "another issuer"
			return event.String(by.IssuerName)
		case p.by.CustodianID != "" && (s == p.by.CustodianName || s == p.by.CustodianID):
			by.CustodianName = "another custodian"
			return event.String(by.CustodianName)
		default:
			return event.String("another")
		}
	})
	return e, by, err
}
