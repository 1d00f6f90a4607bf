package client

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"
	"unsafe"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/identity/home"
)

const (
	// autoAckEvery spaces out the saves of AutoAck. A lone match is saved at once.
	autoAckEvery = 100 * time.Millisecond
	// quietSaveEvery is how often a watch is saved while nothing matches.
	quietSaveEvery = 5 * time.Second
)

// savedWatch keeps a durable watch's cursors together with the events that its matcher holds, which
// are enough to build the matcher again. A nil one does nothing.
type savedWatch struct {
	*Watch
	file *home.PatternFile

	kept    map[uint64]sightedEvent
	lastID  uint64
	savedID uint64          // the file has the kept events up to this one
	added   map[uint64]bool // those after it
	dropped []uint64        // from the file, since it was saved

	unacked bool // a match has been yielded
	matched bool // one has been acknowledged, and is not yet saved
	savedAt time.Time
	saveBy  time.Time // zero if nothing has changed
}

type sightedEvent struct {
	Message
	how sighting
}

// restore takes the durable name, and gives the sources their places and the matcher its events.
func (w *Watch) restore(c *Client, eventType string) error {
	file, err := c.self.OpenPattern(w.options.Durable, eventType)
	if err != nil {
		return err
	}
	w.saved = &savedWatch{Watch: w, file: file, kept: map[uint64]sightedEvent{}, added: map[uint64]bool{}}
	w.matcher.OnDrop(w.saved.drop)
	state := watchState{events: map[uint64]*savedEvent{}}
	if file.Cursor != nil {
		state.Sources = map[string]sourcePlace{eventType: {Cursor: *file.Cursor, History: file.History}}
	}
	if err := file.Read(state.read); err != nil {
		return err
	}
	sameSteps := true
	for _, s := range w.sources {
		place, known := state.Sources[s.registration.eventType]
		sameSteps = sameSteps && known && place.Filter == s.registration.text
		if known {
			s.from.Position = plainPosition(&place.Cursor)
		}
		if err := s.history.all.load(place.History); err != nil {
			return err
		}
	}
	verifier := NewVerifier(c.self.Roots())
	verifier.revoked = c.self.Revoked()
	for _, id := range slices.Sorted(maps.Keys(state.events)) {
		e := state.events[id]
		delete(state.events, id)
		if !sameSteps { // what ends its absence now may not have been read then
			state.Missed = max(state.Missed, e.Sighting.Seen+1)
		}
		if m, err := verifier.Load(e.Message); err != nil {
			w.leaveOut(fmt.Errorf("saved with a partial match: %w", err))
		} else {
			w.add(m, e.Sighting, time.Now())
		}
	}
	if w.silence != nil && state.Missed != 0 {
		w.silence.miss(state.Missed)
		w.matcher.WasPutOff(state.PutOff)
	}
	return nil
}

// keep notes an event that the matcher holds, and returns its id and what that costs in bytes.
func (d *savedWatch) keep(m Message, how sighting) (id uint64, size int) {
	if d == nil {
		return 0, 0
	}
	d.lastID++
	d.kept[d.lastID], d.added[d.lastID] = sightedEvent{m, how}, true
	return d.lastID, 2 * int(unsafe.Sizeof(sightedEvent{}))
}

func (d *savedWatch) drop(e keptEvent) {
	delete(d.kept, e.id)
	delete(d.added, e.id)
	if e.id <= d.savedID {
		d.dropped = append(d.dropped, e.id)
	}
	d.moved()
}

func (d *savedWatch) moved() {
	if d != nil && d.saveBy.IsZero() {
		d.saveBy = time.Now().Add(quietSaveEvery)
	}
}

func (d *savedWatch) yielding() {
	if d != nil {
		d.unacked = true
	}
}

func (d *savedWatch) yielded() {
	if d != nil && d.unacked && d.options.AutoAck {
		d.unacked, d.saveBy = false, d.savedAt.Add(autoAckEvery)
		d.matched = true
	}
}

// due returns when to save what needs no Ack, or the zero time. A backlog is not worth writing
// down, and a loss must be reported first.
func (d *savedWatch) due() time.Time {
	if d == nil || d.unacked || !d.matched && (d.lost() || !d.CaughtUp()) {
		return time.Time{}
	}
	return d.saveBy
}

func (d *savedWatch) save() error {
	if d == nil {
		return nil
	}
	err := d.file.Save(d.write)
	if errors.Is(err, os.ErrClosed) {
		return ErrClosed
	} else if err != nil {
		return err
	}
	for _, s := range d.sources {
		s.history.unsaved = newEventSets()
	}
	d.savedID, d.added, d.dropped = d.lastID, map[uint64]bool{}, nil
	d.unacked, d.matched, d.savedAt, d.saveBy = false, false, time.Now(), time.Time{}
	return nil
}

func (d *savedWatch) write(w io.Writer, whole bool) error {
	lines, place, ids := jsontext.NewEncoder(w), watchPlace{Sources: map[string]sourcePlace{}}, maps.Keys(d.kept)
	if !whole {
		place.Dropped, ids = d.dropped, maps.Keys(d.added)
	}
	for id := range ids {
		e := d.kept[id]
		text, err := e.Save()
		if err == nil {
			err = json.MarshalEncode(lines, watchRecord{Event: &savedEvent{id, e.how, text}})
		}
		if err != nil {
			return err
		}
	}
	for _, s := range d.sources {
		s.history.flush()
		events := s.history.unsaved
		if whole {
			events = &s.history.all
		}
		place.Sources[s.registration.eventType] = sourcePlace{s.registration.text, s.progress.cursor, events.encode(s.progress.horizon())}
	}
	if d.silence != nil {
		place.Missed, place.PutOff = d.silence.missed, d.matcher.PutOff()
	}
	return json.MarshalEncode(lines, watchRecord{Place: &place})
}

func (d *savedWatch) close() error {
	if d == nil {
		return nil
	}
	return d.file.Close()
}
