package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/term"

	"github.com/weir-relay/weir/event"
)

// openInput opens a file, or standard input for "-". The hint says what to name instead.
func openInput(path, hint string) (*os.File, error) {
	if path == "-" {
		return os.Stdin, nil
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, badInputf("%w; %s", err, hint)
	}
	return f, nil
}

// prompt keeps a user from waiting for a command that waits for the user.
func prompt(in *os.File, what string) {
	if isTerminal(in) {
		note("Reading %s from the terminal; end with Ctrl-D.", what)
	}
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// openEvents opens the one optional FILE argument, or else standard input.
func openEvents(args []string) (*os.File, error) {
	path := append(args, "-")[0]
	if info, err := os.Stat(path); path != "-" && err == nil && info.IsDir() {
		return nil, badInputf("%s is a folder; name a file of JSON objects", path)
	}
	in, err := openInput(path, "name a file of JSON objects, or leave it out to read standard input")
	prompt(in, "JSON")
	return in, err
}

// readEvent marks a faulty line as bad input.
func readEvent(in *event.Reader) (event.Event, error) {
	e, err := in.Read()
	if _, ok := errors.AsType[*event.LineError](err); ok {
		err = badInput{err}
	}
	return e, err
}

// interruptible returns a reader of f that fails once ctx ends. A read of standard
// input cannot itself be cancelled, so the copying may outlast ctx, until exit.
func interruptible(ctx context.Context, f *os.File) io.Reader {
	r, w := io.Pipe()
	context.AfterFunc(ctx, func() { w.CloseWithError(errInterrupted) })
	go func() {
		_, err := io.CopyBuffer(w, struct{ io.Reader }{f}, make([]byte, bufferSize))
		w.CloseWithError(err)
	}()
	return bufio.NewReaderSize(r, bufferSize)
}

// flushFirst writes out what has matched before it waits for more input.
type flushFirst struct {
	in  io.Reader
	out *bufio.Writer
}

func (f flushFirst) Read(b []byte) (int, error) {
	if err := f.out.Flush(); err != nil {
		return 0, err
	}
	return f.in.Read(b)
}
