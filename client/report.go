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
	var last *Refusal
	for backoff := (async.Backoff{First: firstBackoff, Max: maxBackoff}); ctx.Err() == nil; {
		select {
		case <-c.done:
			return c.Err()
		default:
		}
		err := c.reportOnce(ctx, text)
		refusal, refused := errors.AsType[*wire.Refusal](err)
		switch {
		case !refused:
			return err
		case !refusal.Temporary:
			return refusalOf(refusal)
		case ctx.Err() == nil: // an attempt that was cut short says nothing of the cause
			last = refusalOf(refusal)
			backoff.Wait(ctx, refusal.Retry())
		}
	}
	if last == nil {
		return ctx.Err()
	}
	return fmt.Errorf("%w (%w)", last, ctx.Err())
}

// reportOnce has a connection of its own, since the relay reads nothing else from one while it waits for another relay.
func (c *Client) reportOnce(ctx context.Context, proof string) error {
	self := &identity.Identity{Key: c.cfg.Identity.Key, Credential: c.Credential(), Roots: c.self.Roots()}
	conn, err := adminclient.Dial(adminclient.WithDialer(ctx, c.cfg.Dial), c.cfg.Relay, nil, self)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = adminclient.Do(ctx, conn, admin.SpamReport, admin.SpamComplaint{Proof: proof})
	return err
}
