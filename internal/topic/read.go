package topic

import (
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
)

// Read returns how MQTT subscribers see any event. The template is that of its type. The Message
// shares memory with e and with scratch, which is appended to and returned.
func Read(scratch []byte, eventType string, e event.Event, t *Template) (Message, []byte) {
	p, scratch := split(scratch, eventType, membersOf(e.Bytes()))
	m := Message{Topic: p.topic}
	if p.topic == "" {
		m.Topic, scratch = t.topicOf(scratch, eventType, e)
	}
	stored := e.Payload()
	switch {
	case len(stored) > 0 && isJudged(scratch, stored, p.own):
		m.Payload = stored
	case len(stored) > 0 || p.own != "" || p.topic == "":
		start := len(scratch)
		scratch = layout.AppendJSON(scratch, p.own)
		m.Payload = scratch[start:len(scratch):len(scratch)]
	}
	if p.properties != "" {
		m.Properties, scratch = readProperties(scratch, e, p.properties, m.Payload)
	}
	return m, scratch
}

// Opaque returns the payload of an MQTT message that is no JSON object, of which the event's members so say nothing. It is nil for any other event.
func Opaque(e event.Event) []byte {
	payload := e.Payload()
	if len(payload) == 0 || e.Get(layout.Topic).Kind() != event.KindString || layout.IsSealed(payload) {
		return nil
	}
	if _, isObject, _ := appendObject(nil, payload); isObject {
		return nil
	}
	return payload
}

// isJudged reports whether a reader finds in a payload just the members that filters saw. It
// overwrites the spare room of scratch.
func isJudged(scratch, payload []byte, own string) bool {
	parsed, _, err := appendObject(scratch, payload)
	return err == nil && string(parsed[len(scratch)+1:]) == own
}

// parts are an event's members, by what they are to MQTT.
type parts struct {
	topic      string // empty if there is no valid one
	own        string // the encoded members of the payload
	properties string // those within $mqtt
}

func split(scratch []byte, eventType, members string) (p parts, _ []byte) {
	// Mostly the payload's members come first, and need no copy.
	leading, start := 0, len(scratch)
	for i := 0; i < len(members); {
		tag, name, text, end := memberAt(members, i)
		next := skipNested(members, end)
		switch {
		case name == layout.Topic:
			if tag.Form() == layout.String && checkPlace(eventType, text) == nil {
				p.topic = text
			}
		case name == layout.Properties:
			p.properties = members[end:next]
		case p.topic != "" && IsLevel(p.topic, valueOf(tag.Form(), text)):
		case i == leading:
			leading = next
		case len(scratch) == start:
			scratch = append(append(scratch, members[:leading]...), members[i:next]...)
		default:
			scratch = append(scratch, members[i:next]...)
		}
		i = next
	}
	p.own = members[:leading]
	if len(scratch) > start {
		p.own = layout.AsString(scratch[start:])
	}
	return p, scratch
}

// IsLevel reports whether a level of a topic could have been bound to give v. The first never is.
func IsLevel(name string, v event.Value) bool {
	_, rest, more := strings.Cut(name, "/")
	for more {
		var level string
		level, rest, more = strings.Cut(rest, "/")
		if agrees(level, v) {
			return true
		}
	}
	return false
}
