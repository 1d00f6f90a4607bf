package floodwatch

import (
	"math"

	"github.com/weir-relay/weir/event"
)

// declaredModel stands in for a learned one. It knows where a sweep would go, but not
// where honest traffic does, so it sees only grids and enumerations with nothing else
// in motion. It returns nil if the schema bounds no attribute.
func declaredModel(s *event.Schema) *model {
	var axes []axis
	for _, a := range s.Attributes {
		if x, ok := declaredAxis(&a); ok && len(axes) < maxAxes {
			axes = append(axes, x)
		}
	}
	if len(axes) == 0 {
		return nil
	}
	m := newModel(axes)
	m.declared = true
	return m
}

func declaredAxis(a *event.Attribute) (axis, bool) {
	values := a.Values
	if a.Type == event.TypeBool && len(values) == 0 {
		values = []event.Value{event.Bool(false), event.Bool(true)}
	}
	if len(values) > 0 {
		runs := make([]run, len(values))
		for i, v := range values {
			runs[i] = run{code(v), 1}
		}
		x := fitList(a.Name, runs)
		x.unit = 1 / float64(max(1, len(runs)-1))
		return x, true
	}
	span := a.Max.Float() - a.Min.Float()
	if !isNumber(a.Min) || !isNumber(a.Max) || span <= 0 || math.IsInf(span, 0) {
		return axis{}, false
	}
	x := axis{name: a.Name, low: a.Min.Float(), span: span, spots: []spot{{odds: 1}}, chance: rangeChance}
	if a.Type == event.TypeInt {
		x.unit = 1 / span
	}
	return x, true
}
