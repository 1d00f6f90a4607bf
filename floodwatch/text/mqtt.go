package text

import (
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/internal/topic"
)

// sentenceSpaces is how many spaces make a level of a topic a sentence, and no name of a room or a device.
const sentenceSpaces = 5

// readMQTT reports whether a member is a message's topic or one of its properties, which it has then read.
func (r *reader) readMQTT(e event.Event, form layout.Form, name, text string, memo *Memo) bool {
	switch {
	case name == topic.UserPath:
		return r.readUserProperties(topic.UserProperties(e), text, memo)
	case form != layout.String || name != layout.Topic && !topic.IsPropertyPath(name) || strings.Contains(text, "://") || strings.Contains(text, "www."):
		return false
	case strings.Count(text, " ") > 1:
		if id := idOf(text) + idOf(name); !memo.has(id) {
			r.readAddress(text)
			r.end(passage{name: name, text: text, field: xxhash.Sum64String(name), id: id}, memo)
		}
	}
	return true
}

// readAddress takes a topic or the like. Its words are the same in every event and often unfamiliar,
// so only a sentence counts, or a link amid words.
func (r *reader) readAddress(text string) {
	for level := range strings.SplitSeq(text, "/") {
		start, spaces := len(r.terms), strings.Count(level, " ")
		if spaces > 1 {
			r.split(level)
		}
		if spaces < sentenceSpaces {
			r.terms = r.terms[:start+len(slices.DeleteFunc(r.terms[start:], func(t term) bool { return t.weight < linkWeight }))]
		}
	}
}

// readUserProperties reads each as an attribute: its name as a key, and its value in a field of its
// own. It reads nothing unless they are the only strings in their array.
func (r *reader) readUserProperties(user []topic.Property, array string, memo *Memo) bool {
	quotes := 0
	for _, u := range user {
		quotes += len(`""""`) + strings.Count(u.Name, `"`) + strings.Count(u.Value, `"`)
	}
	if len(user) == 0 || quotes != strings.Count(array, `"`) {
		return false
	}
	for _, u := range user {
		if id := idOf(u.Name) + 1; len(u.Name) >= shortestPassage && !memo.has(id) {
			r.readKey(u.Name, 0)
			r.end(passage{text: u.Name, field: keysField, id: id}, memo)
		}
		if id := idOf(u.Name) + 2*idOf(u.Value); len(u.Value) >= shortestPassage && !isStamp(u.Value) && !isHexID(u.Value) && !memo.has(id) {
			r.split(u.Value)
			r.end(passage{name: topic.UserPath, text: u.Value, field: userField + xxhash.Sum64String(u.Name), id: id}, memo)
		}
	}
	return true
}

// isHexID holds for a message's UUID or trace id, parts of which may look like a phone number.
func isHexID(s string) bool {
	const digits, shortest = "0123456789-", 16
	return len(s) >= shortest && strings.Trim(s, digits) != "" && strings.Trim(s, digits+"abcdefABCDEF") == ""
}

var userField = xxhash.Sum64String(topic.UserPath)

// unrepeated returns what a payload has besides the event's own members. An MQTT message has
// both if its JSON is not compact, and the strings of all its members would add up to one text.
func (r *reader) unrepeated(payload, members string) string {
	object := strings.TrimLeft(payload, "\ufeff \t\r\n")
	if !strings.HasPrefix(object, "{") || members == "" {
		return payload
	}
	parsed, n, err := event.AppendParsed(r.parsed[:0], layout.AsBytes(object))
	r.parsed = parsed
	if err != nil || !strings.HasPrefix(members, layout.AsString(parsed[1:])) {
		return payload
	}
	return object[n:]
}
