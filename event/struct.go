package event

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// Marshal makes an event from a struct or a map, by the rules and tags of [encoding/json].
// An Event is returned as it is, with its payload.
func Marshal(v any) (Event, error) {
	if e, ok := v.(Event); ok {
		return e, nil
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return Event{}, fmt.Errorf("cannot make an event: %w", err)
	}
	if text.Bytes()[0] != '{' {
		return Event{}, fmt.Errorf("an event is a JSON object, and this %T is none; give a struct or a map, or JSON text as a json.RawMessage", v)
	}
	return ParseJSON(text.Bytes())
}

// Unmarshal fills in what v points to, as [json.Unmarshal] does from the event's JSON. An Event
// also gets the payload.
func (e Event) Unmarshal(v any) error {
	if into, ok := v.(*Event); ok && into != nil {
		*into = e
		return nil
	}
	return json.Unmarshal(e.AppendJSON(nil), v)
}
