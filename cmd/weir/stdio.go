package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/term"
)

const (
	bufferSize = 64 << 10
	clearLine  = "\r\x1b[K"
)

var stderrIsTerminal = term.IsTerminal(int(os.Stderr.Fd()))

// note prints a line on standard error, over any progress that shows there.
func note(format string, args ...any) {
	if stderrIsTerminal {
		format = clearLine + format
	}
	fmt.Fprintf(os.Stderr, format+"\n", args...)
}

func events(n int64) string {
	if n == 1 {
		return "1 event"
	}
	return fmt.Sprintf("%d events", n)
}

func printJSON(value any) error {
	line, err := json.Marshal(value, jsontext.AllowInvalidUTF8(true))
	if err == nil {
		_, err = fmt.Printf("%s\n", line)
	}
	return err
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
func interruptible(ctx context.Context, f *os.File) io.Reader {
	r, w := io.Pipe()
	context.AfterFunc(ctx, func() { w.CloseWithError(errInterrupted) })
	go func() {
		_, err := io.CopyBuffer(w, struct{ io.Reader }{f}, make([]byte, bufferSize))
		w.CloseWithError(err)
	}()
	return bufio.NewReaderSize(r, bufferSize)
}
