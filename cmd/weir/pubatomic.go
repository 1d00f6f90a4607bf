package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/client/eventfile"
	"github.com/weir-relay/weir/event"
)

// readBatch is read for --atomic. It sends nothing unless it can read all of the input.
func (p *pubRun) readBatch(ctx context.Context, c *client.Client, in eventfile.Reader, entries chan<- entry) {
	defer close(entries)
	batch, whole := p.collect(in)
	if whole.err == nil && len(batch) == 0 {
		return
	}
	if whole.err == nil {
		send := c.SendAll
		if p.deletes {
			send = c.SendDeleteAll
		}
		whole.receipt, whole.err = send(ctx, p.eventType, batch...)
	}
	entries <- whole
}

// collect returns the input's events and their entry, or else the entry of the first fault.
func (p *pubRun) collect(in eventfile.Reader) (batch []event.Event, _ entry) {
	var lines []int
	for {
		e, err := readEvent(in)
		switch fault, isFault := errors.AsType[*event.LineError](err); {
		case isFault:
			return nil, entry{line: in.Line(), err: badInput{fault.Err}}
		case errors.Is(err, io.EOF):
			return batch, entry{batch: lines}
		case err != nil:
			return nil, entry{err: err}
		}
		e, err = p.seal(e)
		batch, lines = append(batch, e), append(lines, in.Line())
		if err := cmp.Or(err, client.CheckBatch(batch)); err != nil {
			return nil, entry{line: in.Line(), err: badInput{err}}
		}
	}
}

// explainBatch names the line for which a batch has failed, if one is to blame.
func (p *pubRun) explainBatch(e entry) error {
	refused, ok := errors.AsType[*client.BatchError](e.err)
	if !ok {
		p.printRefusal(0, e.err)
		return e.err
	}
	line := e.batch[refused.Index]
	p.printRefusal(line, refused.Refusal)
	return fmt.Errorf("line %d: %w\nthe batch is atomic, so none of it was admitted", line, refused.Refusal)
}
