package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/term"

	"github.com/weir-relay/weir/client"
)

const bufferSize = 64 << 10

var stderrIsTerminal = term.IsTerminal(int(os.Stderr.Fd()))

// note prints a line on standard error, over any progress that shows there.
func note(format string, args ...any) {
	if stderrIsTerminal {
		format = "\r\x1b[K" + format
	}
	fmt.Fprintf(os.Stderr, format+"\n", args...)
}

// progress shows a count on a terminal, a few times a second.
type progress struct{ shown time.Time }

func (p *progress) show(n int, what string) {
	if stderrIsTerminal && time.Since(p.shown) > 200*time.Millisecond {
		p.shown = time.Now()
		fmt.Fprintf(os.Stderr, "\r\x1b[K%s %s", plural(n, "event"), what)
	}
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func printJSON[T any](value T) error {
	line, err := json.Marshal(value, jsontext.AllowInvalidUTF8(true))
	if err == nil {
		_, err = fmt.Printf("%s\n", line)
	}
	return err
}

// retries tells the user what is being waited out, without repeating itself.
type retries struct {
	mu   sync.Mutex
	said map[string]time.Time // by reason
}

func (r *retries) notify(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	refusal, ok := errors.AsType[*client.Refusal](err)
	switch {
	case !ok && r.said != nil:
		r.said = nil
		note("connected")
	case ok && time.Since(r.said[refusal.Reason]) > 30*time.Second:
		if r.said == nil {
			r.said = map[string]time.Time{}
		}
		r.said[refusal.Reason] = time.Now()
		note("waiting: %v", refusal)
	}
}

// openInput opens the one optional FILE argument, or else standard input.
func openInput(args []string) (*os.File, error) {
	if len(args) == 0 || args[0] == "-" {
		if term.IsTerminal(int(os.Stdin.Fd())) {
			note("Reading JSON from the terminal; end with Ctrl-D.")
		}
		return os.Stdin, nil
	}
	f, err := os.Open(args[0])
	if err != nil {
		return nil, badInputf("%w; name a file of JSON objects, or leave it out to read standard input", err)
	}
	if info, err := f.Stat(); err == nil && info.IsDir() {
		f.Close()
		return nil, badInputf("%s is a folder; name a file of JSON objects", args[0])
	}
	return f, nil
}

// interruptible returns a reader of f that fails once ctx ends. A read of standard
// input cannot itself be cancelled, so the copying may outlast ctx, until exit.
func interruptible(ctx context.Context, f *os.File) *bufio.Reader {
	r, w := io.Pipe()
	context.AfterFunc(ctx, func() { w.CloseWithError(errInterrupted) })
	go func() {
		_, err := io.CopyBuffer(w, struct{ io.Reader }{f}, make([]byte, bufferSize))
		w.CloseWithError(err)
	}()
	return bufio.NewReaderSize(r, bufferSize)
}
