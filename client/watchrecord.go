package client

import (
	"errors"
	"io"
	"os"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/internal/wire"
)

// A watchRecord is a line of a durable watch's file. Events count from the next place on, so a
// save that is cut short changes nothing.
type watchRecord struct {
	Event *savedEvent `json:"event,omitzero"`
	Place *watchPlace `json:"place,omitzero"`
}

type savedEvent struct {
	ID       uint64         `json:"id"`
	Sighting sighting       `json:"sighting"`
	Message  jsontext.Value `json:"message"`
}

type watchPlace struct {
	Sources map[string]sourcePlace `json:"sources"` // by type
	Dropped []uint64               `json:"dropped,omitempty"`
	Missed  int64                  `json:"missed,string,omitzero"`
	PutOff  int64                  `json:"put_off,string,omitzero"`
}

type sourcePlace struct {
	Filter  string      `json:"filter"`
	Cursor  wire.Cursor `json:"cursor"`
	History []byte      `json:"history,omitempty"` // adds to that of earlier lines
}

// A watchState is what the lines of a file add up to.
type watchState struct {
	watchPlace
	events map[uint64]*savedEvent
}

// read stops at the first line that is not whole, which a crash can leave.
func (s *watchState) read(r io.Reader) error {
	var news []*savedEvent
	for lines := jsontext.NewDecoder(r); ; {
		var record watchRecord
		err := json.UnmarshalDecode(lines, &record)
		_, unreadable := errors.AsType[*os.PathError](err)
		switch {
		case err != nil && (unreadable || s.Sources == nil):
			return err
		case err != nil:
			return nil //nolint:nilerr // the file ends here
		case record.Event != nil:
			news = append(news, record.Event)
		case record.Place != nil:
			s.apply(record.Place, news)
			news = nil
		}
	}
}

func (s *watchState) apply(place *watchPlace, news []*savedEvent) {
	for _, e := range news {
		s.events[e.ID] = e
	}
	for _, id := range place.Dropped {
		delete(s.events, id)
	}
	for eventType, source := range place.Sources {
		source.History = append(s.Sources[eventType].History, source.History...)
		place.Sources[eventType] = source
	}
	s.watchPlace = *place
}
