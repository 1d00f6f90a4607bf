package floodwatch

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/floodwatch/text"
	"github.com/weir-relay/weir/internal/topic"
)

const (
	windowSize = 2048
	// A model is first fitted to firstFit events, then each time they double, and at
	// last after every half a window.
	firstFit = 256
	maxRows  = windowSize * 3 / 2
	// fitEvery spaces out the fits of a full window, each of which takes some milliseconds.
	fitEvery = time.Second
	// maxRowSize is the most bytes of an event's attributes that a window keeps.
	maxRowSize = 1024
	// oddEvery is how many rows it takes to earn room for one that looks like abuse. So
	// a model can follow a change, but cannot be taught to expect sweeps.
	oddEvery    = 32
	maxVeterans = 1024
)

// A row is an event that a window keeps, and a hash of who sent it.
type row struct {
	author uint64
	event  event.Event
}

// A window holds a type's latest honest events, and the model that was fitted to them.
type window struct {
	model atomic.Pointer[model]
	full  atomic.Bool
	text  *text.Watcher // is used only in the window of a family, as veterans is

	mu       sync.Mutex
	rows     []row // oldest first
	fresh    int   // how many were added or removed since the last fit
	nextFit  time.Time
	oddRoom  int
	veterans map[uint64]bool // authors with a long clean history
	unsaved  bool
	saved    time.Time // zero until a full window has been
}

func newWindow() *window { return &window{text: text.NewWatcher(), veterans: map[uint64]bool{}} }

func (w *window) addVeteran(author uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.veterans) < maxVeterans {
		w.veterans[author], w.unsaved = true, true
	}
}

func (w *window) isVeteran(author uint64) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.veterans[author]
}

// add reports whether the window is now due for a fit.
func (w *window) add(now time.Time, r row, odd bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.keep(r, odd)
	if !w.due() || len(w.rows) > windowSize && now.Before(w.nextFit) {
		return false
	}
	w.nextFit = now.Add(fitEvery)
	return true
}

func (w *window) keep(r row, odd bool) {
	switch {
	case len(w.rows) >= maxRows || odd && w.oddRoom < oddEvery:
		return
	case odd:
		w.oddRoom -= oddEvery
	default:
		w.oddRoom = min(w.oddRoom+1, 8*oddEvery)
	}
	w.rows = append(w.rows, r)
	w.changed(1)
}

// forget drops an author's rows, and reports whether the window is now due for a fit.
func (w *window) forget(author uint64) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := len(w.rows)
	w.rows = slices.DeleteFunc(w.rows, func(r row) bool { return r.author == author })
	// What a sweeper has taught must not wait for the next usual fit.
	return w.changed((before - len(w.rows)) * oddEvery)
}

func (w *window) changed(rows int) bool {
	w.fresh, w.unsaved = w.fresh+rows, w.unsaved || rows > 0
	w.full.Store(len(w.rows) >= windowSize)
	return w.due()
}

func (w *window) due() bool {
	return w.fresh >= max(firstFit, min(len(w.rows), windowSize)/2)
}

// learn fits the model, if that is due.
func (w *window) learn() {
	w.mu.Lock()
	if !w.due() {
		w.mu.Unlock()
		return
	}
	w.trim()
	rows := slices.Clone(w.rows)
	w.fresh = 0
	w.mu.Unlock()

	if len(rows) < firstFit {
		w.model.Store(nil)
	} else {
		w.model.Store(fit(rows))
	}
}

// trim drops the oldest rows, first of any author that has more than its share.
func (w *window) trim() {
	counts := map[uint64]int{}
	for _, r := range w.rows {
		counts[r.author]++
	}
	excess, share := len(w.rows)-windowSize, fairShare(counts, len(w.rows))
	w.rows = slices.DeleteFunc(w.rows, func(r row) bool {
		if excess <= 0 || counts[r.author] <= share {
			return false
		}
		excess--
		counts[r.author]--
		return true
	})
	w.rows = slices.Delete(w.rows, 0, max(0, excess))
}

// fairShare is four times what the author of the median row has, up to a third of the
// window. Neither a few loud authors nor a crowd of quiet ones can move that far.
func fairShare(counts map[uint64]int, rows int) int {
	before := 0
	for _, n := range slices.Sorted(maps.Values(counts)) {
		before += n
		if 2*before >= rows {
			return min(4*n, windowSize/3)
		}
	}
	return 0
}

// slim copies as much of an event as a row may hold.
func slim(e event.Event) event.Event {
	if len(e.Bytes())-len(e.Payload()) <= maxRowSize {
		return detach(e)
	}
	r := rewrite{short: true, value: func(_ string, v event.Value) event.Value {
		if code(v) == missing {
			return event.Value{}
		}
		return v
	}}
	json := []byte{'{'}
	if name := e.Get(layout.Topic); name.Kind() == event.KindString && len(name.Text()) <= topic.MaxName {
		json = fmt.Appendf(json, "%q:%v,", layout.Topic, name) // whole, since topic filters are measured by it
	}
	room := len(json) - 1 + maxRowSize
	for _, arrays := range []bool{false, true} { // arrays get the room that is left
		for f := range e.All() {
			if f.Name == layout.Topic || arrays != (f.Form() == layout.Array) || !arrays && code(f.Value()) == missing {
				continue
			}
			if longer := r.appendMember(json, "", f); len(longer) <= room {
				json = longer
			}
		}
	}
	slimmed, _ := event.ParseJSON(closed(json, '}')) // a part of a valid event
	return slimmed
}
