package event

import (
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/internal/varint"
)

// AppendJSON appends the event's JSON object to dst, on one line. The payload
// is not part of it.
func (e Event) AppendJSON(dst []byte) []byte {
	var keyStarts [maxDepth]int // where a key starts in its path, by depth
	open := 0
	dst = append(dst, '{')
	_, members := e.split()
	for i := 0; i < len(members); {
		tag := layout.Tag(members[i])
		name, at := varint.StringAt(members, i+1)
		var text string
		text, i = varint.StringAt(members, at)
		for ; open > tag.Depth(); open-- {
			dst = append(dst, '}')
		}
		if dst[len(dst)-1] != '{' {
			dst = append(dst, ',')
		}
		dst = append(layout.AppendQuoted(dst, name[keyStarts[open]:]), ':')
		if tag.Form() == layout.Object {
			dst = append(dst, '{')
			open++
			keyStarts[open] = len(name) + 1
		} else {
			dst = layout.AppendValue(dst, tag.Form(), text)
		}
	}
	for ; open >= 0; open-- {
		dst = append(dst, '}')
	}
	return dst
}

// String returns the event's JSON.
func (e Event) String() string { return string(e.AppendJSON(nil)) }

// MarshalJSON returns the event's JSON.
func (e Event) MarshalJSON() ([]byte, error) { return e.AppendJSON(nil), nil }

// UnmarshalJSON sets e to the result of [ParseJSON].
func (e *Event) UnmarshalJSON(text []byte) (err error) {
	*e, err = ParseJSON(text)
	return err
}
