package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
)

const currentHelp = `For a type with a key, --current first prints the current values that match, then a line
that starts with "caught up" on standard error, and goes on with no gap or repeat.
A deletion is a line that starts with "deleted" on standard error, or with --meta
a line of the output that has "deleted": true. --exec is not run for it.
`

var errIncomplete = errors.New("some values may be missing, for the reason above; run the command again once that has passed")

// currentFlags say whether a run reads current values.
type currentFlags struct {
	first bool // and then later events
	only  bool // as `weir get` does

	incomplete bool // there has been a gap
}

func (f *currentFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.first, "current", false, "start with the current values of a type that has a key")
}

func (f *currentFlags) check(cmd *cobra.Command) error {
	for _, other := range []string{"durable", "group", "since", "pace", "pattern"} {
		if f.first && cmd.Flags().Changed(other) {
			return badInputf("--current gives the values of now and then the changes to them, so it cannot go with --%s; leave one out", other)
		}
	}
	return nil
}

func getCommand(g *globals) *cobra.Command {
	s := &subRun{globals: g, current: currentFlags{only: true}}
	cmd := &cobra.Command{
		Use:   "get TYPE [FILTER]",
		Short: "Print the current values that match a filter",
		Long: `Print the latest event for each key of a type, one a line, once its signature is
verified. The type needs a key in the relay's policy. The filter is an SQL WHERE clause,
and sees only those latest events. Leaving it out needs a wide grant.

The exit status is 0 also if nothing matches. If values may be missing, as when a relay
that keeps some is out of reach, get prints what it has, reports a gap, and exits 1.
Values that are held as suspect are counted on standard error, and are no failure.`,
		Example: `  weir get gauge "station = 'perth'"
  weir get gauge 'level > 3' --meta`,
		Args: s.decrypt.checkArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			eventType, filterText := args[0], cmp.Or(args[1:]...)
			if err := event.CheckType(eventType); err != nil {
				return badInput{err}
			}
			if _, err := parseFilter(filterText); err != nil {
				return err
			}
			if err := s.checkOutput(cmd); err != nil {
				return err
			}
			return s.runUntilSignal(eventType, filterText)
		},
	}
	s.registerOutput(cmd)
	timeoutFlag(cmd, &s.timeout)
	g.registerOIDC(cmd, &s.timeout)
	return cmd
}

// readValues is subscribe for get and for sub --current.
func (s *subRun) readValues(ctx context.Context, c *client.Client, eventType, filterText string, w *watchdog) (_ printer, caughtUp func() bool, err error) {
	var sub *client.Subscription
	if s.current.only {
		sub, err = c.ReadValues(ctx, eventType, filterText, s.spam)
	} else {
		sub, err = c.Follow(ctx, eventType, filterText, client.From{Current: true, Until: s.times.until.Time, Spam: s.spam})
	}
	return func(ctx context.Context, out *bufio.Writer) error {
		defer sub.Close()
		sub.OnCaughtUp(func() {
			if s.current.first && out.Flush() == nil { // the last flush reports a failure
				s.held.flush()
				note("caught up, after %s", plural(s.printed.Load(), "current value", "current values"))
			}
		})
		if s.exec.command != "" {
			return s.worker.follow(ctx, sub)
		}
		err := whyEnded(ctx, s.print(ctx, sub, out, w))
		if err == nil && s.current.only && s.current.incomplete {
			err = errIncomplete
		}
		return cmp.Or(out.Flush(), err, s.decrypt.conclude())
	}, sub.CaughtUp, err
}

func noteDeletion(m *client.Message) {
	note("deleted: %s, by %q", printable(string(m.Event.AppendJSON(nil))), m.Publisher.Name())
}
