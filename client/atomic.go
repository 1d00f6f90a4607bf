package client

import (
	"context"
	"fmt"
	"slices"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// The bounds of an atomic batch, which is one packet.
const (
	MaxBatchEvents = pla.MaxLeaves
	MaxBatchBytes  = 480 << 10 // leaves room for the header, and for each event's salt and length
)

// ErrBatchTooLarge is the error of an atomic batch that does not fit one packet. Nothing of it is sent.
var ErrBatchTooLarge = fmt.Errorf("an atomic batch may have %d events and %d KiB; split it into several", MaxBatchEvents, MaxBatchBytes>>10)

var (
	errNoAtomic  = refuse(wire.Invalid, "this relay is too old for atomic batches; upgrade it, or publish the events singly")
	errNoCurrent = refuse(wire.Invalid, "this relay is too old for current values; upgrade it")
)

// A BatchError says for which of its events an atomic batch was refused. None of them is admitted.
type BatchError struct {
	Index   int // from 0
	Refusal *Refusal
}

func (e *BatchError) Error() string {
	return fmt.Sprintf("the atomic batch was refused for its event %d: %v", e.Index+1, e.Refusal)
}

// Unwrap returns the refusal.
func (e *BatchError) Unwrap() error { return e.Refusal }

// PublishAll is [Client.Publish] for an atomic batch: the relay admits and stores all of the events,
// or none. If it refuses one, the error is a [*BatchError]. If it suspects one, it marks or holds
// them all. The batch waits until the budgets can pay for all of it, and fails with [ErrTooLarge]
// if they never can. See also [CheckBatch].
func (c *Client) PublishAll(ctx context.Context, eventType string, events ...event.Event) error {
	return c.publish(ctx, eventType, form{atomic: true}, events...)
}

// SendAll is [Client.PublishAll] that waits no more than [Client.Send] does.
func (c *Client) SendAll(ctx context.Context, eventType string, events ...event.Event) (Receipt, error) {
	return c.queue(ctx, eventType, form{atomic: true}, events, false)
}

// CheckBatch returns [ErrBatchTooLarge] if the events cannot be one atomic batch.
func CheckBatch(events []event.Event) error {
	if len(events) > MaxBatchEvents || sizeOf(events) > MaxBatchBytes {
		return ErrBatchTooLarge
	}
	return nil
}

func sizeOf(events []event.Event) (bytes int) {
	for _, e := range events {
		bytes += len(e.Bytes())
	}
	return bytes
}

// refuseBatch takes an ack's refusals of a batch of count events, whose first has the number first.
func refuseBatch(refused []wire.Exception, first uint64, count int) error {
	x := refused[max(0, slices.IndexFunc(refused, func(x wire.Exception) bool { return x.Refusal.Reason != wire.Aborted }))]
	if x.Refusal.Reason == wire.Replay { // the relay has forgotten its first answer
		return fmt.Errorf("%w (%w)", refusalOf(x.Refusal), ErrOutcomeUnknown)
	}
	return &BatchError{int(min(x.Seq-first, uint64(count-1))), refusalOf(x.Refusal)}
}

// failUnsendable fails the next batches that cannot go on this connection, once all before them
// have their answers. It reports whether the flow then has one that can.
func (q *sendQueue) failUnsendable(f *flow, s *sender) (canSend bool) {
	for f.sent < f.total {
		b := f.unsent()[0]
		why := s.obstacle(b)
		if why == nil || f.decided < f.sent {
			return why == nil
		}
		q.giveUpSent(f, why)
		q.decide(f, b.end(), why)
	}
	return false
}

// obstacle returns why a batch cannot be sent to this relay under this credential, or nil.
func (s *sender) obstacle(b *batch) *Refusal {
	switch allowance := s.credential.Allowance(); {
	case b.deletion && !s.current:
		return errNoCurrent
	case !b.atomic:
		return nil
	case !s.atomic:
		return errNoAtomic
	case allowance.Events > 0 && b.count > allowance.Burst: // its signature would be evidence of a flood
		return refuse(wire.TooLarge, "an atomic batch of %d events can never fit this credential's burst of %d; "+
			"send smaller batches, or ask the operator for a larger --burst", b.count, allowance.Burst)
	default:
		return nil
	}
}
