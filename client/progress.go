package client

import (
	"sync"
	"time"

	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// progressEvery is how often a cursor is saved that has only passed events which do not match.
const progressEvery = time.Second

// progress is how far a subscription's reader has come in the logs.
type progress struct {
	history *history
	inbox   *inbox

	cursor       wire.Cursor
	unacked      bool      // Next has returned something since it was saved
	due          time.Time // when to save it although nothing was returned; zero if it has not moved
	saved        time.Time
	savedHorizon time.Time

	mu     sync.Mutex
	file   *home.CursorFile // nil if it has no name
	closed bool
}

// open takes a durable name, and returns its cursor unless it is new.
func (p *progress) open(self *home.Client, name, eventType string) (cursor *wire.Cursor, err error) {
	if p.file, cursor, err = self.OpenCursor(name, eventType); err != nil {
		return nil, err
	}
	p.history.unsaved = newEventSets()
	return cursor, p.history.all.load(p.file.ReadHistory())
}

// oneLog reports whether the subscription knows of no second log, where a copy could lie.
func (p *progress) oneLog() bool {
	_, outOfReach := p.inbox.reach()
	return len(p.cursor.Positions) <= 1 && !outOfReach
}

// horizon returns the time before which a stream must have expired for no copy of its events to
// be unread. With one log, streams are kept while their publishers can still take them to another.
func (p *progress) horizon() time.Time {
	readUpTo, _ := p.inbox.reach()
	if p.oneLog() {
		readUpTo = time.Now()
	}
	return readUpTo.Add(-pla.TransitTolerance)
}

func (p *progress) save() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return ErrClosed
	}
	if p.file != nil {
		if err := p.saveHistory(); err != nil {
			return err
		}
		if err := p.file.Save(p.cursor); err != nil {
			return err
		}
	}
	p.unacked, p.due, p.saved = false, time.Time{}, time.Now()
	return nil
}

// saveHistory writes only what is new, so that its cost does not grow with what is remembered.
func (p *progress) saveHistory() (err error) {
	h, horizon := p.history, p.horizon()
	h.flush()
	news := h.unsaved.encode(horizon)
	switch {
	case horizon.Before(p.savedHorizon), news != nil && !p.file.CanAppendHistory():
		err = p.file.WriteHistory(h.all.encode(horizon))
	case news != nil:
		err = p.file.AppendHistory(news)
	}
	if err == nil {
		h.unsaved, p.savedHorizon = newEventSets(), horizon
	}
	return err
}

// pass moves over events that do not match, so that their removal is later no gap. A log that is
// new to the cursor is saved without delay, so that the next run can miss it.
func (p *progress) pass(to wire.Position) {
	logs := len(p.cursor.Positions)
	moved := p.cursor.Advance(to)
	if len(p.cursor.Positions) > logs {
		p.due = p.saved
	} else if moved && p.due.IsZero() {
		p.due = p.saved.Add(progressEvery)
	}
}

// saveIfDue saves what was only passed, which needs no Ack. It returns a channel that tells
// when to call it again.
func (p *progress) saveIfDue() <-chan time.Time {
	if p == nil || p.file == nil || p.unacked || p.due.IsZero() {
		return nil
	}
	if wait := time.Until(p.due); wait > 0 {
		return time.After(wait)
	}
	_ = p.save() // nothing is lost by a cursor that is behind
	return nil
}

func (p *progress) close() error {
	if p == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	if p.file == nil {
		return nil
	}
	return p.file.Close()
}
