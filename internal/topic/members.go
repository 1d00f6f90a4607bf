package topic

import (
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/internal/varint"
)

// This file reads and writes the members of an event's binary form.

// membersOf returns what follows the payload in a valid encoding.
func membersOf(enc []byte) string {
	s := layout.AsString(enc)
	_, end := varint.StringAt(s, 0)
	return s[end:]
}

// memberAt reads the member at members[i], and returns its end.
func memberAt(members string, i int) (tag layout.Tag, name, text string, end int) {
	name, end = varint.StringAt(members, i+1)
	text, end = varint.StringAt(members, end)
	return layout.Tag(members[i]), name, text, end
}

// skipNested passes the members from members[i] on that lie within an object.
func skipNested(members string, i int) int {
	for i < len(members) && layout.Tag(members[i]).Depth() > 0 {
		_, _, _, i = memberAt(members, i)
	}
	return i
}

func appendMember(dst []byte, depth int, form layout.Form, name, text string) []byte {
	return varint.AppendString(varint.AppendString(append(dst, byte(depth<<3)|byte(form)), name), text)
}

func valueOf(form layout.Form, text string) event.Value {
	switch form {
	case layout.String:
		return event.String(text)
	case layout.Number:
		return event.ParseNumber(text)
	case layout.False, layout.True:
		return event.Bool(form == layout.True)
	default:
		return event.Value{}
	}
}
