package main

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/client/eventfile"
	"github.com/weir-relay/weir/client/pattern"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/hint"
)

func matchCommand(g *globals) *cobra.Command {
	var flags patternFlags
	var input inputFlags
	cmd := &cobra.Command{
		Use:   "match FILTER [FILE]",
		Short: "Print the events that match a filter, with no relay and no home",
		Long: `Print the events that match a filter, with no relay and no home.
If none does because an attribute is absent or of another type, a hint says so.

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
			in, err := input.open(args)
			if err != nil {
				return err
			}
			defer in.Close()
			out := bufio.NewWriterSize(os.Stdout, bufferSize)
			input.Wait = out.Flush // what has matched is not kept waiting for more input
			if p == nil {
				err = match(f, eventfile.Open(in, input.Options), out, newSurvey(f, args))
			} else {
				ctx := untilSignal()
				out.Reset(stdout)
				err = newPatternSearch(g, &flags, p, out, args).run(input.readUntil(ctx, in))
			}
			return cmp.Or(out.Flush(), err)
		},
	}
	flags.register(cmd)
	input.register(cmd)
	return cmd
}

func parseFilter(text string) (*filter.Filter, error) {
	f, err := filter.Parse(text)
	if err != nil {
		return nil, badInputf("filter: %w", err)
	}
	return f, nil
}

func match(f *filter.Filter, in eventfile.Reader, out *bufio.Writer, survey *hint.Survey) error {
	defer survey.Stop()
	for {
		e, err := readEvent(in)
		if errors.Is(err, io.EOF) {
			survey.Conclude()
			return nil
		}
		if err == nil {
			survey.Add(e)
		}
		if err == nil && f.Match(e, nil) {
			_, err = out.Write(append(e.AppendJSON(out.AvailableBuffer()), '\n'))
		}
		if err != nil {
			return err
		}
	}
}

// A patternSearch is one run of `weir match --pattern`.
type patternSearch struct {
	flags   *patternFlags
	pattern *pattern.Pattern
	matcher *pattern.Matcher[event.Event]
	out     *bufio.Writer
	surveys []*hint.Survey
	signers *lineSigners // nil unless a step names a signer

	read    uint64
	used    bool // some event was fit to be part of a match
	lossDue time.Time
}

func newPatternSearch(g *globals, flags *patternFlags, p *pattern.Pattern, out *bufio.Writer, args []string) *patternSearch {
	options := pattern.Options{Time: flags.time, Tolerance: time.Duration(flags.tolerance), Memory: int(flags.memory)}
	s := &patternSearch{flags: flags, pattern: p, matcher: pattern.NewMatcher[event.Event](p, options), out: out, surveys: surveySteps(p, args), lossDue: time.Now().Add(time.Second)}
	if slices.ContainsFunc(p.Filters(), (*filter.Filter).NamesSigner) {
		s.signers = newLineSigners(g)
	}
	return s
}

// run evaluates all that it has read, whatever ends the input.
func (s *patternSearch) run(in eventfile.Reader) error {
	var err error
	for err == nil {
		if err = s.add(in); err == nil {
			err = s.print(s.matcher.Newest())
		}
		if s.matcher.Lost() && time.Now().After(s.lossDue) {
			s.reportLosses()
		}
	}
	if err := s.print(pattern.End); err != nil {
		return err
	}
	unfit := s.matcher.Lost() && !s.used
	s.reportLosses()
	if !errors.Is(err, io.EOF) {
		return err
	}
	for _, step := range s.matcher.Unseen() {
		note("no event is the step %s", printable(step))
	}
	for _, survey := range s.surveys {
		survey.Conclude()
	}
	notePending(s.matcher.Pending())
	if unfit {
		return badInputf("no event has the attributes that the pattern needs")
	}
	return nil
}

func (s *patternSearch) add(in eventfile.Reader) error {
	e, err := readEvent(in)
	if err != nil {
		return err
	}
	s.read++
	input, enveloped := unwrap(e)
	var timed bool
	if enveloped {
		input.Time, timed = pattern.Instant(e.Get("time"))
		input.By = cmp.Or(s.signers.find(e.Get("proof").Text()), input.By)
	}
	switch {
	case !timed && s.flags.time == "":
		return badInputf("line %d: this event has no signed time; name the attribute that has its time, as in --time time", in.Line())
	case !enveloped && s.pattern.Typed():
		return badInputf("line %d: the pattern names types, and this event has none; leave them out, or read lines from `weir sub --signed`", in.Line())
	}
	for _, survey := range s.surveys {
		survey.Add(input.Event)
	}
	input.Tie = [3]uint64{uint64(input.Time), s.read}
	s.matcher.Add(&input, func() (event.Event, int) {
		s.used = true
		own, _ := event.Decode(bytes.Clone(input.Event.Bytes())) // the reader's events share their memory
		return own, len(own.Bytes())
	})
	return nil
}

// unwrap looks inside a line of a trace or of `sub --signed`. Any other is an event itself.
func unwrap(line event.Event) (_ pattern.Input, enveloped bool) {
	publisher, eventType := line.Get("publisher").Text(), line.Get("type").Text()
	var envelope struct {
		Event *event.Event `json:"event"`
	}
	if publisher == "" || eventType == "" || json.Unmarshal(line.AppendJSON(nil), &envelope) != nil || envelope.Event == nil {
		return pattern.Input{Event: line}, false
	}
	by := &filter.Signer{ID: publisher, Name: cmp.Or(line.Get("name").Text(), publisher)}
	return pattern.Input{Event: *envelope.Event, Type: eventType, By: by}, true
}

func (s *patternSearch) print(now int64) error {
	for match := s.matcher.Next(now); match != nil; match = s.matcher.Next(now) {
		err := writeArray(s.out, match, func(dst []byte, e *event.Event) ([]byte, error) { return e.AppendJSON(dst), nil })
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *patternSearch) reportLosses() {
	s.lossDue = time.Now().Add(time.Second)
	for _, loss := range s.matcher.Losses() {
		note("%v", &client.Gap{Events: loss.Events, Cause: loss.Cause})
	}
}
