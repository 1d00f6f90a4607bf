package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir-relay/weir/client"
)

// pubCounts are the last line of --json. Each event that was read is in one count, and if held also in Held.
type pubCounts struct {
	Acknowledged int64 `json:"acknowledged"`
	Held         int   `json:"held"`
	Refused      int   `json:"refused"`
	Unreadable   int   `json:"unreadable"`
	Unconfirmed  int   `json:"unconfirmed"`
}

// passes reports whether publishing goes on after err.
func (p *pubRun) passes(err error) bool {
	_, unreadable := errors.AsType[badInput](err)
	return p.keepGoing && (unreadable || errors.Is(err, client.ErrSchema) || errors.Is(err, client.ErrNotGranted) || errors.Is(err, client.ErrTooLarge))
}

// follow takes each entry's outcome in order, until one that stops the run.
func (p *pubRun) follow(ctx context.Context, entries <-chan entry) error {
	defer showProgress(&p.acknowledged, "acknowledged")()
	for e := range entries {
		if e.err == nil {
			e.err = p.await(ctx, e.receipt)
		}
		p.count(e)
		if e.err == nil {
			continue
		}
		e.err = p.timeout.explain(e.err)
		if e.batch != nil {
			return p.explainBatch(e)
		}
		if e.line == 0 {
			return e.err
		}
		if p.firstLine == 0 {
			p.firstLine = e.line
		}
		p.printRefusal(e.line, e.err)
		if !p.passes(e.err) {
			return fmt.Errorf("line %d: %w", e.line, e.err)
		}
		if !p.json {
			note("line %d: %v", e.line, e.err)
		}
	}
	return nil
}

// count notes an entry's outcome.
func (p *pubRun) count(e entry) {
	n := max(1, len(e.batch))
	if e.err == nil {
		p.acknowledged.Add(int64(n))
		if why, held := e.receipt.Held(); held {
			p.counts.Held += n
			p.held.add(n, why)
		}
		return
	}
	switch refusal, ok := errors.AsType[*client.Refusal](e.err); {
	case e.line == 0 && e.batch == nil:
		return
	case exitStatus(e.err) == exitUsage:
		p.counts.Unreadable += n
	case ok && !refusal.Temporary && !errors.Is(e.err, client.ErrOutcomeUnknown):
		p.counts.Refused += n
	default:
		p.counts.Unconfirmed += n
	}
}

func (p *pubRun) await(ctx context.Context, r client.Receipt) error {
	if !r.Done() {
		var cancel context.CancelFunc
		ctx, cancel = p.timeout.bound(ctx)
		defer cancel()
	}
	return r.Wait(ctx)
}

// printRefusal is for --json. Line 0 stands for the connection as a whole.
func (p *pubRun) printRefusal(line int, err error) {
	report := struct {
		Line    int    `json:"line,omitzero"`
		Reason  string `json:"reason"`
		Message string `json:"message"`
	}{line, "bad-input", err.Error()}
	if r, ok := errors.AsType[*client.Refusal](err); ok {
		report.Reason, report.Message = r.Reason, r.Message
	} else if line == 0 || exitStatus(err) != exitUsage {
		return
	}
	if p.json {
		_ = printJSON(report) // the exit status says the same
	}
}

func (p *pubRun) conclude(err error) error {
	if err == nil && p.firstLine == 0 {
		note("%s acknowledged", events(p.acknowledged.Load()))
		return nil
	}
	tally := events(p.acknowledged.Load()) + " acknowledged"
	if p.firstLine > 0 && !p.atomic {
		tally += fmt.Sprintf("; the first that was not is on line %d", p.firstLine)
	}
	switch {
	case err != nil:
		return fmt.Errorf("%w\n%s", err, tally)
	case p.counts.Refused > 0:
		return summaryError{exitRefused, fmt.Sprintf("%d refused, %d unreadable, %s", p.counts.Refused, p.counts.Unreadable, tally)}
	default:
		return summaryError{exitUsage, fmt.Sprintf("%d unreadable, %s", p.counts.Unreadable, tally)}
	}
}
