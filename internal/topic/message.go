package topic

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
)

// A Message is what an MQTT client publishes or receives.
type Message struct {
	Topic      string      `json:"topic"`
	Payload    []byte      `json:"payload,omitempty"`
	Properties *Properties `json:"properties,omitempty"` // nil if there are none
}

var (
	errSize   = fmt.Errorf("%w: the limit is 256 KiB with the topic and the properties; split the message", event.ErrTooLarge)
	errSpaced = fmt.Errorf("%w: the limit is 256 KiB, and JSON with spaces or needless escapes counts twice; leave those out, or split the message", event.ErrTooLarge)
)

// AppendEvent appends the encoded event that carries m. The template and the schema, which may be
// nil, are those of the topic's type. An error about size wraps [event.ErrTooLarge]. Whether the
// event may have its topic is for [Check] to say.
func (m *Message) AppendEvent(dst []byte, t *Template, schema *event.Schema) ([]byte, error) {
	if err := CheckName(m.Topic); err != nil {
		return dst, err
	}
	if len(m.Payload) > event.MaxSize {
		return dst, errSize
	}
	start := len(dst)
	out, isObject, err := appendObject(dst, m.Payload)
	if err != nil {
		return dst, err
	}
	own := layout.AsString(out[start+1:])
	if err := checkNames(own); err != nil {
		return dst, err
	}
	out = appendMember(out, 0, layout.String, layout.Topic, m.Topic)
	for attribute, level := range t.bindings(m.Topic) {
		if !hasMember(own, attribute) {
			out = appendBound(out, attribute, level, schema)
		}
	}
	if m.Properties != nil {
		out, err = m.Properties.appendMembers(out, m.Payload)
		if err != nil {
			return dst, err
		}
	}
	exact := false
	if own != "" {
		printed := layout.AppendJSON(out, own)
		out, exact = printed[:len(out)], bytes.Equal(printed[len(out):], m.Payload)
	}
	if !exact {
		out = setPayload(out, start, m.Payload)
	}
	switch size := len(out) - start; {
	case size > event.MaxSize && isObject && !exact:
		return dst, errSpaced
	case size > event.MaxSize:
		return dst, errSize
	case size > layout.MaxAttributes: // only then can what was added make too many members
		if _, err := event.Decode(out[start:]); err != nil {
			return dst, err
		}
	}
	return out, nil
}

var errReserved = errors.New("the payload has a member called $topic or $mqtt, which weir sets itself; rename it")

func checkNames(members string) error {
	if !bytes.ContainsRune(layout.AsBytes(members), '$') {
		return nil
	}
	for i := 0; i < len(members); {
		var name string
		_, name, _, i = memberAt(members, i)
		if name == layout.Topic || layout.IsProperty(name) {
			return errReserved
		}
	}
	return nil
}

func hasMember(members, path string) bool {
	for i := 0; i < len(members); {
		var name string
		_, name, _, i = memberAt(members, i)
		if name == path {
			return true
		}
	}
	return false
}

// appendBound adds a level as a string, unless the schema wants the number or the boolean that it spells.
func appendBound(dst []byte, attribute, level string, schema *event.Schema) []byte {
	switch v := scalarOf(level); {
	case !declares(schema, attribute, v):
		return appendMember(dst, 0, layout.String, attribute, level)
	case v.Kind() != event.KindBool:
		return appendMember(dst, 0, layout.Number, attribute, level)
	case v.Bool():
		return appendMember(dst, 0, layout.True, attribute, "")
	default:
		return appendMember(dst, 0, layout.False, attribute, "")
	}
}

// declares reports whether a schema asks for a value like v, which is no string.
func declares(schema *event.Schema, attribute string, v event.Value) bool {
	if schema == nil || v.Kind() == event.KindNone {
		return false
	}
	i := slices.IndexFunc(schema.Attributes, func(a event.Attribute) bool { return a.Name == attribute })
	if i < 0 {
		return false
	}
	isLike := func(other event.Value) bool {
		_, ok := event.Compare(v, other)
		return ok
	}
	switch a := &schema.Attributes[i]; a.Type {
	case event.TypeInt, event.TypeFloat:
		return v.Kind() != event.KindBool
	case event.TypeBool:
		return v.Kind() == event.KindBool
	default:
		return isLike(a.Min) || isLike(a.Max) || slices.ContainsFunc(a.Values, isLike)
	}
}

// setPayload gives a payload to the event at enc[start:], which has none.
func setPayload(enc []byte, start int, payload []byte) []byte {
	var length [binary.MaxVarintLen64]byte
	n := binary.PutUvarint(length[:], uint64(len(payload)))
	end, more := len(enc), n-1+len(payload)
	enc = slices.Grow(enc, more)[:end+more]
	copy(enc[start+1+more:], enc[start+1:end])
	copy(enc[start:], length[:n])
	copy(enc[start+n:], payload)
	return enc
}
