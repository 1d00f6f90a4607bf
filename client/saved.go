package client

import (
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/wire"
)

// ID returns 32 hexadecimal digits that are the same wherever and however often the event is
// delivered. Two events differ in it even if their content is equal, and no publisher can
// take another's.
func (m Message) ID() string { return m.id.Short() }

type savedMessage struct {
	Proof  string    `json:"proof"`
	Mark   wire.Mark `json:"mark,omitzero"`
	Filter string    `json:"filter,omitempty"` // which an [Opener] checks again
}

// Save returns a JSON object from which [Verifier.Load] makes the message again. It holds
// the event as it was signed, so sealed fields stay sealed.
func (m Message) Save() ([]byte, error) {
	text, err := m.proof()
	if err != nil {
		return nil, err
	}
	saved := savedMessage{Proof: text, Mark: m.mark}
	if m.source.filter != nil {
		saved.Filter = m.source.filter.String()
	}
	return json.Marshal(&saved)
}

// Load verifies what [Message.Save] returned. Only the event's signature is proof of anything:
// [Message.Suspect] is the word of whoever saved it.
func (v *Verifier) Load(text []byte) (Message, error) {
	var saved savedMessage
	if err := json.Unmarshal(text, &saved); err != nil {
		return Message{}, fmt.Errorf("this is not a saved message: %w", err)
	}
	m, refusal := v.open(saved.Proof)
	if refusal != nil {
		return Message{}, refusal
	}
	f, err := filter.Parse(saved.Filter)
	m.mark, m.source.filter = saved.Mark, f
	return m, err
}
