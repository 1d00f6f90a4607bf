package floodwatch

import (
	"iter"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
)

// This file gives a model axes inside arrays. A short array of numbers or objects has one for each
// element, as a position has. Tags have no order, so they have two that are drawn from all of them:
// several tags cover ground as several attributes do.

const (
	// tupleSize is the longest array whose elements each mean something of their own. A longer one is a series.
	tupleSize = 8
	// oneTag and otherTag end the names of an array's two axes of tags.
	oneTag, otherTag = "[]", "[][]"
)

// attributes yields the values of an event that can have an axis, by its name. A topic would count
// its bound attributes twice, and MQTT's properties, such as correlation data, are no addresses.
func attributes(e event.Event) iter.Seq2[string, event.Value] {
	return func(yield func(string, event.Value) bool) {
		for f := range e.All() {
			if !layout.IsMQTT(f.Name) && !yieldWithin(f.Name, f, yield) {
				return
			}
		}
	}
}

func yieldWithin(path string, f event.Field, yield func(string, event.Value) bool) bool {
	if f.Form() < layout.Array {
		return yield(path, f.Value())
	}
	for member := range f.Members() {
		if !yieldWithin(path+"."+member.Name, member, yield) {
			return false
		}
	}
	if one, other := drawTags(f, nil); one.Kind() != event.KindNone {
		return yield(path+oneTag, one) && yield(path+otherTag, other)
	}
	var tuple []event.Field
	for element := range f.Elements() {
		if len(tuple) == tupleSize {
			return true
		}
		tuple = append(tuple, element)
	}
	for i, element := range tuple {
		// A shape's other points would only say again where it is.
		if (i == 0 || element.Form() != layout.Array) && !yieldWithin(path+"["+strconv.Itoa(i)+"]", element, yield) {
			return false
		}
	}
	return true
}

// drawTags returns two different strings of an array, or as many as it has. Each is as likely to
// be drawn as any other, and the same array always gives the same. With an axis, it draws only
// from those that the axis knows, so that made-up tags hide nothing.
func drawTags(f event.Field, a *axis) (one, other event.Value) {
	if f.Form() != layout.Array || !strings.Contains(f.JSON(), `"`) {
		return one, other
	}
	var first, second uint64
	salt := xxhash.Sum64String(f.JSON())
	for element := range f.Elements() {
		v := element.Value()
		if v.Kind() != event.KindString || a != nil && a.listed[code(v)].share == 0 {
			continue
		}
		switch lot := (xxhash.Sum64String(v.Text()) ^ salt) * (salt | 1); {
		case lot > first:
			one, other, first, second = v, one, lot, first
		case lot > second && lot < first:
			other, second = v, lot
		}
	}
	return one, other
}

// observeElements fills in the axes that lie in arrays. It asks for each by its path, as a filter
// does, so that no padding hides one.
func (m *model) observeElements(s *observation, e event.Event) {
	for _, i := range m.elements {
		var v event.Value
		name := m.axes[i].name
		if array, isOther := strings.CutSuffix(name, otherTag); isOther {
			f, _ := e.Field(array)
			_, v = drawTags(f, &m.axes[i])
		} else if array, isOne := strings.CutSuffix(name, oneTag); isOne {
			f, _ := e.Field(array)
			v, _ = drawTags(f, &m.axes[i])
		} else {
			v = e.Get(name)
		}
		if v.Kind() != event.KindNone {
			s.address[i] = code(v)
		}
	}
}
