package floodwatch

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/floodwatch/text"
)

const (
	savedVersion = 1
	// maxSaved is the most bytes that a saved type takes.
	maxSaved = 180 << 10
	// saveEvery is how often a full window is worth saving again.
	saveEvery = 5 * time.Minute
)

// saved holds the events that a model was fitted to, and not the model, so that a
// later version can fit its own.
type saved struct {
	Version int        `json:"version"`
	Rows    []savedRow `json:"rows"`
	// A family also has these.
	Veterans []uint64   `json:"veterans,omitempty"`
	Text     text.Saved `json:"text,omitzero"`
}

type savedRow struct {
	Author uint64      `json:"teacher,string"`
	Event  event.Event `json:"event"`
}

// Unsaved yields, for [Detector.Load], what has been learned of each type since it was
// last yielded: at most 180 KiB, which holds the attributes of recent events. Unless
// final is set, it leaves out what is not yet worth a write.
func (d *Detector) Unsaved(now time.Time, final bool) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for name, w := range d.windows.all() {
			if s := w.takeUnsaved(now, final); s != nil && !yield(name, s.pack()) {
				return
			}
		}
	}
}

func (w *window) takeUnsaved(now time.Time, final bool) *saved {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.unsaved || !final && (w.model.Load() == nil || now.Sub(w.saved) < saveEvery) {
		return nil
	}
	w.trim()
	w.unsaved = false
	if w.full.Load() {
		w.saved = now
	}
	s := &saved{Version: savedVersion, Veterans: slices.Sorted(maps.Keys(w.veterans)), Text: w.text.Save(now)}
	for _, r := range w.rows {
		s.Rows = append(s.Rows, savedRow{r.author, r.event})
	}
	return s
}

// pack leaves out the oldest rows if it must.
func (s *saved) pack() []byte {
	for {
		var packed bytes.Buffer
		zip := gzip.NewWriter(&packed)
		_ = json.MarshalWrite(zip, s) // events are valid JSON, and a buffer takes it all
		_ = zip.Close()
		if packed.Len() <= maxSaved {
			return packed.Bytes()
		}
		s.Rows = s.Rows[len(s.Rows)/4:]
	}
}

// Types returns the types that the detector has room for and has seen, in order.
func (d *Detector) Types() []string { return d.windows.names(event.AnyType) }

// Unwatched returns a family that has traffic and that the detector has no room for, or "".
// It returns each once a day at most.
func (d *Detector) Unwatched() string { return d.windows.takeUnwatched() }

// Load puts back what [Detector.Unsaved] yielded, and fits the type's model.
func (d *Detector) Load(now time.Time, eventType string, data []byte) error {
	var s saved
	zip, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		// JSON may spell a byte with six.
		err = json.UnmarshalRead(io.LimitReader(zip, maxRows*8*maxRowSize), &s)
	}
	if err != nil {
		return fmt.Errorf("the saved model is damaged: %w", err)
	}
	if s.Version != savedVersion {
		return fmt.Errorf("the saved model has format %d, and this version of weir reads format %d; use a newer one", s.Version, savedVersion)
	}
	w := d.windows.use(now, eventType, eventType, max(1, len(s.Rows)), newWindow)
	if w == nil {
		return errors.New("there is no room for another type's model")
	}
	w.mu.Lock()
	w.rows = nil
	for _, r := range s.Rows {
		w.rows = append(w.rows, row{r.Author, r.Event})
	}
	for _, author := range s.Veterans {
		w.veterans[author] = true
	}
	w.text.Load(now, s.Text)
	w.changed(len(w.rows))
	w.unsaved = false
	w.mu.Unlock()
	w.learn()
	return nil
}
