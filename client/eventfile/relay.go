package eventfile

import (
	"context"
	"errors"
	"sync"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/schema"
	"github.com/weir-relay/weir/internal/wire"
)

// A Relay tells what types' schemas say of columns. It keeps its connection for the next question.
type Relay struct {
	Config client.Config

	mu   sync.Mutex
	conn *adminclient.Conn
}

// Columns asks as c, which was made from r.Config. If the relay will never say, it returns none.
func (r *Relay) Columns(ctx context.Context, c *client.Client, eventType string, names []string) (columns []schema.Column, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for fresh := false; !fresh; { // a connection that was kept may have ended since
		fresh = r.conn == nil
		if fresh {
			if r.conn, err = r.dial(ctx, c); err != nil {
				return nil, err
			}
		}
		if columns, err = adminclient.Do(ctx, r.conn, admin.TypeColumns, admin.Header{Type: eventType, Names: names}); err == nil {
			return columns, nil
		}
		r.conn.Close()
		r.conn = nil
	}
	if refusal, ok := errors.AsType[*wire.Refusal](err); ok && !refusal.Temporary {
		return nil, nil
	}
	return nil, err
}

func (r *Relay) dial(ctx context.Context, c *client.Client) (_ *adminclient.Conn, err error) {
	var h *home.Home // it has the latest roots
	if r.Config.Home != "" {
		if h, err = home.Open(r.Config.Home, home.Lock{}); err != nil {
			return nil, err
		}
	}
	id := *r.Config.Identity
	id.Credential = c.Credential() // it may have been renewed
	if r.Config.Dial != nil {
		ctx = adminclient.WithDialer(ctx, r.Config.Dial)
	}
	return adminclient.Dial(ctx, r.Config.Relay, h, &id)
}

// Close ends the connection, if there is one.
func (r *Relay) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.conn != nil {
		r.conn.Close()
	}
}
