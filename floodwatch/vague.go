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
		for f := range sent[i].event.All() {
			x := f.Value().Float()
			if s, known := spans[f.Name]; known {
				spans[f.Name] = span{min(s.low, x), max(s.high, x)}
			} else {
				spans[f.Name] = span{x, x}
			}
		}
	}
	below, above := map[string]event.Value{}, map[string]event.Value{}
	for f := range sent[0].event.All() {
		switch v, s := f.Value(), spans[f.Name]; v.Kind() {
		case event.KindInt, event.KindFloat:
			far := farOut * max(1, s.high-s.low, math.Abs(s.low), math.Abs(s.high))
			below[f.Name], above[f.Name] = event.Float(s.low-far), event.Float(s.high+far)
		case event.KindString:
			below[f.Name], above[f.Name] = event.String("\x01"), event.String("\U0010FFFF")
		case event.KindBool:
			below[f.Name], above[f.Name] = event.Bool(false), event.Bool(true)
		}
	}
	indexes := u.indexed().For(nil, sent[0].eventType)
	matches := func(e event.Event, by *filter.Signer) bool { return len(indexes.Match(nil, e, by)) > 0 }
	low, lowErr := event.New(below)
	high, highErr := event.New(above)
	return lowErr == nil && highErr == nil && matches(sent[0].event, &sent[0].by) && matches(low, &someone) && matches(high, &someone)
}
