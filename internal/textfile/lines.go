package textfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

// Lines reads the lines of a text that are not blank. A line ends with LF, CR or both.
type Lines struct {
	// The line and its number. The bytes last until the next line is read.
	Number   int
	Text     []byte // without the space around it
	Indented bool

	scanner  *bufio.Scanner
	mostMiB  int
	searched int // bytes of the coming line that hold no line end
}

// NewLines returns a reader that refuses a line of over mostMiB mebibytes.
func NewLines(r io.Reader, mostMiB int) *Lines {
	l := &Lines{scanner: bufio.NewScanner(r), mostMiB: mostMiB}
	l.scanner.Buffer(make([]byte, 64<<10), mostMiB<<20)
	l.scanner.Split(l.split)
	return l
}

func (l *Lines) split(data []byte, atEOF bool) (advance int, line []byte, _ error) {
	end := l.searched
	for end < len(data) && data[end] != '\n' && data[end] != '\r' {
		end++
	}
	switch rest := string(data[end:min(end+2, len(data))]); {
	case len(data) == 0, !atEOF && (rest == "" || rest == "\r"):
		l.searched = end
		return 0, nil, nil
	case rest == "\r\n":
		advance = end + 2
	default:
		advance = min(end+1, len(data))
	}
	l.searched = 0
	return advance, data[:end], nil
}

// Next reads a line, and reports whether there was one.
func (l *Lines) Next() bool {
	for l.scanner.Scan() && l.scanner.Err() == nil {
		l.Number++
		// Files joined by cat keep their marks.
		line := bytes.TrimPrefix(l.scanner.Bytes(), []byte("\ufeff"))
		l.Text = bytes.TrimSpace(line)
		if len(l.Text) > 0 {
			l.Indented = line[0] != l.Text[0]
			return true
		}
	}
	return false
}

// Err says why Next returned false, unless that was the end.
func (l *Lines) Err() error {
	switch err := l.scanner.Err(); {
	case err == nil, errors.Is(err, ErrTooLarge):
		return err
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("line %d is longer than %d MiB; put each entry on its own line", l.Number+1, l.mostMiB)
	default:
		return fmt.Errorf("cannot read past line %d (%w); check that the file is whole", l.Number, err)
	}
}
