package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"os"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
)

// flushGrace is how long a signal waits for whoever reads the output.
const flushGrace = 5 * time.Second

// A subscription is one run of `weir sub`.
type subscription struct {
	*globals
	count         int64
	idle, timeout duration
	signed        bool

	printed atomic.Int64
}

func subCommand(g *globals) *cobra.Command {
	s := &subscription{globals: g}
	cmd := &cobra.Command{
		Use:   "sub TYPE [FILTER]",
		Short: "Print the events that match a filter, as they are published",
		Long: `Print each matching event's JSON, one a line, once its signature is verified. A line
that starts with "subscribed" on standard error says when that begins. sub
reconnects by itself, and reports a gap wherever it may have missed events.
A filter is an SQL WHERE clause. Leaving it out needs a wide grant.`,
		Example: `  weir sub quake 'mag >= 4.5'
  weir sub quake "place LIKE '%Alaska' AND depth < 10" --count 10 --signed`,
		Args: checkArgs,
		RunE: func(_ *cobra.Command, args []string) error {
			eventType, filterText := args[0], cmp.Or(args[1:]...)
			if err := event.CheckType(eventType); err != nil && eventType != event.AnyType {
				return badInput{err}
			}
			if _, err := parseFilter(filterText); err != nil {
				return err
			}
			if s.count < 0 {
				return badInputf("--count cannot be negative")
			}
			return s.runUntilSignal(eventType, filterText)
		},
	}
	cmd.Flags().Int64Var(&s.count, "count", 0, "exit after `N` events")
	cmd.Flags().Var(&s.idle, "idle", "exit after this long with no event")
	cmd.Flags().BoolVar(&s.signed, "signed", false, "print each event with its publisher and a proof that weir verify checks")
	timeoutFlag(cmd, &s.timeout)
	return cmd
}

func (s *subscription) runUntilSignal(eventType, filterText string) error {
	ctx := untilSignal()
	done := make(chan error, 2)
	go func() {
		err := s.run(ctx, eventType, filterText)
		if ctx.Err() != nil {
			err = nil // a signal is the usual way to stop
		}
		done <- err
	}()
	context.AfterFunc(ctx, func() {
		time.Sleep(flushGrace)
		done <- errors.New("interrupted while nothing read the output, whose last events are lost")
	})
	return <-done
}

func (s *subscription) run(ctx context.Context, eventType, filterText string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	w := &watchdog{idle: s.idle, timeout: s.timeout, bark: cancel}
	c, err := s.dial(ctx, s.timeout, w.notify)
	if err != nil {
		return err
	}
	defer c.Close()
	subscribing, stop := s.timeout.bound(ctx)
	defer stop()
	sub, err := c.Subscribe(subscribing, eventType, filterText)
	if err != nil {
		return s.timeout.explain(err)
	}
	note("subscribed to %s", eventType)
	w.start()
	// Output to a terminal or a pipe may end up on the line that progress uses.
	if info, err := os.Stdout.Stat(); err == nil && info.Mode().IsRegular() {
		defer showProgress(&s.printed, "received")()
	}
	out := bufio.NewWriterSize(os.Stdout, bufferSize)
	err = s.print(ctx, sub, out, w)
	if errors.Is(err, context.Canceled) {
		err = context.Cause(ctx)
	}
	if errors.Is(err, errIdle) {
		err = nil
	}
	return cmp.Or(out.Flush(), err)
}

func (s *subscription) print(ctx context.Context, sub *client.Subscription, out *bufio.Writer, w *watchdog) error {
	for s.count == 0 || s.printed.Load() < s.count {
		waits := sub.Buffered() == 0
		if waits {
			if err := out.Flush(); err != nil {
				return err
			}
			w.setWaiting(true)
		}
		m, err := sub.Next(ctx)
		if waits {
			w.setWaiting(false)
		}
		if errors.Is(err, client.ErrGap) {
			note("%v", err)
			continue
		}
		if err == nil {
			err = s.write(out, &m)
		}
		if err != nil {
			return err
		}
		s.printed.Add(1)
	}
	return nil
}

func (s *subscription) write(out *bufio.Writer, m *client.Message) (err error) {
	var line []byte
	if !s.signed {
		line = m.Event.AppendJSON(out.AvailableBuffer())
	} else if line, err = m.MarshalJSON(); err != nil {
		return err
	}
	_, err = out.Write(append(line, '\n'))
	return err
}
