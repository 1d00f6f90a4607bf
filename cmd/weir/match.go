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
	"github.com/weir-relay/weir/internal/textfile"
)

func matchCommand() *cobra.Command {
	var flags patternFlags
	cmd := &cobra.Command{
		Use:   "match FILTER [FILE]",
		Short: "Print the events that match a filter, with no relay and no home",
		Long: `Print the events that match a filter, with no relay and no home.

--pattern takes the place of FILTER. It reads events, whose time --time names, or
lines with a "time", "publisher", "type" and "event", as "weir sub --signed" prints.

` + patternHelp,
		Example: `  weir match "mag >= 4.5 AND place LIKE '%Ridge'" quakes.jsonl
  weir match --pattern '(mag >= 5) FOLLOWED BY (mag >= 3 AND mag < 5) WITHIN 1d BY place' --time time quakes.jsonl`,
		Args: func(cmd *cobra.Command, args []string) error {
			if !cmd.Flags().Changed("pattern") {
				return checkArgs(cmd, args)
			} else if len(args) > 1 {
				return errors.New("--pattern takes the place of FILTER; give one FILE at most, and put the whole pattern in quotes")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			p, err := flags.parse(cmd, event.AnyType)
			var f *filter.Filter
			if err == nil && p == nil {
				f, err = parseFilter(args[0])
				args = args[1:]
			}
			if err != nil {
				return err
			}
			in, err := openInput(args)
			if err != nil {
				return err
			}
			defer in.Close()
			out := bufio.NewWriterSize(os.Stdout, bufferSize)
			if p == nil {
				err = match(f, event.NewReader(flushFirst{in, out}), out)
			} else {
				err = newSearch(&flags, p, out).run(event.NewReader(textfile.Gunzip(flushFirst{interruptible(untilSignal(), in), out})))
			}
			return cmp.Or(out.Flush(), err)
		},
	}
	flags.register(cmd)
	return cmd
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
