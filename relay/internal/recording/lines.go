package recording

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/weir-relay/weir/internal/textfile"
)

const (
	bufferSize = 64 << 10
	// maxLine is far more than the largest event or packet takes as JSON.
	maxLine = 16 << 20
)

// lines yields the lines of the input that are not blank.
type lines struct {
	scanner *bufio.Scanner
	number  int
	text    []byte
}

func newLines(r io.Reader) *lines {
	scanner := bufio.NewScanner(textfile.Unpack(r))
	scanner.Buffer(make([]byte, bufferSize), maxLine)
	return &lines{scanner: scanner}
}

func (l *lines) next() bool {
	for l.scanner.Scan() && l.scanner.Err() == nil {
		l.number++
		// Files joined by cat keep their marks.
		l.text = bytes.TrimSpace(bytes.TrimPrefix(l.scanner.Bytes(), []byte("\ufeff")))
		if len(l.text) > 0 {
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
