package proxy

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/weir-relay/weir/client/eventfile"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/schema"
)

// A body reads a request for as long as it makes progress and the proxy runs.
type body struct {
	running context.Context
	request *http.Request
	control *http.ResponseController
	src     io.Reader
	reading sync.Mutex // a table's look-ahead may still be reading at the drain
	begun   bool
	err     error
}

func newBody(running context.Context, w http.ResponseWriter, r *http.Request) *body {
	return &body{running: running, request: r, control: http.NewResponseController(w), src: http.MaxBytesReader(w, r.Body, maxBody)}
}

func (b *body) Read(p []byte) (n int, _ error) {
	b.reading.Lock()
	defer b.reading.Unlock()
	if b.err != nil {
		return 0, b.err
	}
	b.begun = true
	b.allow(stallTimeout)
	if b.running.Err() == nil {
		n, b.err = b.src.Read(p)
	}
	switch {
	case errors.Is(b.err, io.EOF):
	case b.running.Err() != nil:
		b.err = explain(context.Cause(b.running))
	case errors.Is(b.err, os.ErrDeadlineExceeded):
		b.err = failf(http.StatusRequestTimeout, badInput, "no more of the body came for %v; end the request, or send blank lines while idle", stallTimeout)
	}
	return n, b.err
}

// allow lets reads take d, but never undoes a stop: the server reads the rest of a body before it answers.
func (b *body) allow(d time.Duration) {
	_ = b.control.SetReadDeadline(time.Now().Add(d)) // the read reports a closed connection
	if b.running.Err() != nil {
		_ = b.control.SetReadDeadline(time.Now())
	}
}

// drain discards what is left, for a while. Many clients read no answer until they have sent it all.
func (b *body) drain() {
	b.reading.Lock()
	defer b.reading.Unlock()
	if b.err == nil && b.running.Err() == nil && (b.begun || b.request.Header.Get("Expect") == "") {
		b.allow(fallbackTimeout)
		_, _ = io.Copy(io.Discard, b.src) // the server closes a connection with a body left over
	}
}

// An entry is one event of a body.
type entry struct {
	event     event.Event
	eventType string
	line      int
}

// A source yields a body's events, and then io.EOF. An error may come with a line.
type source func() (entry, error)

var tableFormats = map[string]eventfile.Format{"text/csv": eventfile.CSV, "application/csv": eventfile.CSV, "text/tab-separated-values": eventfile.TSV}

// openSource chooses how to read a request. Media types are often wrong, so one that
// says nothing of tables or CloudEvents is taken for JSON.
func openSource(r *http.Request, in io.Reader, relay *upstream) (source, error) {
	eventType := r.PathValue("type")
	if eventType != "" {
		if err := event.CheckType(eventType); err != nil {
			return nil, err
		}
	}
	if r.ContentLength > maxBody {
		return nil, &http.MaxBytesError{Limit: maxBody}
	}
	in, err := decompress(r.Header.Get("Content-Encoding"), in)
	if err != nil {
		return nil, err
	}
	media, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	cloud := strings.HasPrefix(media, "application/cloudevents")
	switch {
	case cloud && strings.Contains(media, "+") && !strings.HasSuffix(media, "+json"):
		return nil, unsupported("of the CloudEvents formats only JSON is read, not %.60q; use that, or binary mode", media)
	case !cloud && hasCloudHeaders(r.Header):
		return binarySource(eventType, r.Header, in), nil
	case strings.HasPrefix(media, "multipart/"):
		return nil, unsupported("a form upload is not read; send the JSON as the body, as with curl --data-binary @FILE")
	case r.ContentLength == 0:
		return nil, errors.New(`the body is empty; send a JSON object such as {"mag": 4.5}`)
	}
	if in, err = toUTF8(params["charset"], in); err != nil {
		return nil, err
	}
	format := tableFormats[media]
	if format != "" && eventType == "" {
		return nil, errors.New("a table's rows have no type; put it in the path, as in /events/quake")
	}
	events := eventfile.Open(in, eventfile.Options{Format: format, Plain: true, Schema: func(names []string) ([]schema.Column, error) {
		return relay.columns(r.Context(), eventType, names)
	}})
	return func() (entry, error) {
		e, err := events.Read()
		if fault, ok := errors.AsType[*event.LineError](err); ok {
			return entry{line: fault.Line}, fault.Err
		} else if err != nil {
			return entry{}, err
		}
		next := entry{e, eventType, events.Line()}
		if cloud || eventType == "" {
			err = next.asCloudEvent()
		}
		return next, err
	}, nil
}

func unsupported(format string, args ...any) error {
	return failf(http.StatusUnsupportedMediaType, badInput, format, args...)
}

func decompress(encoding string, in io.Reader) (io.Reader, error) {
	switch strings.ToLower(encoding) {
	case "", "identity":
		return in, nil
	case "gzip", "x-gzip":
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			return nil, fmt.Errorf("the body is not gzip data, as Content-Encoding says: %w", err)
		}
		return http.MaxBytesReader(nil, unzipped, maxBody), nil
	default:
		return nil, unsupported("the Content-Encoding %.40q is not read; use gzip or none", encoding)
	}
}

func toUTF8(charset string, in io.Reader) (io.Reader, error) {
	switch strings.ToLower(charset) {
	case "", "utf-8", "utf8", "us-ascii":
		return in, nil
	case "iso-8859-1", "latin1", "windows-1252":
		return charmap.Windows1252.NewDecoder().Reader(in), nil
	case "utf-16", "utf-16be":
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder().Reader(in), nil
	case "utf-16le":
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Reader(in), nil
	default:
		return nil, unsupported("the charset %.40q is not read; send UTF-8", charset)
	}
}
