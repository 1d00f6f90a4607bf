// Package event holds weir's events: a JSON object whose scalars are typed
// attributes, and an optional opaque payload.
//
// An Event is kept in its binary form, the very bytes that get signed, and
// attributes are read from those bytes in place. Member order and the spelling
// of numbers are part of the event, so JSON comes back as it went in.
package event

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/internal/varint"
)

// MaxSize is the most bytes that an encoded event may take, payload included.
const MaxSize = 256 << 10

const maxDepth = layout.MaxDepth

// ErrTooLarge is wrapped by errors about an event's size, attribute count or depth.
var ErrTooLarge = errors.New("event too large")

var (
	errSize  = fmt.Errorf("%w: the limit is 256 KiB; split it, or send a link to the bulk of it", ErrTooLarge)
	errCount = fmt.Errorf("%w: the limit is 1,024 attributes; split it, or put lists in an array", ErrTooLarge)
	errDepth = fmt.Errorf("%w: the limit is 32 levels of nesting; flatten it", ErrTooLarge)
)

// An Event is immutable. The zero Event is the empty object.
type Event struct {
	// enc is valid by construction: the payload with its length, then the members.
	enc string
}

// New makes a flat event with the given attributes, in the order of their names.
func New(attrs map[string]Value) (Event, error) {
	enc := []byte{0}
	for _, name := range slices.Sorted(maps.Keys(attrs)) {
		form, text := attrs[name].encode()
		enc = varint.AppendString(varint.AppendString(append(enc, byte(form)), name), text)
	}
	return Decode(enc)
}

// Bytes returns the binary form, which the caller must not change.
func (e Event) Bytes() []byte {
	if e.enc == "" {
		return []byte{0}
	}
	return layout.AsBytes(e.enc)
}

// Payload returns the opaque payload, which the caller must not change.
func (e Event) Payload() []byte {
	payload, _ := e.split()
	return layout.AsBytes(payload)
}

// WithPayload returns a copy of e that carries payload. Filters never see it.
func (e Event) WithPayload(payload []byte) (Event, error) {
	_, members := e.split()
	enc := make([]byte, 0, binary.MaxVarintLen32+len(payload)+len(members))
	enc = append(varint.AppendString(enc, payload), members...)
	if len(enc) > MaxSize {
		return Event{}, errSize
	}
	return Event{layout.AsString(enc)}, nil
}

// Get returns the attribute with the given path, such as geo.depth or tags[0]. Its
// kind is [KindNone] if it is missing, null, an array or an object.
func (e Event) Get(name string) Value {
	if strings.IndexByte(name, '[') >= 0 {
		f, _ := e.Field(name)
		return f.Value()
	}
	_, members := e.split()
	for i := 0; i < len(members); {
		tag := layout.Tag(members[i])
		path, at := varint.StringAt(members, i+1)
		var text string
		text, i = varint.StringAt(members, at)
		if len(path) == len(name) && path == name {
			return valueOf(tag, text)
		}
	}
	return Value{}
}

// All yields every member that is not an object, in order.
func (e Event) All() iter.Seq[Field] {
	return func(yield func(Field) bool) {
		_, members := e.split()
		for i := 0; i < len(members); {
			var f Field
			f, i = fieldAt(members, i)
			if f.tag.Form() != layout.Object && !yield(f) {
				return
			}
		}
	}
}

func (e Event) split() (payload, members string) {
	if e.enc == "" {
		return "", ""
	}
	payload, end := varint.StringAt(e.enc, 0)
	return payload, e.enc[end:]
}

// A Field is one member of an event, or a part of an array. Its strings share the event's memory.
type Field struct {
	// Name is the member's dotted path.
	Name string

	text string
	tag  layout.Tag
}

// Form returns the member's JSON type.
func (f Field) Form() layout.Form { return f.tag.Form() }

// Value decodes the member.
func (f Field) Value() Value { return valueOf(f.tag, f.text) }

func valueOf(t layout.Tag, text string) Value {
	switch t.Form() {
	case layout.String:
		return String(text)
	case layout.Number:
		return numberValue(text)
	case layout.False, layout.True:
		return Bool(t.Form() == layout.True)
	default:
		return Value{}
	}
}

// fieldAt reads the member at s[i] of a valid encoding and returns its end.
func fieldAt(s string, i int) (f Field, end int) {
	f.tag = layout.Tag(s[i])
	f.Name, i = varint.StringAt(s, i+1)
	f.text, end = varint.StringAt(s, i)
	return f, end
}
