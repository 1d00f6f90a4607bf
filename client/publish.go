package client

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/async"
)

// Publish sends one event and waits until the relay has admitted it. If ctx ends
// first, the event stays queued and may still be delivered. An event that the relay
// holds is admitted too; to learn of that, use [Client.Send] and [Receipt.Held].
func (c *Client) Publish(ctx context.Context, eventType string, e event.Event) error {
	return c.publish(ctx, eventType, form{}, e)
}

func (c *Client) publish(ctx context.Context, eventType string, as form, events ...event.Event) error {
	r, err := c.queue(ctx, eventType, as, events, true)
	if err != nil {
		return err
	}
	return r.Wait(ctx)
}

// Send queues a copy of e and returns without waiting for the relay, unless 32,768
// events or 16 MiB are already unanswered. Events of one type are delivered in the
// order sent, and those that queue together share a signature, so Send is the way
// to publish quickly. Its receipt, [Client.Flush] or [Client.Close] tells if the event fails.
func (c *Client) Send(ctx context.Context, eventType string, e event.Event) (Receipt, error) {
	return c.queue(ctx, eventType, form{}, []event.Event{e}, false)
}

func (c *Client) queue(ctx context.Context, eventType string, as form, events []event.Event, awaited bool) (Receipt, error) {
	if as.atomic {
		if err := CheckBatch(events); err != nil || len(events) == 0 {
			return Receipt{client: c, batch: new(batch), index: -1}, err
		}
	}
	for {
		r, full, err := c.sendQueue.add(eventType, as, events, awaited)
		if full == nil {
			r.client = c
			return r, err
		}
		select {
		case <-full:
		case <-ctx.Done():
			return Receipt{}, c.interrupted(ctx)
		}
	}
}

// Flush waits until every event sent before it has an answer. It returns the error
// of the first event that failed since the last Flush, if any did.
func (c *Client) Flush(ctx context.Context) error {
	if !c.awaitAnswers(ctx) {
		return c.interrupted(ctx)
	}
	return c.sendQueue.takeFailure()
}

// awaitAnswers reports false if ctx ends first.
func (c *Client) awaitAnswers(ctx context.Context) bool {
	for _, r := range c.sendQueue.lastReceipts() {
		r.client = c
		if !r.await(ctx) {
			return false
		}
	}
	return true
}

// A Receipt follows one event, or one atomic batch. It need not be used.
type Receipt struct {
	client *Client
	batch  *batch
	index  int
}

// Done reports whether the event has its answer, so that Wait would not block.
// While nobody waits, an answer can take 50 ms longer to come.
func (r Receipt) Done() bool { return r.batch == nil || int(r.batch.decided.Load()) > r.index }

// Wait returns nil once the relay has admitted the event, or why it has not: a
// [*Refusal], [ErrOutcomeUnknown], [ErrClosed], or the end of ctx.
func (r Receipt) Wait(ctx context.Context) error {
	if r.batch == nil {
		return ErrClosed
	}
	if !r.await(ctx) {
		return r.client.interrupted(ctx)
	}
	if err := r.outcome(); err != nil && !isHold(err) {
		told := (*r.batch.errs.Load())[:r.index+1]
		if !r.batch.atomic {
			told = told[r.index:]
		}
		r.client.sendQueue.told(told)
		return err
	}
	return nil
}

// outcome returns the event's failure or its hold, or nil if it has neither so far.
func (r Receipt) outcome() error {
	if r.batch == nil || !r.Done() {
		return nil
	}
	if errs := r.batch.errs.Load(); errs != nil {
		return (*errs)[r.index].err
	}
	return nil
}

func (r Receipt) await(ctx context.Context) bool {
	for !r.Done() {
		q := r.client.sendQueue
		q.mu.Lock()
		changed := r.batch.changed.Next()
		done := r.Done()
		if !done {
			q.expectAcks()
		}
		q.mu.Unlock()
		if done {
			break
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

const (
	batchEvents = 1024
	batchBytes  = 256 << 10
)

// A form is how some events are sent. Those of two forms never share a packet.
type form struct {
	deletion bool
	atomic   bool // they are a batch and a packet of their own
}

// A batch is consecutive events of one type and form. Receipts keep it alive, but not its
// events. All but the atomics belongs to sendQueue.mu.
type batch struct {
	form
	closed  bool   // to more events
	first   uint64 // the position of its first event in the flow
	count   int
	events  *eventBuffer
	decided atomic.Int32
	errs    atomic.Pointer[[]outcome] // failures and holds; an entry is written before it is decided
	changed async.Broadcast
}

type eventBuffer struct {
	data []byte
	ends []int32
}

var eventBuffers = sync.Pool{New: func() any { return new(eventBuffer) }}

func (b *eventBuffer) at(i int) []byte {
	if i == 0 {
		return b.data[:b.ends[0]]
	}
	return b.data[b.ends[i-1]:b.ends[i]]
}

func (b *eventBuffer) recycle() {
	b.data, b.ends = b.data[:0], b.ends[:0]
	eventBuffers.Put(b)
}
