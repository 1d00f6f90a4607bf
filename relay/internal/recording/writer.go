package recording

import (
	"bytes"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	// A recording loses about one part in segments when it drops its oldest.
	segments = 8
	// flushSize bounds what is gathered for one write.
	flushSize = 256 << 10
	// retryAfter is how long a disk that failed is left alone.
	retryAfter = 5 * time.Second
	warnEvery  = time.Minute
)

// A writer turns records into segments that each stand alone.
type writer struct {
	folder *folder
	log    *slog.Logger
	total  *atomic.Int64 // of records lost
	conns  map[uint64]*written

	segment  uint64 // 0 while there is none
	used     int64  // of it, with what is gathered
	fresh    bool   // it has only what was carried over
	gathered []byte
	count    int64 // of the records gathered, and of the losses marked there
	marked   int64
	unmarked int64 // losses that the recording does not yet show
	scratch  bytes.Buffer

	retry, warnDue time.Time
}

// written is a connection, and the last segment that has its opening.
type written struct {
	state
	segment uint64
}

func appendLine[Line header | record](b *bytes.Buffer, line *Line) {
	start := b.Len()
	// A refusal can quote a client's bytes.
	if json.MarshalWrite(b, line, jsontext.AllowInvalidUTF8(true)) != nil {
		b.Truncate(start) // only a clock past the year 9999 does this
	}
	b.WriteByte('\n')
}

func (w *writer) write(records []*record, dropped int64) {
	now := time.Now()
	if w.segment == 0 && !now.Before(w.retry) {
		w.begin(now)
	}
	for _, rec := range records {
		if rec.Op == opConnect {
			w.conns[rec.Conn] = new(written)
		}
		c := w.conns[rec.Conn]
		if rec.Op == opClose {
			delete(w.conns, rec.Conn)
			c = nil
		}
		if !w.put(now, rec, c) {
			w.lose(now, 1, "it is too large for --record-size")
		}
		if c != nil {
			c.note(rec)
		}
	}
	w.lose(now, dropped, "the disk is slower than the traffic")
	if w.unmarked > 0 && w.segment != 0 {
		// If the mark is lost in turn, flush gives its count back.
		if mark := (&record{Op: opLost, Time: now, Lost: w.unmarked}); w.fit(now, mark, nil) {
			w.marked, w.unmarked = w.marked+mark.Lost, 0
			w.gather(now, 0)
		}
	}
	w.flush(now)
}

// put reports whether the record will be written, unless the disk fails.
func (w *writer) put(now time.Time, rec *record, c *written) bool {
	if !w.fit(now, rec, c) {
		return false
	}
	if c != nil {
		c.segment = w.segment
	}
	w.gather(now, 1)
	return true
}

// fit encodes a record into the scratch buffer, and starts a segment if it needs one.
func (w *writer) fit(now time.Time, rec *record, c *written) bool {
	if w.segment == 0 {
		return false
	}
	w.scratch.Reset()
	w.carry(now, c)
	appendLine(&w.scratch, rec)
	switch size := int64(w.scratch.Len()); {
	case size > w.folder.limit/2:
		return false
	case w.fresh || w.used+size <= w.folder.limit/segments:
		w.fresh = false
		return true
	}
	w.flush(now)
	if w.segment != 0 {
		w.begin(now)
	}
	return w.fit(now, rec, c)
}

// carry encodes a connection's opening, unless the segment has it.
func (w *writer) carry(now time.Time, c *written) {
	if c == nil || c.segment == w.segment {
		return
	}
	for _, rec := range c.records(now) {
		carried := *rec
		carried.Carried = true
		appendLine(&w.scratch, &carried)
	}
}

// begin starts a segment with the open connections. Those that do not fit in half
// of it are carried over when they next do something.
func (w *writer) begin(now time.Time) {
	follows := w.segment != 0
	var err error
	if w.segment, err = w.folder.begin(); err != nil {
		w.fail(now, err)
		return
	}
	w.scratch.Reset()
	w.used, w.fresh = 0, true
	appendLine(&w.scratch, &header{Format: format, Segment: w.segment, Time: now, Follows: follows})
	w.gather(now, 0)
	for _, id := range slices.Sorted(maps.Keys(w.conns)) {
		w.scratch.Reset()
		w.carry(now, w.conns[id])
		if w.segment == 0 || w.used+int64(w.scratch.Len()) > w.folder.limit/segments/2 {
			return
		}
		w.conns[id].segment = w.segment
		w.gather(now, 0)
	}
}

// gather takes what is in the scratch buffer, which has so many new records.
func (w *writer) gather(now time.Time, records int64) {
	w.gathered, w.used, w.count = append(w.gathered, w.scratch.Bytes()...), w.used+int64(w.scratch.Len()), w.count+records
	if len(w.gathered) >= flushSize {
		w.flush(now)
	}
}

func (w *writer) flush(now time.Time) {
	if len(w.gathered) == 0 {
		return
	}
	if err := w.folder.write(w.gathered); err != nil {
		w.fail(now, err)
		w.lose(now, w.count, "")
		w.unmarked += w.marked
	}
	w.gathered, w.count, w.marked = w.gathered[:0], 0, 0
}

func (w *writer) fail(now time.Time, err error) {
	w.segment, w.retry = 0, now.Add(retryAfter)
	w.warn(now, "the recording is paused, and the relay goes on; free some space or lower --record-size", "error", err)
}

// lose gives its cause only if the disk has not failed, which fail has reported.
func (w *writer) lose(now time.Time, records int64, cause string) {
	w.unmarked += records
	if total := w.total.Add(records); records > 0 && w.segment != 0 {
		w.warn(now, "the recording is missing a record or more", "cause", cause, "lost", total)
	}
}

func (w *writer) warn(now time.Time, message string, args ...any) {
	if !now.Before(w.warnDue) {
		w.warnDue = now.Add(warnEvery)
		w.log.Warn(message, args...)
	}
}
