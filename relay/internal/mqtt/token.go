package mqtt

import (
	"context"
	"strings"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/devices"
	"github.com/weir-relay/weir/relay/internal/mqtt/packet"
)

// This file is for a client whose password is a page's token. It only reads, and only while the token lasts.

var (
	errTokenReads     = wire.Refuse(wire.NotGranted, "a token only reads; use the device's password to publish, to have a will or to share a subscription")
	errTokenPublishes = &packet.Fault{Code: v5.DisconnectNotAuthorized, Refusal: errTokenReads}
)

// authenticate takes a password, or a token with any user name. It reports its refusals.
func (c *client) authenticate(ctx context.Context, connect *v5.Connect) (login *devices.Login, r *wire.Refusal) {
	if !devices.IsToken(string(connect.Password)) {
		return c.server.Devices.Login(ctx, c.peer.Addr(), connect.Username, connect.Password)
	}
	login, c.token, r = c.server.Devices.LoginByToken(ctx, c.peer.Addr(), string(connect.Password))
	if r == nil && connect.WillFlag {
		c.peer.Report(errTokenReads)
		return nil, errTokenReads
	}
	return login, r
}

// review is [devices.Table.Review], and ends with any token.
func (c *client) review(now time.Time, login *devices.Login) (_ *devices.Login, next time.Time, r *wire.Refusal) {
	login, next, r = c.server.Devices.Review(now, login)
	switch {
	case r != nil, c.token == nil:
		return login, next, r
	case now.Before(c.token.Expires):
		return login, async.Earlier(next, c.token.Expires), nil
	default:
		return nil, next, devices.ErrTokenEnded
	}
}

// checkTokenReads keeps a token from taking a group's messages.
func (c *client) checkTokenReads(topicFilter string) *wire.Refusal {
	if c.token == nil || !strings.HasPrefix(topicFilter, "$share/") {
		return nil
	}
	c.report(errTokenReads, "", 0)
	return errTokenReads
}

// narrow returns the content filter with which to read a type.
func (c *client) narrow(eventType, content string) (string, *wire.Refusal) {
	if c.token == nil {
		return content, nil
	}
	content, r := c.token.Narrow(eventType, content)
	if r != nil {
		c.report(r, eventType, 0)
		c.chargeWork(0)
	}
	return content, r
}
