package proxy

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// JSON escapes the line ends that Server-Sent Events know. Some readers split at these too.
var otherLineEnds = strings.NewReplacer("\u0085", `\u0085`, "\u2028", `\u2028`, "\u2029", `\u2029`)

// A stream writes Server-Sent Events. After an error it writes nothing, so no id passes a lost event.
type stream struct {
	w       http.ResponseWriter
	control *http.ResponseController
	running context.Context
	unwatch func() bool
	err     error
}

func openStream(running context.Context, w http.ResponseWriter) *stream {
	w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
	s := &stream{w: w, control: http.NewResponseController(w), running: running}
	s.unwatch = context.AfterFunc(running, s.extend)
	return s
}

func isEventSource(r *http.Request) bool {
	return r.Method == http.MethodGet && strings.EqualFold(r.Header.Get("Accept"), "text/event-stream")
}

// turnAway refuses a request. An EventSource stops for good at any status but 200, so it is
// told of a temporary failure in a stream that ends at once, and then asks again.
func turnAway(w http.ResponseWriter, r *http.Request, f *failure) {
	if !f.temporary() || !isEventSource(r) {
		refuse(w, f)
		return
	}
	out := openStream(r.Context(), w)
	defer out.close()
	out.retry(f.retrySeconds())
	out.send("error", r.Header.Get("Last-Event-ID"), f) // some readers forget an id that is not repeated
}

// retry starts a frame with how long an EventSource waits before each new connection from now on.
func (s *stream) retry(seconds int) { s.printf("retry: %d\n", seconds*1000) }

// extend gives the reader time for the next write: little, if the proxy is stopping.
func (s *stream) extend() {
	timeout := stallTimeout
	if s.running.Err() != nil {
		timeout = time.Second
	}
	_ = s.control.SetWriteDeadline(time.Now().Add(timeout)) // the write reports a closed connection
}

// send puts the id last, so that a reader who notes it at once has had the data.
func (s *stream) send(kind, id string, data any) {
	s.printf("event: %s\ndata: %s\nid: %s\n\n", kind, s.encode(data), id)
}

// encode returns one line of JSON.
func (s *stream) encode(data any) string {
	text, err := json.Marshal(data, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		s.err = err
	}
	return otherLineEnds.Replace(string(text))
}

func (s *stream) heartbeat(id string) { s.printf(": heartbeat\nid: %s\n\n", id) }

func (s *stream) printf(format string, args ...any) {
	if s.err == nil {
		s.extend()
		_, s.err = fmt.Fprintf(s.w, format, args...)
	}
}

func (s *stream) flush() error {
	if s.err == nil {
		s.err = s.control.Flush()
	}
	return s.err
}

func (s *stream) close() {
	_ = s.flush() // there is nobody to tell
	s.unwatch()
}
