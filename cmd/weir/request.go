package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/client/eventfile"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/schema"
)

const requestHelp = `--request prints the first reply to each event, in the order of the input, and exits 1
if none comes within --timeout. That does not say whether anybody subscribes. A
request can be answered for two minutes, as by weir sub --exec CMD --reply.
`

const (
	// So many requests wait for replies at once: few at first, and more while replies come quickly.
	// Otherwise those at the back of a slow replier's queue would run out of time there.
	firstAsked, maxAsked = 4, 64
	quickReply           = client.ReplyWindow / 4
)

// requestFlags say whether pub waits for replies, and how it prints them.
type requestFlags struct{ wanted, meta bool }

func (f *requestFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.wanted, "request", false, "print the first reply to each event")
	cmd.Flags().BoolVar(&f.meta, "meta", false, "print each reply with its type, who sent it and when")
}

func (f *requestFlags) check(cmd *cobra.Command, otherForm bool) error {
	if !f.wanted {
		return needs(cmd, "request", "meta")
	}
	if otherForm {
		return badInputf("--request goes with neither --atomic nor --delete; run them as commands of their own")
	}
	return nil
}

// An asked is one event of the input: waiting for its reply, or with why it never left.
type asked struct {
	line    int
	at      time.Time
	replies *client.Replies
	err     error
}

// ask is `weir pub --request`.
func (p *pubRun) ask(ctx context.Context, in *os.File) error {
	cfg, err := p.clientConfig()
	var c *client.Client
	if err == nil {
		c, err = p.connect(ctx, cfg)
	}
	if err != nil {
		p.printRefusal(0, err)
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer func() {
		stop()
		_ = c.Shutdown(ctx) // it sends no more, and each failure that matters has been printed
	}()
	if p.sealer, err = p.sealing.sealer(c); err != nil {
		return err
	}
	if p.input.Schema == nil {
		p.input.Schema = func(names []string) ([]schema.Column, error) { return p.askSchema(ctx, c, cfg, names) }
	}
	turns, requests := make(chan struct{}, maxAsked), make(chan asked, maxAsked)
	go p.sendRequests(ctx, c, p.input.readUntil(ctx, in), turns, requests)
	err = p.printReplies(ctx, turns, requests)
	stop()
	later := 0
	for r := range requests {
		if r.replies != nil {
			later++
		}
	}
	if later > 0 {
		return fmt.Errorf("%w\n%s may have been sent too", err, plural(later, "later event", "later events"))
	}
	return err
}

// sendRequests sends an event of the input for each turn, and closes requests at its end.
func (p *pubRun) sendRequests(ctx context.Context, c *client.Client, in eventfile.Reader, turns <-chan struct{}, requests chan<- asked) {
	defer close(requests)
	for {
		select {
		case <-turns:
		case <-ctx.Done():
			requests <- asked{err: errInterrupted}
			return
		}
		e, err := readEvent(in)
		if fault, ok := errors.AsType[*event.LineError](err); ok {
			err = badInput{fault.Err}
		} else if err != nil {
			if !errors.Is(err, io.EOF) {
				requests <- asked{err: err} // no event is at fault
			}
			return
		}
		if err == nil {
			e, err = p.seal(e)
		}
		next := asked{line: in.Line(), at: time.Now(), err: err}
		if err == nil {
			next.replies, next.err = c.Ask(ctx, p.eventType, e)
		}
		requests <- next
		if next.err != nil && !p.passes(next.err) {
			return
		}
	}
}

// printReplies takes each request's outcome in order, until one that stops the run.
func (p *pubRun) printReplies(ctx context.Context, turns chan<- struct{}, requests <-chan asked) error {
	var (
		progress      time.Time // when the last reply came
		total, failed int
		status        int
		window, given = firstAsked, 0
	)
	for ; ; total++ {
		for ; given < total+window; given++ {
			turns <- struct{}{}
		}
		r, more := <-requests
		if !more {
			break
		}
		m, err := p.awaitReply(ctx, r, progress)
		if err == nil {
			progress, window = time.Now(), nextWindow(window, time.Since(r.at))
			if err := p.printReply(&m); err != nil {
				return err
			}
			continue
		}
		if r.line == 0 || errors.Is(err, errInterrupted) {
			return err
		}
		if err := p.noteUnanswered(r.line, err); err != nil {
			return err
		}
		failed, status = failed+1, max(status, exitStatus(err))
	}
	if failed > 0 {
		return summaryError{status, fmt.Sprintf("%d of %s got no reply", failed, events(total))}
	}
	return nil
}

func nextWindow(window int, took time.Duration) int {
	if took < quickReply {
		return min(window+1, maxAsked)
	}
	return max(window/2, 1)
}

// awaitReply counts --timeout from the request, or from the reply before if that came later.
func (p *pubRun) awaitReply(ctx context.Context, r asked, progress time.Time) (client.Message, error) {
	if r.err != nil {
		return client.Message{}, p.timeout.explain(r.err)
	}
	defer r.replies.Close()
	left := p.timeout
	if left > 0 {
		left = max(1, left-duration(min(time.Since(r.at), time.Since(progress))))
	}
	ctx, cancel := left.bound(ctx)
	defer cancel()
	m, err := r.replies.Next(ctx)
	switch {
	case !errors.Is(err, client.ErrNoReply):
		return m, p.timeout.explain(err)
	case ctx.Err() == nil:
		return m, fmt.Errorf("timeout: %w; a request can be answered for only %v, so have slower work publish its result", client.ErrNoReply, client.ReplyWindow)
	default:
		return m, fmt.Errorf("timeout: %w (--timeout %s); check that a replier runs and may subscribe to the event, or wait longer", client.ErrNoReply, &p.timeout)
	}
}

// noteUnanswered tells of a request that has no reply, or returns the error with which it stops the run.
func (p *pubRun) noteUnanswered(line int, err error) error {
	silent := errors.Is(err, client.ErrNoReply)
	if silent {
		p.printRefusal(line, &client.Refusal{Reason: "timeout", Message: client.ErrNoReply.Error()})
	} else {
		p.printRefusal(line, err)
	}
	if !p.passes(err) && (!p.keepGoing || !silent && !errors.Is(err, client.ErrHeld)) {
		return fmt.Errorf("line %d: %w", line, err)
	}
	if !p.json {
		note("line %d: %v", line, err)
	}
	return nil
}

func (p *pubRun) printReply(m *client.Message) error {
	if p.request.meta {
		return printJSON(&metaLine{Type: m.Type, Publisher: m.Publisher.Signer().ID, Name: m.Publisher.Name(), Time: m.Time.UTC(), Event: m.Event,
			Custodian: m.Publisher.Signer().CustodianID, CustodianName: m.Publisher.Signer().CustodianName})
	}
	_, err := stdout.Write(append(m.Event.AppendJSON(nil), '\n'))
	return err
}
