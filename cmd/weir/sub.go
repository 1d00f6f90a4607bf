package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity/home"
)

// A subRun is one run of `weir sub`.
type subRun struct {
	*globals
	count         int64
	idle, timeout duration
	times         subTimes
	durable       string
	current       currentFlags
	signed, meta  bool
	spam          client.Spam
	pattern       patternFlags
	decrypt       decryption
	exec          execFlags
	reply         replyFlags
	dead          deadFlags
	group         groupFlags

	printed      atomic.Int64
	ackDue       time.Time
	held         heldNotes
	payloadNoted bool
	worker       *worker
	lines        sync.Mutex // for jobs that are made into lines at the same time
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

` + currentHelp + `
` + execHelp + `
` + replyHelp + `
` + groupHelp + `
` + timesHelp + `
A relay marks the events that look like spam, or holds them until they are released.
--spam mark takes marked events, drop leaves them out, and all also takes held ones.
What is left out is counted on standard error, in lines that start with "held", and
is no failure. A held event comes once it is released, unless it came before.
--meta prints {"type", "publisher", "name", "time", "event"}, and "suspect" with the
reason on a marked or held event. A signed line cannot carry that, so --meta
cannot go with --signed. A device's event also has "custodian" and "custodian_name",
the relay that signed for it, and "payload", in base64, if it sent no JSON object.

` + patternHelp + `
With a pattern, FILTER applies to every step.`,
		Example: `  weir sub quake 'mag >= 4.5'
  weir sub quake "place LIKE '%Alaska' AND depth < 10" --count 10 --signed
  weir sub gauge "river = 'Tay'" --current
  weir sub quake 'mag >= 4.5' --durable pager
  weir sub quake 'mag >= 4.5' --durable pager --exec ./page.sh
  weir sub order --group packers --exec ./pack.sh --parallel 4
  weir sub order --group packers --dead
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
			if err := s.checkOutput(cmd); err != nil {
				return err
			}
			if err := s.current.check(cmd); err != nil {
				return err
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
			kept := s.durable != "" || s.group.name != ""
			if err := cmp.Or(s.group.check(cmd), s.exec.check(cmd, kept), s.reply.check(cmd), s.dead.check(cmd, kept)); err != nil {
				return err
			}
			if s.group.create || s.group.backlog || s.group.remove || s.group.name != "" && s.dead.given() {
				return s.manageGroup(eventType, filterText, f)
			}
			if s.dead.given() {
				return s.manageDurable(eventType, filterText, f)
			}
			return s.runUntilSignal(eventType, filterText)
		},
	}
	cmd.Flags().Int64Var(&s.count, "count", 0, "exit after `N` events, or matches of a pattern")
	cmd.Flags().Var(&s.idle, "idle", "exit after this long with no event, while connected and caught up")
	cmd.Flags().StringVar(&s.durable, "durable", "", "save the position under this `NAME` in the home, and resume from it")
	s.registerOutput(cmd)
	s.current.register(cmd)
	s.exec.register(cmd)
	s.reply.register(cmd)
	s.group.register(cmd)
	s.dead.register(cmd)
	s.times.register(cmd)
	s.pattern.register(cmd)
	timeoutFlag(cmd, &s.timeout)
	g.registerOIDC(cmd, &s.timeout)
	return cmd
}

// registerOutput adds the flags that sub shares with get.
func (s *subRun) registerOutput(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&s.signed, "signed", false, "print each event with its publisher and a proof that weir verify checks")
	cmd.Flags().BoolVar(&s.meta, "meta", false, "print each event with its type, publisher and time, and why it is suspect if it is")
	cmd.Flags().TextVar(&s.spam, "spam", client.SpamMark, "a `CHOICE` about suspect events: mark takes marked ones, drop takes none, all takes held ones too")
	s.decrypt.register(cmd)
}

func (s *subRun) checkOutput(cmd *cobra.Command) error {
	if s.meta && s.signed {
		return badInputf("a signed line has the type, publisher and time already, and nothing that the publisher did not sign; choose --signed or --meta")
	}
	return s.decrypt.parse(cmd, s.globals, s.signed)
}

func (s *subRun) runUntilSignal(eventType, filterText string) error {
	defer s.held.flush()
	ctx := untilSignal()
	done := make(chan error, 2)
	go func() {
		err := s.run(ctx, eventType, filterText)
		if errors.Is(err, errInterrupted) && !s.current.only {
			err = nil // a signal is the usual way to stop
		}
		done <- err
	}()
	if s.exec.command == "" { // a command has its own grace
		context.AfterFunc(ctx, func() {
			time.Sleep(flushGrace)
			done <- errors.New("interrupted while nothing read the output, whose last events are lost")
		})
	}
	return <-done
}

func (s *subRun) run(ctx context.Context, eventType, filterText string) error {
	w := &watchdog{idle: s.idle, timeout: s.timeout}
	s.worker = &worker{subRun: s, stop: ctx, watchdog: w, shell: shell{command: s.exec.command}}
	c, err := s.dial(ctx, s.timeout, w.notify)
	if err != nil {
		return err
	}
	defer c.Close()
	s.reply.client = c
	subscribing, stop := s.timeout.bound(ctx)
	defer stop()
	begin := s.subscribe
	if s.pattern.given {
		begin = s.watch
	} else if s.group.name != "" {
		begin = s.join
	}
	if s.current.first || s.current.only {
		begin = s.readValues
	}
	printAll, caughtUp, err := begin(subscribing, c, eventType, filterText, w)
	if err != nil {
		return s.timeout.explain(err)
	}
	if !s.current.only {
		note("subscribed to %s", eventType)
	}
	if s.decrypt.wanted && (filterText != "" || s.pattern.given) {
		note("Filters see only clear fields: one that needs a sealed field never matches.")
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watching.Go(func() { cancel(w.run(ctx, c, caughtUp)) })
	// Output to a terminal or a pipe may end up on the line that progress uses.
	if info, err := os.Stdout.Stat(); err == nil && info.Mode().IsRegular() && s.exec.command == "" {
		defer showProgress(&s.printed, "received")()
	}
	end, err := s.worker.begin(ctx, cancel)
	if err == nil {
		err = printAll(ctx, bufio.NewWriterSize(os.Stdout, bufferSize))
	}
	end()
	return s.worker.conclude(err)
}
