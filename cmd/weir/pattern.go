package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/client/pattern"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/async"
)

const patternHelp = `A pattern is steps, each a filter in brackets, and the time that they may take:
  (a = 1) FOLLOWED BY other.type(b = 2) 3 TIMES WITHIN 10s BY host, user
  ALL OF ((a = 1), ANY OF ((b = 2), (c = 3))) WITHIN 5m
  () NOT FOLLOWED BY () WITHIN 5m BY station
Each match is printed as a JSON array of its events. The matches of one BY value do
not overlap, and each takes the most recent events that will do.
NOT FOLLOWED BY comes last, and matches what is before it once the time has passed
with no such event. The third pattern gives the last reading of a station gone quiet.`

// patternFlags are what sub and match have in common.
type patternFlags struct {
	given      bool
	text, time string
	tolerance  duration
	memory     byteSize
}

func (f *patternFlags) register(cmd *cobra.Command) {
	f.tolerance, f.memory = duration(pattern.DefaultTolerance), pattern.DefaultMemory
	cmd.Flags().StringVar(&f.text, "pattern", "", "print the matches of this `PATTERN` across events")
	cmd.Flags().StringVar(&f.time, "time", "", "for --pattern, take each event's time from this `ATTR`: ISO 8601 with a zone, or a number since 1970 (default the signed time)")
	cmd.Flags().Var(&f.tolerance, "tolerance", "for --pattern, how far out of order events may come")
	cmd.Flags().Var(&f.memory, "memory", "for --pattern, the memory for events and partial matches")
}

// parse returns nil if there is no --pattern.
func (f *patternFlags) parse(cmd *cobra.Command, eventType string) (*pattern.Pattern, error) {
	f.given = cmd.Flags().Changed("pattern")
	if !f.given {
		return nil, needs(cmd, "pattern", "time", "tolerance", "memory")
	}
	p, err := pattern.Parse(f.text, eventType)
	if err != nil {
		return nil, badInputf("pattern: %w", err)
	}
	return p, nil
}

// writeArray writes a match as one line.
func writeArray[T any](out *bufio.Writer, match []T, appendJSON func([]byte, *T) ([]byte, error)) (err error) {
	line := append(out.AvailableBuffer(), '[')
	for i := range match {
		if line, err = appendJSON(line, &match[i]); err != nil {
			return err
		}
		line = append(line, ',')
	}
	_, err = out.Write(append(line[:len(line)-1], "]\n"...))
	return err
}

func (s *subRun) checkPattern(cmd *cobra.Command, eventType string, common *filter.Filter) error {
	p, err := s.pattern.parse(cmd, eventType)
	if p == nil {
		return err
	}
	if _, err := p.Routes(common); err != nil {
		return badInputf("pattern: %w", err)
	}
	return nil
}

// watch is to --pattern what subscribe is to a filter.
func (s *subRun) watch(ctx context.Context, c *client.Client, eventType, filterText string, w *watchdog) (_ printer, caughtUp func() bool, _ error) {
	from, _ := s.times.from("")
	pace := async.Pace{Speed: from.Pace}
	watch, err := c.Watch(ctx, eventType, s.pattern.text, client.WatchOptions{
		Filter: filterText, Time: s.pattern.time, Tolerance: cmp.Or(time.Duration(s.pattern.tolerance), -1), Memory: int(s.pattern.memory),
		Durable: s.durable, AutoAck: true, Since: from.Since, Start: from.Start, Until: from.Until,
		Spam: s.spam, Proofs: s.signed, Opener: s.decrypt.opener, OnEvents: func(int) { w.setWaiting(true) },
	})
	return func(ctx context.Context, out *bufio.Writer) error {
		w.setWaiting(true)
		for match, err := range watch.All(ctx) {
			if errors.Is(err, client.ErrGap) {
				s.noteGap(err)
				if errors.Is(err, client.ErrHeld) {
					w.setWaiting(true) // events came, though they were withheld
				}
				continue
			}
			w.setWaiting(false)
			if err == nil && !pace.Wait(ctx, match[len(match)-1].Time) {
				err = ctx.Err()
			}
			if err == nil {
				err = s.emit(out, match)
			}
			if err == nil && (s.exec.command != "" || s.counted()) {
				err = watch.Ack()
			}
			if match == nil && errors.Is(context.Cause(ctx), errIdle) {
				notePending(watch.Pending())
			}
			if err != nil || s.counted() {
				return whyEnded(ctx, err)
			}
			w.setWaiting(true)
		}
		notePending(watch.Pending())
		return nil
	}, watch.Settled, err
}

// notePending tells of the absences that a run has left open.
func notePending(n int) {
	if n > 0 {
		note("absences that are still open, and so no matches: %d", n)
	}
}
