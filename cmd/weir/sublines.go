package main

import (
	"bufio"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/topic"
)

// A metaLine is what `sub --meta` prints.
type metaLine struct {
	Type          string      `json:"type"`
	Publisher     string      `json:"publisher"`
	Name          string      `json:"name"`
	Custodian     string      `json:"custodian,omitempty"` // an id
	CustodianName string      `json:"custodian_name,omitempty"`
	Time          time.Time   `json:"time"`
	Event         event.Event `json:"event"`
	Payload       []byte      `json:"payload,omitempty"` // of an MQTT message
	Suspect       string      `json:"suspect,omitempty"`
	Deleted       bool        `json:"deleted,omitzero"`
}

func (s *subRun) write(out *bufio.Writer, m *client.Message) error {
	line, err := s.appendMessage(out.AvailableBuffer(), m)
	if err == nil {
		_, err = out.Write(append(line, '\n'))
	}
	return err
}

func (s *subRun) appendMessage(dst []byte, m *client.Message) ([]byte, error) {
	if s.signed {
		line, err := m.MarshalJSON()
		return append(dst, line...), err
	}
	s.decrypt.hint(m)
	payload := topic.Opaque(m.Event)
	if !s.meta {
		if payload != nil && !s.payloadNoted {
			s.payloadNoted = true
			note("Messages from %q have a payload that is no JSON object, which is left out; --meta shows it, in base64.", m.Publisher.Name())
		}
		return m.Event.AppendJSON(dst), nil
	}
	by := m.Publisher.Signer()
	line, err := json.Marshal(&metaLine{m.Type, by.ID, by.Name, by.CustodianID, by.CustodianName, m.Time.UTC(), m.Event, payload, m.Suspect(), m.Deleted()}, jsontext.AllowInvalidUTF8(true))
	return append(dst, line...), err
}

// noteGap prints a loss at once. A count of withheld events waits for others to join it.
func (s *subRun) noteGap(err error) {
	if !s.held.addGap(err) {
		note("%v", err)
		s.current.incomplete = true
	}
}
