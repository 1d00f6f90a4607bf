package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity/home"
)

const (
	ackEvery = 100 * time.Millisecond
)

// A subRun is one run of `weir sub`.
type subRun struct {
	*globals
	count         int64
	idle, timeout duration
	times         subTimes
	durable       string
	signed, meta  bool
	spam          client.Spam
	pattern       patternFlags
	decrypt       decryption

	printed atomic.Int64
	ackDue  time.Time
	held    heldNotes
}

func subCommand(g *globals) *cobra.Command {
	s := &subRun{globals: g}
	cmd := &cobra.Command{
		Use:   "sub TYPE [FILTER]",
		Short: "Print the events that match a filter, as they are published",
		Long: `Print each matching event's JSON, one a line, once its signature is verified. A line
that starts with "subscribed" on standard error says when that begins. sub
reconnects by itself, and reports a gap wherever it may have missed events.
A filter is an SQL WHERE clause. Leaving it out needs a wide grant.
If nothing matches because an attribute is absent or of another type, a line that
starts with "hint" says so.

For a type that the relay retains, --durable goes on from where the last run with
that name stopped, and --since starts in the past. Neither misses events in an outage.
--idle starts to count once the past has been read.

` + timesHelp + `
A relay marks the events that look like spam, or holds them until they are released.
--spam mark takes marked events, drop leaves them out, and all also takes held ones.
What is left out is counted on standard error, in lines that start with "held", and
is no failure. A held event comes once it is released, unless it came before.
--meta prints {"type", "publisher", "name", "time", "event"}, and "suspect" with the
reason on a marked or held event. A signed line has no place for that, so --meta
cannot go with --signed.

` + patternHelp + `
With a pattern, FILTER applies to every step.`,
		Example: `  weir sub quake 'mag >= 4.5'
  weir sub quake "place LIKE '%Alaska' AND depth < 10" --count 10 --signed
  weir sub quake 'mag >= 4.5' --durable pager
  weir sub quake 'mag >= 4.5' --since 2026-03-01 --until 2026-03-02 --pace 60
  weir sub quake 'mag >= 4.5' --spam all --meta
  weir sub visit "ward = 'north'" --decrypt -i key.txt
  weir sub audit --pattern "(alarm = 'failed login') FOLLOWED BY (operation = 'file change') WITHIN 10s BY host"`,
		Args: s.decrypt.checkArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			eventType, filterText := args[0], cmp.Or(args[1:]...)
			if err := event.CheckType(eventType); err != nil && eventType != event.AnyType {
				return badInput{err}
			}
			f, err := parseFilter(filterText)
			if err != nil {
				return err
			}
			if err := s.checkPattern(cmd, eventType, f); err != nil {
				return err
			}
			if err := s.decrypt.parse(cmd, g, s.signed); err != nil {
				return err
			}
			if s.meta && s.signed {
				return badInputf("a signed line has the type, publisher and time already, and nothing that the publisher did not sign; choose --signed or --meta")
			}
			if err := s.times.check(cmd, s.durable); err != nil {
				return err
			}
			if s.count < 0 {
				return badInputf("--count cannot be negative")
			}
			if err := home.CheckCursorName(s.durable); err != nil && cmd.Flags().Changed("durable") {
				return badInput{err}
			}
			return s.runUntilSignal(eventType, filterText)
		},
	}
	cmd.Flags().Int64Var(&s.count, "count", 0, "exit after `N` events, or matches of a pattern")
	cmd.Flags().Var(&s.idle, "idle", "exit after this long with no event, while connected and caught up")
	cmd.Flags().BoolVar(&s.signed, "signed", false, "print each event with its publisher and a proof that weir verify checks")
	cmd.Flags().BoolVar(&s.meta, "meta", false, "print each event with its type, publisher and time, and why it is suspect if it is")
	cmd.Flags().TextVar(&s.spam, "spam", client.SpamMark, "which suspect events to take, as a `CHOICE` of mark, drop or all")
	cmd.Flags().StringVar(&s.durable, "durable", "", "keep the place under this `NAME` in the home, and go on from there")
	s.times.register(cmd)
	s.pattern.register(cmd)
	s.decrypt.register(cmd)
	timeoutFlag(cmd, &s.timeout)
	g.registerOIDC(cmd, &s.timeout)
	return cmd
}

