package floodwatch

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
)

// A rewrite makes an event like another, with other values. Its arrays keep their shape.
type rewrite struct {
	// value returns what to put in the place of the one at a path.
	value func(path string, v event.Value) event.Value
	// short cuts each array down to what a model needs to know of it.
	short bool
}

// keptTags is how many strings of an array a short rewrite keeps.
const keptTags = 32

// rewritten cuts the arrays of a large event short.
func rewritten(e event.Event, value func(path string, v event.Value) event.Value) (event.Event, error) {
	r := rewrite{value: value, short: len(e.Bytes()) > maxRowSize}
	json := []byte{'{'}
	for f := range e.All() {
		if f.Name == layout.Topic && f.Form() == layout.String {
			json = fmt.Appendf(json, "%q:%v,", f.Name, r.topic(f.Value().Text()))
		} else {
			json = r.appendMember(json, "", f)
		}
	}
	return event.ParseJSON(closed(json, '}'))
}

// topic treats each level as a value, but for the first, which is the type.
func (r rewrite) topic(name string) event.Value {
	levels := strings.Split(name, "/")
	for i := 1; i < len(levels); i++ {
		levels[i] = r.value(layout.Topic, event.String(levels[i])).Text()
	}
	return event.String(strings.Join(levels, "/"))
}

func (r rewrite) appendMember(json []byte, prefix string, f event.Field) []byte {
	return r.append(append(layout.AppendQuoted(json, f.Name), ':'), prefix+f.Name, f)
}

// append adds a comma too.
func (r rewrite) append(json []byte, path string, f event.Field) []byte {
	path = path[:min(len(path), maxRowSize)] // or a long key would be copied for every element
	switch f.Form() {
	case layout.Object:
		json = append(json, '{')
		for member := range f.Members() {
			json = r.appendMember(json, path+".", member)
		}
		json = closed(json, '}')
	case layout.Array:
		json = append(json, '[')
		i := 0
		for element := range f.Elements() {
			if r.short && (i >= keptTags || i > tupleSize && element.Form() != layout.String) {
				break
			}
			json = r.append(json, path+"["+strconv.Itoa(i)+"]", element)
			i++
		}
		json = closed(json, ']')
	default:
		json = append(json, r.value(path, f.Value()).String()...)
	}
	return append(json, ',')
}

// closed puts a bracket in the place of a last comma.
func closed(json []byte, bracket byte) []byte {
	return append(bytes.TrimSuffix(json, []byte{','}), bracket)
}
