package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
)

// A subscription is one run of `weir sub`.
type subscription struct {
	*globals
	count         int
	idle, timeout duration
	signed        bool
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
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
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
			err := s.run(cmd.Context(), eventType, filterText)
			if cmd.Context().Err() != nil {
				return nil // an interrupt is the usual way to stop
			}
			return err
		},
	}
	cmd.Flags().IntVar(&s.count, "count", 0, "exit after `N` events")
	cmd.Flags().Var(&s.idle, "idle", "exit after this long with no event")
	cmd.Flags().BoolVar(&s.signed, "signed", false, "print each event with its publisher and a proof that weir verify checks")
	timeoutFlag(cmd, &s.timeout)
	return cmd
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
	for printed := 0; s.count == 0 || printed < s.count; {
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
		printed++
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

var errIdle = errors.New("idle")

// A watchdog ends a subscription after --idle without an event or --timeout without
// a relay. Neither an outage nor a slow reader of the output counts as idle.
type watchdog struct {
	retries
	idle, timeout duration
	bark          context.CancelCauseFunc

	mu      sync.Mutex
	timer   *time.Timer // nil until the subscription begins
	outage  error
	waiting bool
}

func (w *watchdog) start() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(time.Hour, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.outage != nil {
			w.bark(w.timeout.explain(fmt.Errorf("%w: %w", w.outage, context.DeadlineExceeded)))
		} else if w.waiting && w.idle > 0 {
			w.bark(errIdle)
		}
	})
	w.outage = nil
	w.rearm()
}

func (w *watchdog) notify(err error) {
	w.retries.notify(err)
	w.mu.Lock()
	defer w.mu.Unlock()
	changed := (err == nil) != (w.outage == nil)
	if w.outage = err; changed && w.timer != nil {
		w.rearm()
	}
}

func (w *watchdog) setWaiting(waiting bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waiting = waiting; w.outage == nil && w.idle > 0 {
		w.rearm()
	}
}

func (w *watchdog) rearm() {
	switch {
	case w.outage != nil && w.timeout > 0:
		w.timer.Reset(time.Duration(w.timeout))
	case w.outage == nil && w.waiting && w.idle > 0:
		w.timer.Reset(time.Duration(w.idle))
	default:
		w.timer.Stop()
	}
}
