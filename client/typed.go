package client

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/weir-relay/weir/event"
)

var (
	// ErrDecode is wrapped by the error of an event that does not fit the Go value given for it.
	ErrDecode = errors.New("cannot decode")
	// ErrDeleted comes from [Decoded] with a [Message.Deleted], whose value has only its key.
	ErrDeleted = errors.New("the value of this key is withdrawn")
)

// PublishValue is [Client.Publish] for a struct or a map, by the rules and tags of [encoding/json].
func (c *Client) PublishValue(ctx context.Context, eventType string, v any) error {
	e, err := event.Marshal(v)
	if err != nil {
		return err
	}
	return c.Publish(ctx, eventType, e)
}

// SendValue is [Client.Send] for what [Client.PublishValue] takes.
func (c *Client) SendValue(ctx context.Context, eventType string, v any) (Receipt, error) {
	e, err := event.Marshal(v)
	if err != nil {
		return Receipt{}, err
	}
	return c.Send(ctx, eventType, e)
}

// Decode fills in what v points to from the event, by the rules and tags of [encoding/json].
func (m Message) Decode(v any) error {
	if err := m.Event.Unmarshal(v); err != nil {
		return fmt.Errorf("%w an event of %s: %w", ErrDecode, m.Type, err)
	}
	return nil
}

// Receive subscribes as [Client.Subscribe] does, and yields each event as a T. The subscription is in
// force when Receive returns, and lasts until ctx or the loop ends. The loop goes on after a [*Gap]
// or [ErrDecode]. Any other error is the last, and says why the subscription was refused or is over.
func Receive[T any](ctx context.Context, c *Client, eventType, filterText string) iter.Seq2[T, error] {
	sub, err := c.Subscribe(ctx, eventType, filterText)
	if err != nil {
		return func(yield func(T, error) bool) { yield(*new(T), err) }
	}
	unwatch := context.AfterFunc(ctx, func() { sub.Close() }) // in case there is no loop
	return func(yield func(T, error) bool) {
		defer sub.Close()
		unwatch()
		Decoded[T](sub.All(ctx))(yield)
	}
}

// Decoded yields each of some messages as a T, and passes their errors on. It is [Receive] for
// [Subscription.All] of any subscription, such as a durable one.
func Decoded[T any](messages iter.Seq2[Message, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for m, err := range messages {
			var v T
			if err == nil {
				err = m.Decode(&v)
			}
			if err == nil && m.Deleted() {
				err = ErrDeleted
			}
			if !yield(v, err) {
				return
			}
		}
	}
}
