package event

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/internal/textfile"
)

const (
	readSize = 64 << 10
	// maxText bounds one event's JSON, which escapes and indentation can make
	// several times larger than the event.
	maxText = 16 * MaxSize
	bom     = "\ufeff"
)

// A LineError is a fault in a [Reader]'s input.
type LineError struct {
	Line int // where the faulty event starts, from 1
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *LineError) Unwrap() error { return e.Err }

// A Reader reads JSON objects as they arrive: one a line, concatenated,
// pretty-printed, or in an array. A byte order mark selects UTF-8 or UTF-16.
type Reader struct {
	src    io.Reader
	srcErr error
	buf    []byte // buf[at:] is unread
	at     int
	arena  []byte // events are cut from this, to spare an allocation each
	line   int    // of buf[at]
	start  int    // the line of the last event
	column int    // of buf[at], or -1 once its line has had an event
	margin int    // the column of the last event that began a line
	place  place
	lost   bool // a fault has left it in doubt whether the array goes on
	broken bool // the last event was faulty, and is still to be skipped
}

// A place is where a Reader stands in a top-level array.
type place int

const (
	outside place = iota
	afterBracket
	afterComma
	afterElement
)

// NewReader returns a Reader of r.
func NewReader(r io.Reader) *Reader {
	return &Reader{src: textfile.Decode(bufio.NewReaderSize(r, readSize)), line: 1}
}

// Line returns the line on which the last event started.
func (r *Reader) Line() int { return r.start }

// Read returns the next event, or [io.EOF]. After a [*LineError], it goes on with
// what follows the faulty event, and never with an object inside it.
func (r *Reader) Read() (Event, error) {
	if r.broken {
		r.skipBroken()
	}
	if err := r.seekObject(); err != nil {
		return Event{}, err
	}
	for {
		if cap(r.arena)-len(r.arena) < readSize/16 {
			r.arena = make([]byte, 0, readSize)
		}
		p := parser{in: layout.AsString(r.buf[r.at:])}
		e, err := p.event(r.arena)
		if err == nil {
			r.arena = r.arena[:min(cap(r.arena), len(r.arena)+len(e.enc))]
			r.advance(p.at)
			if r.place != outside {
				r.place = afterElement
			}
			return e, nil
		}
		if errors.Is(err, errShort) {
			if len(p.in) > maxText {
				return Event{}, r.fault(errSize)
			}
			if r.fillObject() {
				continue
			}
			if !errors.Is(r.srcErr, io.EOF) {
				return Event{}, r.srcErr
			}
		} else if lines := strings.Count(p.in[:p.at], "\n"); lines > 0 {
			err = fmt.Errorf("%w (on line %d)", err, r.line+lines)
		}
		return Event{}, r.fault(err)
	}
}

// seekObject moves to the next "{", past space and an array's punctuation.
func (r *Reader) seekObject() error {
	for r.need(1) {
		r.start = r.line
		switch c := r.buf[r.at]; {
		case c == '\n':
			r.at, r.line, r.column = r.at+1, r.line+1, 0
			continue
		case isSpace(c):
		case c == '{':
			if r.column >= 0 {
				r.margin, r.column = r.column, -1
			}
			if r.place == afterElement && !r.lost {
				return r.fault(r.notAnObject())
			}
			return nil
		case c == '[' && (r.place == outside || r.lost && r.column == 0):
			r.place, r.lost = afterBracket, false
		case c == ',' && r.place == afterElement:
			r.place, r.lost = afterComma, false
		case c == ']' && (r.place == afterElement || r.place == afterBracket || r.lost):
			r.place, r.lost = outside, false
		case c == bom[0] && r.need(len(bom)) && bytes.HasPrefix(r.buf[r.at:], []byte(bom)):
			r.at += len(bom) - 1 // files joined by cat keep their marks
		default:
			return r.fault(r.notAnObject())
		}
		r.at++
		if r.column >= 0 {
			r.column++
		}
	}
	if errors.Is(r.srcErr, io.EOF) && r.place != outside && !r.lost {
		return r.fault(errors.New(`the array has no closing "]"; the input may be cut short`))
	}
	return r.srcErr
}

func (r *Reader) notAnObject() error {
	line, _, _ := strings.Cut(string(r.buf[r.at:min(len(r.buf), r.at+200)]), "\n")
	line = strings.TrimSpace(line)
	switch {
	case r.place == afterElement && !r.lost:
		return fmt.Errorf(`invalid JSON: expected "," or "]" after an event, found %.24q`, line)
	case strings.HasPrefix(line, "\x1f\x8b"):
		return errors.New("this is gzip data, not JSON; pipe it through zcat")
	case r.place == outside && strings.IndexAny(line, ",;\t") > 0 && !strings.Contains(line, "{"):
		return fmt.Errorf("%.40q looks like CSV, not JSON; if it is, say so with --format csv, or in a POST with the type text/csv", line)
	default:
		return fmt.Errorf(`an event is a JSON object such as {"mag": 4.5}, but found %.24q`, line)
	}
}

func (r *Reader) fault(err error) error {
	r.broken = true
	return &LineError{r.start, err}
}

func (r *Reader) advance(n int) {
	r.line += bytes.Count(r.buf[r.at:r.at+n], []byte{'\n'})
	r.at += n
}

// need reads until n bytes are unread, and reports whether they are.
func (r *Reader) need(n int) bool {
	for len(r.buf)-r.at < n && r.srcErr == nil {
		if r.at > 0 {
			r.buf, r.at = r.buf[:copy(r.buf, r.buf[r.at:])], 0
		}
		r.buf = slices.Grow(r.buf, readSize)
		var got int
		got, r.srcErr = r.src.Read(r.buf[len(r.buf):cap(r.buf)])
		r.buf = r.buf[:len(r.buf)+got]
	}
	return len(r.buf)-r.at >= n
}

// fillObject reads until an object or a line may have ended, so that a long
// event is not parsed anew for each piece. It reports whether anything came.
func (r *Reader) fillObject() bool {
	had := len(r.buf) - r.at
	for size := had; size <= maxText && r.need(size+1); size = len(r.buf) - r.at {
		if bytes.ContainsAny(r.buf[r.at+size:], "}\n") {
			break
		}
	}
	return len(r.buf)-r.at > had
}
