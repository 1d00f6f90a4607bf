package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/lru"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	// An answer stands for later lines about the same publisher and type for answerLife. Input
	// can be a pipe that outlasts a report.
	answerLife        = time.Minute
	rememberedAnswers = 10_000
	// A connection that has been idle for longer than reuseWithin may have been dropped.
	reuseWithin = time.Second
)

func spamReportCommand(g *globals) *cobra.Command {
	return withSession(g, &cobra.Command{
		Use:   "report [FILE]",
		Short: "Report events that you received as spam",
		Long: `Report the events in FILE or standard input, as "weir sub --signed" printed them. One is
enough for each publisher and type. A faulty line is named, and the rest are still reported.

Once the subscribers of three sponsors have reported a stranger, the relay at which it
publishes holds its next events of that type for review. If the publisher is not a stranger, the
operator is only told. All who came by one invite, delegate or other organisation are one sponsor.
That relay's operator learns who has reported. The publisher does not.`,
		Example: "  weir spam report junk.jsonl\n  weir sub chat \"text LIKE '%bargain.example%'\" --signed | weir spam report",
	}, func(s *session, args []string) error {
		in, err := openEvents(args)
		if err != nil {
			return err
		}
		defer in.Close()
		r := &spamReporter{session: s}
		r.answers = lru.NewShared[reportSubject, reportAnswer](rememberedAnswers)
		defer r.hangUp()
		// Connecting tells the home of the roots that the relay has come to trust.
		if err := retry(s.timeout, r.connect); err != nil {
			return err
		}
		if r.verifier, err = client.OpenVerifier(s.home.Dir()); err != nil {
			return err
		}
		return r.reportAll(in)
	})
}

// A spamReporter reports lines, with as few calls and connections as it can.
type spamReporter struct {
	*session
	verifier *client.Verifier
	answers  lru.Shared[reportSubject, reportAnswer]

	conn     *adminclient.Conn // nil while the relay cannot be reached
	lastUsed time.Time

	reported, refused, unreadable int
}

type reportSubject struct {
	publisher identity.ID
	eventType string
}

// A reportAnswer is what the relay last said of a subject.
type reportAnswer struct {
	refusal    *wire.Refusal
	at, signed time.Time // of the answer, and of the event
}

// A reportOutcome is what --json prints for each event.
type reportOutcome struct {
	Line      int         `json:"line"`
	Reported  bool        `json:"reported"`
	Publisher identity.ID `json:"publisher,omitzero"`
	Name      string      `json:"name,omitempty"`
	Type      string      `json:"type,omitempty"`
	Reason    string      `json:"reason,omitempty"`
	Message   string      `json:"message,omitempty"`
}

func (r *spamReporter) reportAll(in io.Reader) error {
	for object, err := range signedObjects(in) {
		if err == nil {
			err = r.reportLine(object)
		}
		if _, bad := errors.AsType[badInput](err); bad {
			r.unreadable++
			note("%s", printable(err.Error()))
		} else if err != nil {
			return err
		}
	}
	tally := events(r.reported) + " reported"
	switch {
	case r.refused > 0:
		return summaryError{exitRefused, fmt.Sprintf("%d refused, %d unreadable, %s", r.refused, r.unreadable, tally)}
	case r.unreadable > 0:
		return summaryError{exitUsage, fmt.Sprintf("%d unreadable, %s", r.unreadable, tally)}
	case r.reported == 0:
		return badInputf("the input has no signed events; they come from `weir sub --signed`")
	default:
		note("%s", tally)
		return nil
	}
}

func (r *spamReporter) reportLine(object signedObject) error {
	outcome := reportOutcome{Line: object.line}
	m, err := r.verifier.Verify(object.text)
	if refusal, ok := errors.AsType[*client.Refusal](err); ok {
		outcome.Reason, outcome.Message = refusal.Reason, refusal.Message
	} else if err != nil {
		return badInputf("line %d: %w", object.line, err)
	} else {
		outcome.Publisher, outcome.Name, outcome.Type = m.Publisher.ID(), m.Publisher.Name(), m.Type
		refusal, err := r.answer(m, object.text)
		if err != nil {
			return err
		}
		if refusal != nil {
			outcome.Reason, outcome.Message = string(refusal.Reason), refusal.Message
		}
		outcome.Reported = refusal == nil
	}
	if outcome.Reported {
		r.reported++
	} else {
		r.refused++
		note("line %d: %s", object.line, printable(outcome.Reason+": "+outcome.Message))
	}
	if r.json {
		return printJSON(outcome)
	}
	return nil
}

// answer returns what the relay says of one event. Its error is for a relay that can no longer be used.
func (r *spamReporter) answer(m client.Message, line []byte) (*wire.Refusal, error) {
	subject := reportSubject{m.Publisher.ID(), m.Type}
	if last, known := r.answers.Get(subject); known && last.standsFor(m) {
		return last.refusal, nil
	}
	var complaint admin.SpamComplaint
	if err := json.Unmarshal(line, &complaint); err != nil {
		return nil, err
	}
	err := retry(r.timeout, func(ctx context.Context) error { return r.send(ctx, complaint) })
	refusal, refused := errors.AsType[*wire.Refusal](err)
	if err != nil && (!refused || r.conn == nil) {
		return nil, err
	}
	if err == nil {
		note("%s", printable(fmt.Sprintf("Reported %s for %s.", partyOf(m.Publisher.Name(), subject.publisher), m.Type)))
	}
	r.answers.Add(subject, reportAnswer{refusal, time.Now(), m.Time})
	return refusal, nil
}

// standsFor reports whether the relay would say the same of another event of that subject.
func (a reportAnswer) standsFor(m client.Message) bool {
	switch {
	case time.Since(a.at) > answerLife:
		return false
	case a.refusal == nil:
		return true
	case a.refusal.Reason == wire.Stale:
		return !m.Time.After(a.signed)
	default:
		return a.refusal.Reason != wire.NotGranted // a grant can cover one event and not another
	}
}

func (r *spamReporter) send(ctx context.Context, complaint admin.SpamComplaint) error {
	if err := r.connect(ctx); err != nil {
		return err
	}
	_, err := adminclient.Do(ctx, r.conn, admin.SpamReport, complaint)
	r.lastUsed = time.Now()
	if refusal, ok := errors.AsType[*wire.Refusal](err); ok && refusal.Reason == wire.Unavailable {
		r.lastUsed = time.Time{} // the connection may be what failed
	}
	return err
}

func (r *spamReporter) connect(ctx context.Context) (err error) {
	if time.Since(r.lastUsed) < reuseWithin {
		return nil
	}
	r.hangUp()
	if r.conn, err = adminclient.Dial(ctx, r.address, r.home, r.id); err == nil {
		r.lastUsed = time.Now()
	}
	return err
}

func (r *spamReporter) hangUp() {
	if r.conn != nil {
		r.conn.Close()
	}
}
