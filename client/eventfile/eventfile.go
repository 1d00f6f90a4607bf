package eventfile

import (
	"bufio"
	"errors"
	"io"
	"path"
	"regexp"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/schema"
	"github.com/weir-relay/weir/internal/textfile"
)

// A Reader yields events, and then io.EOF. It can go on after an [*event.LineError], and after no other error.
type Reader interface {
	Read() (event.Event, error)
	// Line returns the line on which the last event started.
	Line() int
}

// A Format is a way to write events. It is also a flag's value.
type Format string

// The formats. In a table the header shows what parts the cells, so CSV and TSV differ only where it does not.
const (
	JSON Format = "json"
	CSV  Format = "csv"
	TSV  Format = "tsv"
	// text is TSV if the first line looks like it, since spreadsheets save that as .txt, and else JSON.
	text Format = "txt"
)

var formats = map[string]Format{"json": JSON, "jsonl": JSON, "ndjson": JSON, "csv": CSV, "tsv": TSV, "tab": TSV, "txt": text}

// FormatOf goes by a file's name, and returns "" if that says nothing.
func FormatOf(name string) Format {
	return formats[strings.TrimPrefix(path.Ext(strings.TrimSuffix(strings.ToLower(name), ".gz")), ".")]
}

func (f *Format) String() string { return string(*f) }

// Type implements pflag.Value.
func (*Format) Type() string { return "FORMAT" }

// Set implements pflag.Value.
func (f *Format) Set(name string) error {
	if *f = FormatOf("." + name); *f == "" && name != "gzip" && name != "gz" {
		return errors.New("use json, csv or tsv; gzip is found by itself")
	}
	return nil
}

// Options say how to read. Only tables use those from Copy on.
type Options struct {
	Format Format // JSON if empty
	Plain  bool   // the caller has undone any gzip, within its own limit
	// Wait, if set, is called before each read of the input, which may block.
	Wait func() error
	// Copy, if set, has the same bytes as the input, from which the columns' types are learnt first.
	Copy io.Reader
	// Schema, if set, returns what is declared of each column, or nothing.
	Schema func(names []string) ([]schema.Column, error)
	// Note, if set, is told of a column whose type may come as a surprise.
	Note func(format string, args ...any)
}

// A headerError is a fault in a table's header, without which no row can be read.
type headerError struct{ error }

// IsFault reports whether err is about what the input holds.
func IsFault(err error) bool {
	_, inLine := errors.AsType[*event.LineError](err)
	_, inHeader := errors.AsType[headerError](err)
	return inLine || inHeader || errors.Is(err, textfile.ErrDamaged)
}

// Open returns a Reader of in, which it may read far enough to tell the format.
// A read of in may still be under way when a table's Reader has failed.
func Open(in io.Reader, o Options) Reader {
	if !o.Plain {
		in = textfile.Gunzip(in)
	}
	in = textfile.Decode(in)
	if o.Format == text {
		start := bufio.NewReaderSize(in, 64<<10)
		_, _ = start.Peek(1) // the reader meets an error again
		if head, _ := start.Peek(start.Buffered()); tabbedHeader.Match(head) {
			o.Format = TSV
		}
		in = start
	}
	if o.Format == CSV || o.Format == TSV {
		return &table{Options: o, in: in}
	}
	return event.NewReader(waiting{in, o.Wait})
}

var tabbedHeader = regexp.MustCompile(`^\s*[^\s[{][^\n{]*\t`)

// waiting calls wait before each read.
type waiting struct {
	in   io.Reader
	wait func() error
}

func (w waiting) Read(p []byte) (int, error) {
	if w.wait != nil {
		if err := w.wait(); err != nil {
			return 0, err
		}
	}
	return w.in.Read(p)
}
