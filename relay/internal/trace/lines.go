package trace

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	bufferSize = 64 << 10
	// maxLine is far more than the largest event or packet takes as JSON.
	maxLine = 16 << 20
)

// lines yields the lines of a trace that are not blank.
type lines struct {
	scanner *bufio.Scanner
	number  int
	text    []byte
}

func newLines(r io.Reader) (*lines, error) {
	in := bufio.NewReaderSize(r, bufferSize)
	if magic, _ := in.Peek(2); string(magic) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			return nil, fmt.Errorf("the gzip data is damaged (%w); copy the trace again", err)
		}
		r = unzipped
	} else {
		r = in
	}
	scanner := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	scanner.Buffer(make([]byte, bufferSize), maxLine)
	return &lines{scanner: scanner}, nil
}

func (l *lines) next() bool {
	for l.scanner.Scan() && l.scanner.Err() == nil {
		l.number++
		// Files joined by cat keep their marks.
		if l.text = bytes.TrimSpace(bytes.TrimPrefix(l.scanner.Bytes(), []byte("\ufeff"))); len(l.text) > 0 {
			return true
		}
	}
	return false
}

// err says why next returned false, unless that was the end.
func (l *lines) err() error {
	switch err := l.scanner.Err(); {
	case err == nil:
		return nil
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("line %d is longer than 16 MiB; give one JSON object a line", l.number+1)
	default:
		return fmt.Errorf("cannot read past line %d (%w); the trace may be cut short or damaged", l.number, err)
	}
}
