package eventfile

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weir-relay/weir/event"
)

const (
	// maxRow has room for the largest event, with every character a doubled quote.
	maxRow = 2 * event.MaxSize
	// maxSeparators bounds a row's cells, each of which takes the parser far more than its one byte.
	maxSeparators = 1 << 17
	separators    = ";,\t|"
)

var (
	errLongRow  = fmt.Errorf("%w: the row has over 512 KiB or 131,072 separators; split it, or close its open quote", event.ErrTooLarge)
	errQuote    = errors.New(`a quoted cell does not end in a quote; close it, and write each quote inside it as ""`)
	errEncoding = errors.New("this is not UTF-8 text; save the file as CSV UTF-8, or convert it, as with iconv -f windows-1252 -t utf-8")

	quoted          = regexp.MustCompile(`"[^"]*("|$)`)
	spaceAfterQuote = regexp.MustCompile(`" +([,;|\n])`)
	separatorLine   = regexp.MustCompile(`(?i)^"?sep=([^"\n])"?[,;\t ]*\n`)
)

// rows splits a table into cells. It gives the CSV parser a line at a time, so that a row's size
// is bounded and the lines that an unclosed quote took in can be read again.
type rows struct {
	format Format
	in     *bufio.Reader
	err    error // of in
	long   bool  // the rest of this line is to be passed over
	cr     bool  // the last line ended in CR, which an LF may follow

	parser *csv.Reader // its Comma is 0 until the header has shown it
	line   int         // on which the latest row starts
	lines  []string    // from that one on, each with its "\n"
	used   int         // of those lines, by the latest row
	size   int         // of the latest row
	cells  int         // at most, in the latest row
	unread string      // of the latest line, by the parser
}

func newRows(in io.Reader, format Format) *rows {
	r := &rows{format: format, in: bufio.NewReaderSize(in, 64<<10), line: 1}
	r.parser = csv.NewReader(r)
	r.parser.Comma, r.parser.FieldsPerRecord, r.parser.ReuseRecord = 0, -1, true
	return r
}

// readLine returns a line that ends in LF, CRLF or CR, or the start of one that is too long.
func (r *rows) readLine() (string, error) {
	var line []byte
	for ended := false; !ended && r.err == nil; {
		_, r.err = r.in.Peek(1)
		piece, _ := r.in.Peek(r.in.Buffered())
		end := bytes.IndexAny(piece, "\r\n")
		passed := r.long || r.cr && end == 0 && piece[0] == '\n'
		if end >= 0 {
			r.long, r.cr = false, piece[end] == '\r'
			piece = piece[:end+1]
		} else {
			r.cr = false
		}
		if !passed {
			line = append(line, piece...)
			r.long = end < 0 && len(line) > maxRow
			ended = end >= 0 || r.long
		}
		_, _ = r.in.Discard(len(piece)) // it is in the buffer
	}
	if r.err != nil && (len(line) == 0 || !errors.Is(r.err, io.EOF)) {
		return "", r.err
	}
	// Files joined by cat keep their marks.
	return string(bytes.TrimPrefix(bytes.TrimRight(line, "\r\n"), []byte("\ufeff"))) + "\n", nil
}

// takeLine adds a line to the latest row, for the parser to read.
func (r *rows) takeLine() error {
	if r.used == len(r.lines) {
		line, err := r.readLine()
		if err != nil {
			return err
		}
		r.lines = append(r.lines, line)
	}
	line := r.lines[r.used]
	r.used, r.size = r.used+1, r.size+len(line)
	r.cells += strings.Count(line, string(cmp.Or(r.parser.Comma, ',')))
	if r.size > maxRow || r.cells > maxSeparators {
		return errLongRow
	}
	r.unread = line
	return nil
}

// Read is for the parser.
func (r *rows) Read(p []byte) (_ int, err error) {
	if r.unread == "" {
		err = r.takeLine()
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, err
}

// next returns the cells of the next row that has any. A fault in a row is a LineError.
func (r *rows) next() (cells []string, err error) {
	for err == nil && !slices.ContainsFunc(cells, isFilled) {
		r.line, r.lines, r.used, r.size, r.cells = r.line+r.used, r.lines[r.used:], 0, 0, 0
		switch err = r.takeLine(); {
		case err != nil || strings.TrimSpace(r.unread) == "":
		case r.parser.Comma == 0 && separatorLine.MatchString(r.unread):
			r.parser.Comma, _ = utf8.DecodeRuneInString(separatorLine.FindStringSubmatch(r.unread)[1])
		default:
			cells, err = r.parse()
		}
	}
	if slices.ContainsFunc(cells, func(cell string) bool { return !utf8.ValidString(cell) || strings.Contains(cell, "\x00") }) && err == nil {
		err = errEncoding
	}
	if errors.Is(err, errLongRow) || errors.Is(err, errQuote) || errors.Is(err, errEncoding) {
		err = &event.LineError{Line: r.line, Err: err}
	}
	return cells, err
}

func isFilled(cell string) bool { return cell != "" }

// separatorOf returns the commonest separator in a line, or 0.
func separatorOf(line string) (best rune) {
	line, most := quoted.ReplaceAllString(line, ""), 0
	for _, separator := range separators {
		if n := strings.Count(line, string(separator)); n > most {
			best, most = separator, n
		}
	}
	return best
}

// parse reads a row, and trims the cells that have no quotes.
func (r *rows) parse() ([]string, error) {
	if r.parser.Comma == 0 {
		r.parser.Comma = cmp.Or(separatorOf(r.unread), ',')
		if r.format == TSV && (strings.Contains(r.unread, "\t") || separatorOf(r.unread) == 0) {
			r.parser.Comma = '\t'
		}
	}
	r.parser.TrimLeadingSpace = !unicode.IsSpace(r.parser.Comma)
	cells, err := r.parser.Read()
	if _, misquoted := errors.AsType[*csv.ParseError](err); misquoted || r.used > 1 && (errors.Is(err, errLongRow) || r.tookInRows()) {
		return r.parseAlone(errors.Is(err, csv.ErrBareQuote) && r.used == 1)
	} else if err != nil {
		return nil, err
	}
	first, _ := r.parser.FieldPos(0)
	for i, cell := range cells {
		if line, column := r.parser.FieldPos(i); !strings.HasPrefix(r.lines[line-first][column-1:], `"`) {
			cells[i] = strings.TrimSpace(cell)
		}
	}
	return cells, nil
}

// tookInRows reports whether each line of the latest row is a whole row of TSV, in which a quote may be only text.
func (r *rows) tookInRows() bool {
	tabs := strings.Count(r.lines[0], "\t")
	return r.parser.Comma == '\t' && tabs > 0 && !slices.ContainsFunc(r.lines[:r.used], func(line string) bool { return strings.Count(line, "\t") != tabs })
}

// parseAlone reads only the first line of a row whose quotes are not as CSV has them.
func (r *rows) parseAlone(bareQuote bool) (cells []string, err error) {
	r.used = 1
	if r.parser.Comma == '\t' {
		cells = strings.Split(r.lines[0], "\t")
	} else {
		alone := csv.NewReader(strings.NewReader(spaceAfterQuote.ReplaceAllString(r.lines[0], `"$1`)))
		alone.Comma, alone.TrimLeadingSpace, alone.LazyQuotes = r.parser.Comma, r.parser.TrimLeadingSpace, bareQuote
		cells, err = alone.Read()
		if err != nil || strings.HasSuffix(cells[len(cells)-1], "\n") {
			return nil, errQuote
		}
	}
	for i, cell := range cells {
		cells[i] = strings.TrimSpace(cell)
	}
	return cells, nil
}
