package main

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client"
)

const execHelp = `--exec runs CMD in the shell for each event, with the line that sub would print on its
standard input. Its environment has WEIR_EVENT_ID, WEIR_TYPE, WEIR_PUBLISHER, WEIR_NAME,
WEIR_TIME, WEIR_SUSPECT and WEIR_ATTEMPT. With --durable or --group, an event is
acknowledged only when CMD exits 0, so use this and no pipe for work that must not be
lost. After --attempts it is set aside: --dead prints those that match FILTER, --retry
has them done again, and --discard deletes them.
`

const setAsideNote = "it is set aside, for --dead and --retry"

// execFlags say what to run for each job, and how often.
type execFlags struct {
	command  string
	attempts int

	attemptsGiven bool
}

func (f *execFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.command, "exec", "", "run this `CMD` for each event, and acknowledge the event when it exits 0")
	cmd.Flags().IntVar(&f.attempts, "attempts", 5, "set an event aside after `N` failed attempts; without --durable or --group the default is one")
}

// check is told whether anything keeps the jobs that are not done.
func (f *execFlags) check(cmd *cobra.Command, kept bool) error {
	given := cmd.Flags().Changed
	f.attemptsGiven = given("attempts")
	switch {
	case given("exec") && strings.TrimSpace(f.command) == "":
		return badInputf("--exec is empty, which would acknowledge every event and do nothing; give a command")
	case f.attempts < 1:
		return badInputf("--attempts must be 1 or more")
	case !given("exec") && !given("group"):
		return needs(cmd, "exec", "attempts")
	case !kept && !f.attemptsGiven:
		f.attempts = 1
	}
	return nil
}

// A job is an event, or a match of a pattern.
type job struct {
	messages []client.Message // a sealed one is opened at each attempt
	match    bool
	opened   bool // they came from a Watch, which opens them itself
}

func eventJob(m client.Message) job { return job{messages: []client.Message{m}} }

// last returns the event that the environment tells of.
func (j job) last() *client.Message { return &j.messages[len(j.messages)-1] }

func (j job) id() string {
	if !j.match {
		return j.last().ID()
	}
	var ids []byte
	for _, m := range j.messages {
		ids = append(ids, m.ID()...)
	}
	sum := sha256.Sum256(ids)
	return hex.EncodeToString(sum[:16])
}

// environment has nothing of an event's content, and only values that are short and checked.
// Each is always set, so that none is inherited from a worker that started this one.
func (j job) environment(attempt int) []string {
	m := j.last()
	return []string{
		"WEIR_EVENT_ID=" + j.id(),
		"WEIR_TYPE=" + m.Type,
		"WEIR_PUBLISHER=" + m.Publisher.Signer().ID,
		"WEIR_NAME=" + m.Publisher.Name(),
		"WEIR_TIME=" + m.Time.UTC().Format(time.RFC3339Nano),
		"WEIR_SUSPECT=" + m.Suspect(),
		"WEIR_ATTEMPT=" + strconv.Itoa(attempt),
	}
}

// appendJob adds the line that sub prints for a job. An event that does not open is a jobFailure.
func (s *subRun) appendJob(dst []byte, j job) (_ []byte, err error) {
	s.lines.Lock()
	defer s.lines.Unlock()
	if j.match {
		dst = append(dst, '[')
	}
	for _, m := range j.messages {
		if s.decrypt.opener != nil && !j.opened {
			if m.Event, err = s.decrypt.opener.Open(m); err != nil {
				return nil, jobFailure{err}
			}
		}
		if dst, err = s.appendMessage(dst, &m); err != nil {
			return nil, err
		}
		dst = append(dst, ',')
	}
	dst = dst[:len(dst)-1]
	if j.match {
		dst = append(dst, ']')
	}
	return append(dst, '\n'), nil
}

// attempt tries a job once. Without --exec, that is to print it.
func (s *subRun) attempt(stop context.Context, sh *shell, j job, number int) error {
	line, err := s.appendJob(nil, j)
	if err != nil {
		return err
	}
	if s.exec.command == "" {
		_, err := stdout.Write(line)
		return err
	}
	if s.reply.wanted && j.last().IsRequest() {
		return s.answer(stop, sh, j, line, number)
	}
	return sh.run(stop, line, j.environment(number), os.Stdout)
}

func noteFailure(j job, attempt int, err error, outcome string) {
	note("attempt %d at %s failed: %s; %s", attempt, j.id(), printable(err.Error()), outcome)
}
