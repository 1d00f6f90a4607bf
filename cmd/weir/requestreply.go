package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
)

const replyHelp = `--reply answers each event of weir pub --request with CMD's output, if CMD exits 0. One
JSON object is sent as it is, no output as {}, and other text as {"text": "..."}.
Replying needs no grant to publish.
`

// maxOutput leaves room for the largest event as indented JSON.
const maxOutput = 16 * event.MaxSize

// replyFlags say whether a command's output answers requests.
type replyFlags struct {
	wanted bool
	client *client.Client // once it is connected
}

func (f *replyFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.wanted, "reply", false, "answer each request with the output of --exec")
}

func (f *replyFlags) check(cmd *cobra.Command) error {
	switch {
	case !cmd.Flags().Changed("exec"):
		return needs(cmd, "exec", "reply")
	case f.wanted && cmd.Flags().Changed("pattern"):
		return badInputf("--reply answers one event, and a match of --pattern has several; use a filter, or leave out --reply")
	}
	return nil
}

// answer runs the command for a request, and replies with its output. A reply that is not taken
// leaves the job done, since running the command again would not help.
func (s *subRun) answer(stop context.Context, sh *shell, j job, input []byte, attempt int) error {
	var output boundedOutput
	if err := sh.run(stop, input, j.environment(attempt), &output); err != nil {
		return err
	}
	e, err := output.event()
	if err != nil {
		return jobFailure{fmt.Errorf("its output cannot be a reply: %w", err)}
	}
	// A command that has finished at a signal still gets a moment for its reply.
	graced, end := withGrace(stop, answerGrace)
	defer end()
	ctx, cancel := s.timeout.bound(graced)
	defer cancel()
	if err := s.reply.client.Reply(ctx, *j.last(), e); err != nil {
		note("no reply to %s was sent: %v", j.id(), s.timeout.explain(err))
	}
	return nil
}

// A boundedOutput keeps one byte more than maxOutput, and lets the command write on.
type boundedOutput struct{ kept []byte }

func (o *boundedOutput) Write(p []byte) (int, error) {
	o.kept = append(o.kept, p[:min(len(p), maxOutput+1-len(o.kept))]...)
	return len(p), nil
}

// event returns the output as a reply.
func (o *boundedOutput) event() (event.Event, error) {
	if len(o.kept) > maxOutput {
		return event.Event{}, fmt.Errorf("%w: the limit is 256 KiB; print less, or a link to the bulk of it", event.ErrTooLarge)
	}
	trimmed := bytes.TrimSpace(bytes.TrimPrefix(o.kept, []byte("\ufeff")))
	if len(trimmed) == 0 {
		return event.Event{}, nil
	}
	if e, err := event.ParseJSON(trimmed); err == nil || trimmed[0] == '{' && errors.Is(err, event.ErrTooLarge) {
		return e, err
	}
	if !utf8.Valid(o.kept) {
		return event.New(map[string]event.Value{"base64": event.String(base64.StdEncoding.EncodeToString(o.kept))})
	}
	return event.New(map[string]event.Value{"text": event.String(strings.TrimRight(string(o.kept), "\r\n"))})
}
