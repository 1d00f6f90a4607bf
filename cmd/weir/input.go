package main

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/weir-relay/weir/client/eventfile"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/schema"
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
		return nil, badInputf("%s is a folder; name a file of events", path)
	}
	in, err := openInput(path, "name a file of events, or leave it out to read standard input")
	prompt(in, "events")
	return in, err
}

// inputFlags say how to read a command's events.
type inputFlags struct {
	eventfile.Options
	schemaFile string
}

const inputHelp = `FILE is JSON, or by its name or --format CSV or TSV with a header, and may be gzipped.
A column has one type, and an empty cell is missing. 01234 stays text.`

func (f *inputFlags) register(cmd *cobra.Command) {
	cmd.Long += "\n\n" + inputHelp
	cmd.Flags().Var(&f.Format, "format", "read json, csv or tsv (default by the file's name, or else json)")
	cmd.Flags().StringVar(&f.schemaFile, "schema", "", "take the types of a table's columns from the JSON Schema in this `FILE`")
}

// open is openEvents, and completes the options for what it opens.
func (f *inputFlags) open(args []string) (*os.File, error) {
	if f.schemaFile != "" {
		document, err := readSchema(f.schemaFile)
		if err != nil {
			return nil, err
		}
		checker := schema.Compile(document)
		f.Schema = func(names []string) ([]schema.Column, error) { return checker.Columns(names), nil }
	}
	in, err := openEvents(args)
	if err != nil {
		return nil, err
	}
	f.Format, f.Note = cmp.Or(f.Format, eventfile.FormatOf(in.Name())), note
	if info, err := in.Stat(); err == nil && info.Mode().IsRegular() {
		if info.Size() == 0 && strings.EqualFold(filepath.Ext(in.Name()), ".gz") {
			in.Close()
			return nil, badInputf("%s is empty, as no whole gzip file is; get the file again", in.Name())
		}
		start, _ := in.Seek(0, io.SeekCurrent) // a regular file can always tell
		f.Copy = io.NewSectionReader(in, start, math.MaxInt64-start)
	}
	return in, nil
}

// readUntil returns a reader of in that fails once ctx ends.
func (f *inputFlags) readUntil(ctx context.Context, in *os.File) eventfile.Reader {
	if f.Copy != nil {
		f.Copy = interruptible(ctx, f.Copy)
	}
	return eventfile.Open(interruptible(ctx, in), f.Options)
}

// readEvent marks a fault in the input as such.
func readEvent(in eventfile.Reader) (event.Event, error) {
	e, err := in.Read()
	if err != nil && eventfile.IsFault(err) {
		err = badInput{err}
	}
	return e, err
}

// interruptible returns a reader of f that fails once ctx ends. A read of standard
// input cannot itself be cancelled, so the copying may outlast ctx, until exit.
func interruptible(ctx context.Context, f io.Reader) io.Reader {
	r, w := io.Pipe()
	context.AfterFunc(ctx, func() { w.CloseWithError(errInterrupted) })
	go func() {
		_, err := io.CopyBuffer(w, struct{ io.Reader }{f}, make([]byte, bufferSize))
		w.CloseWithError(err)
	}()
	return bufio.NewReaderSize(r, bufferSize)
}