func (s *subRun) runUntilSignal(eventType, filterText string) error {
	defer s.held.flush()
	ctx := untilSignal()
	done := make(chan error, 2)
	go func() {
		err := s.run(ctx, eventType, filterText)
		if errors.Is(err, errInterrupted) {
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

func (s *subRun) run(ctx context.Context, eventType, filterText string) error {
	w := &watchdog{idle: s.idle, timeout: s.timeout}
	c, err := s.dial(ctx, s.timeout, w.notify)
	if err != nil {
		return err
	}
	defer c.Close()
	subscribing, stop := s.timeout.bound(ctx)
	defer stop()
	begin := s.subscribe
	if s.pattern.given {
		begin = s.watch
	}
	printAll, caughtUp, err := begin(subscribing, c, eventType, filterText, w)
	if err != nil {
		return s.timeout.explain(err)
	}
	note("subscribed to %s", eventType)
	if s.decrypt.wanted && (filterText != "" || s.pattern.given) {
		note("Filters see only clear fields: one that needs a sealed field never matches.")
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watching.Go(func() { cancel(w.run(ctx, c, caughtUp)) })
	// Output to a terminal or a pipe may end up on the line that progress uses.
	if info, err := os.Stdout.Stat(); err == nil && info.Mode().IsRegular() {
		defer showProgress(&s.printed, "received")()
	}
	return printAll(ctx, bufio.NewWriterSize(os.Stdout, bufferSize))
}

// A printer writes out a subscription until it ends, and closes it.
type printer func(context.Context, *bufio.Writer) error

func (s *subRun) subscribe(ctx context.Context, c *client.Client, eventType, filterText string, w *watchdog) (_ printer, caughtUp func() bool, err error) {
	var sub *client.Subscription
	if from, stored := s.times.from(s.durable); stored {
		from.Spam = s.spam
		sub, err = c.Follow(ctx, eventType, filterText, from)
	} else {
		sub, err = c.SubscribeWith(ctx, eventType, filterText, client.SubscribeOptions{Until: from.Until, Spam: s.spam})
	}
	return func(ctx context.Context, out *bufio.Writer) error {
		defer sub.Close()
		err := whyEnded(ctx, s.print(ctx, sub, out, w))
		// A writer that has failed once keeps failing, so the cursor passes only what is written.
		if flushErr := out.Flush(); flushErr != nil {
			return flushErr
		}
		return cmp.Or(sub.Ack(), err, s.decrypt.conclude())
	}, sub.CaughtUp, err
}

// whyEnded puts the watchdog's reason in place of a cancellation. Idleness is no error.
func whyEnded(ctx context.Context, err error) error {
	if !errors.Is(err, context.Canceled) {
		return err
	}
	cause := context.Cause(ctx)
	if _, timedOut := errors.AsType[*client.Refusal](cause); timedOut {
		return cause
	}
	if errors.Is(cause, errIdle) {
		return nil
	}
	return errInterrupted
}

// next is sub.Next, where all that came before has been written out. It saves a durable
// subscription's place within ackEvery, and no more often.
func (s *subRun) next(ctx context.Context, sub *client.Subscription) (client.Message, error) {
	if s.durable == "" {
		return sub.Next(ctx)
	}
	if !s.ackDue.IsZero() {
		soon, cancel := context.WithDeadline(ctx, s.ackDue)
		defer cancel()
		if m, err := sub.Next(soon); !errors.Is(err, context.DeadlineExceeded) {
			return m, err
		}
		if err := sub.Ack(); err != nil {
			return client.Message{}, err
		}
	}
	m, err := sub.Next(ctx)
	s.ackDue = time.Now().Add(ackEvery)
	return m, err
}

func (s *subRun) print(ctx context.Context, sub *client.Subscription, out *bufio.Writer, w *watchdog) error {
	for s.count == 0 || s.printed.Load() < s.count {
		var (
			m   client.Message
			err error
		)
		if sub.Buffered() > 0 {
			m, err = sub.Next(ctx)
		} else {
			if err := out.Flush(); err != nil {
				return err
			}
			w.setWaiting(true)
			m, err = s.next(ctx, sub)
			w.setWaiting(false)
		}
		if errors.Is(err, client.ErrGap) {
			s.noteGap(err)
			continue
		}
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil && !s.decrypt.open(&m) {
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
