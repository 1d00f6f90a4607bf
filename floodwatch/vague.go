package floodwatch

import (
	"math"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
)

const (
	// farOut is how many times its own size beyond a range a number is far from it.
	farOut = 8
	// rangeEvents bounds the events that a range is taken from.
	rangeEvents = 256
)

// vague reports whether a publisher's advertisements rule out nothing: they match one of some
// events, and also that event with each value far below, and far above, all of those.
// A share cannot tell that of a type's only publisher, whose true advertisement matches everything.
func (u *Union[K]) vague(sent []*point) bool {
	type span struct{ low, high float64 }
	spans := map[string]span{}
	for i := 0; i < len(sent); i += 1 + len(sent)/rangeEvents {
		_, _ = rewritten(sent[i].event, func(path string, v event.Value) event.Value { // only to visit each value
			x := v.Float()
			if s, known := spans[path]; known {
				spans[path] = span{min(s.low, x), max(s.high, x)}
			} else {
				spans[path] = span{x, x}
			}
			return event.Value{}
		})
	}
	beyond := func(above bool, text string) (event.Event, error) {
		return rewritten(sent[0].event, func(path string, v event.Value) event.Value {
			s := spans[path]
			switch far := farOut * max(1, s.high-s.low, math.Abs(s.low), math.Abs(s.high)); {
			case isNumber(v) && above:
				return event.Float(s.high + far)
			case isNumber(v):
				return event.Float(s.low - far)
			case v.Kind() == event.KindString:
				return event.String(text)
			case v.Kind() == event.KindBool:
				return event.Bool(above)
			default:
				return v
			}
		})
	}
	indexes := u.indexed().For(nil, sent[0].eventType)
	matches := func(e event.Event, by *filter.Signer) bool { return len(indexes.Match(nil, e, by)) > 0 }
	low, lowErr := beyond(false, "\x01")
	high, highErr := beyond(true, "\U0010FFFF")
	other := someoneLike(&sent[0].by)
	return lowErr == nil && highErr == nil && matches(sent[0].event, &sent[0].by) && matches(low, &other) && matches(high, &other)
}
