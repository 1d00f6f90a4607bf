package main

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
)

func matchCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "match FILTER [FILE]",
		Short:   "Print the events that match a filter, with no relay and no home",
		Example: `  weir match "mag >= 4.5 AND place LIKE '%Ridge'" quakes.jsonl`,
		Args:    checkArgs,
		RunE: func(_ *cobra.Command, args []string) error {
			f, err := parseFilter(args[0])
			if err != nil {
				return err
			}
			in, err := openInput(args[1:])
			if err != nil {
				return err
			}
			defer in.Close()
			out := bufio.NewWriterSize(os.Stdout, bufferSize)
			err = match(f, event.NewReader(flushFirst{in, out}), out)
			return cmp.Or(out.Flush(), err)
		},
	}
}

func parseFilter(text string) (*filter.Filter, error) {
	f, err := filter.Parse(text)
	if err != nil {
		return nil, badInputf("filter: %w", err)
	}
	return f, nil
}

func match(f *filter.Filter, in *event.Reader, out *bufio.Writer) error {
	for {
		e, err := in.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if _, ok := errors.AsType[*event.LineError](err); ok {
			return badInput{err}
		}
		if err == nil && f.Match(e, nil) {
			_, err = out.Write(append(e.AppendJSON(out.AvailableBuffer()), '\n'))
		}
		if err != nil {
			return err
		}
	}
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
