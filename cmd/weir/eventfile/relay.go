package eventfile

import (
	"context"
	"errors"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/schema"
	"github.com/weir-relay/weir/internal/wire"
)

// AskRelay returns what a type's schema says of some columns, to a client made from cfg. If the relay will never say, it returns none.
func AskRelay(ctx context.Context, c *client.Client, cfg client.Config, eventType string, names []string) (_ []schema.Column, err error) {
	var h *home.Home // it has the latest roots
	if cfg.Home != "" {
		if h, err = home.Open(cfg.Home, home.Lock{}); err != nil {
			return nil, err
		}
	}
	id := *cfg.Identity
	id.Credential = c.Credential() // it may have been renewed
	if cfg.Dial != nil {
		ctx = adminclient.WithDialer(ctx, cfg.Dial)
	}
	conn, err := adminclient.Dial(ctx, cfg.Relay, h, &id)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	columns, err := adminclient.Do(ctx, conn, admin.TypeColumns, admin.Header{Type: eventType, Names: names})
	if r, ok := errors.AsType[*wire.Refusal](err); ok && !r.Temporary {
		return nil, nil
	}
	return columns, err
}
