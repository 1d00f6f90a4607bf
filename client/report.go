package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
)

// Report tells the relay at which m was published that m is spam. Once the subscribers of three
// sponsors have reported a stranger, its next events of that type are held for review; of a named
// publisher, the operator is told. One report is enough for each publisher and type.
//
// The report is signed, so the operator of that relay learns who made it. The publisher does not.
// Report waits out temporary refusals, such as that relay being out of reach, until ctx ends.
func (c *Client) Report(ctx context.Context, m Message) error {
	text, err := m.proof()
	if err != nil {
		return err
	}
	_, err = call(ctx, c, admin.SpamReport, admin.SpamComplaint{Proof: text})
	return err
}

// call waits out temporary refusals until ctx ends.
func call[Request, Item any](ctx context.Context, c *Client, method admin.Method[Request, Item], request Request) ([]Item, error) {
	var last *Refusal
	for backoff := (async.Backoff{First: firstBackoff, Max: maxBackoff}); ctx.Err() == nil; {
		select {
		case <-c.done:
			return nil, c.Err()
		default:
		}
		items, err := callOnce(ctx, c, method, request)
		refusal, refused := errors.AsType[*wire.Refusal](err)
		switch {
		case !refused:
			return items, err
		case !refusal.Temporary:
			return nil, refusalOf(refusal)
		case ctx.Err() == nil: // an attempt that was cut short says nothing of the cause
			last = refusalOf(refusal)
			backoff.Wait(ctx, refusal.Retry())
		}
	}
	if last == nil {
		return nil, ctx.Err()
	}
	return nil, fmt.Errorf("%w (%w)", last, ctx.Err())
}

// callOnce has a connection of its own, since the relay reads nothing else from one while it waits for another relay.
func callOnce[Request, Item any](ctx context.Context, c *Client, method admin.Method[Request, Item], request Request) ([]Item, error) {
	self := &identity.Identity{Key: c.cfg.Identity.Key, Credential: c.Credential(), Roots: c.self.Roots()}
	conn, err := adminclient.Dial(adminclient.WithDialer(ctx, c.cfg.Dial), c.cfg.Relay, nil, self)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return adminclient.Do(ctx, conn, method, request)
}
