package event

import "github.com/weir-relay/weir/event/layout"

// AppendJSON appends the event's JSON object to dst, on one line. The payload
// is not part of it.
func (e Event) AppendJSON(dst []byte) []byte {
	_, members := e.split()
	return layout.AppendJSON(dst, members)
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
