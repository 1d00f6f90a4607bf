package recording

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/wire"
)

const lineForm = `{"time": "2024-05-01T12:00:00Z", "publisher": "NAME", "type": "TYPE", "event": {...}}`

// A plainLine is one event of a plain trace.
type plainLine struct {
	Time      string         `json:"time"`
	Publisher string         `json:"publisher"`
	Type      string         `json:"type"`
	Event     jsontext.Value `json:"event"`
	Payload   jsontext.Value `json:"payload"` // only a string counts
	Invite    string         `json:"invite"`
	Address   string         `json:"address"`

	at       time.Time
	addr     netip.Addr
	event    event.Event
	tooLarge *wire.Refusal
}

func (l *plainLine) parse(text []byte) (err error) {
	*l = plainLine{Event: l.Event[:0]}
	// The event's own parser finds its duplicate names, and more quickly.
	if err := json.Unmarshal(text, l, jsontext.AllowDuplicateNames(true)); err != nil {
		return explainJSON(text, err)
	}
	for _, field := range [...]struct {
		name string
		size int
	}{{"time", len(l.Time)}, {"publisher", len(l.Publisher)}, {"type", len(l.Type)}, {"event", len(l.Event)}} {
		if field.size == 0 {
			return fmt.Errorf("it has no %q; write each line as %s", field.name, lineForm)
		}
	}
	at, ok := event.ParseTime(l.Time)
	if !ok {
		return fmt.Errorf("%.40q is not an ISO 8601 time with a zone; write it as in 2024-05-01T12:00:00Z", l.Time)
	}
	l.at = at
	if l.Address != "" {
		if l.addr, err = netip.ParseAddr(l.Address); err != nil {
			return fmt.Errorf("%.60q is not an IP address; write one such as 192.0.2.7, with no port", l.Address)
		}
	}
	l.event, err = event.ParseJSON(l.Event)
	if err == nil && l.Payload.Kind() == '"' {
		payload, _ := jsontext.AppendUnquote(nil, l.Payload) // it has been parsed once
		l.event, err = l.event.WithPayload(payload)
	}
	if errors.Is(err, event.ErrTooLarge) {
		l.tooLarge, err = wire.Refuse(wire.TooLarge, "%v", err), nil
	} else if err != nil {
		err = fmt.Errorf(`in "event": %w`, err)
	}
	return cmp.Or(event.CheckType(l.Type), err)
}

func explainJSON(text []byte, err error) error {
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok && wrong.JSONPointer != "" {
		return fmt.Errorf("%q is not a string; write each line as %s", wrong.JSONPointer.LastToken(), lineForm)
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok && text[0] == '{' {
		return fmt.Errorf("invalid JSON at byte %d: %w; give one whole object a line, in UTF-8, as `jq -c` writes them", syntax.ByteOffset+1, syntax.Err)
	}
	return fmt.Errorf("%.40q is not a JSON object; write each line as %s", text, lineForm)
}
