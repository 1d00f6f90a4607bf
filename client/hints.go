package client

import (
	"context"
	"time"

	"github.com/weir-relay/weir/internal/wire"
)

// hintWait is how long closing a subscription waits for its hint.
const hintWait = time.Second

// takeHint passes on the first hint of a subscription that has had no event.
func (c *Client) takeHint(body []byte) error {
	hint, err := wire.ParseMessage[wire.Hint](body)
	if err != nil {
		return err
	}
	if in := c.registrations.inbox(hint.Subject); in != nil && c.cfg.Hint != nil && !in.hintless.Swap(true) {
		c.cfg.Hint(hint.Message)
	}
	return nil
}

// fetchHint has the relay give a subscription's hint now, if there is one. It comes before the pong.
func (c *Client) fetchHint(reg *registration) {
	if c.cfg.Hint == nil || reg.inbox.hintless.Load() || c.registrations.inbox(reg.subject) == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), hintWait)
	defer cancel()
	c.registrations.mu.Lock()
	c.registrations.hintWants = wire.AppendFrame(c.registrations.hintWants, wire.KindWantHint, reg.subject[:])
	c.registrations.mu.Unlock()
	_ = c.Ping(ctx) // a relay that does not answer gives no hint
}

func (rs *registrations) appendHintWants(dst []byte) []byte {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	dst, rs.hintWants = append(dst, rs.hintWants...), nil
	return dst
}
