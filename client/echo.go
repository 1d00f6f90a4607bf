package client

import (
	"context"
	"encoding/binary"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
)

// echoAgain is how often an echo is asked for, since a relay leaves it out while its queue is long.
const echoAgain = time.Second

// echoes numbers the pings that are answered behind the deliveries.
type echoes struct {
	due          atomic.Bool
	asked, heard atomic.Uint64
}

func (e *echoes) appendPing(dst []byte) []byte {
	if !e.due.Swap(false) {
		return dst
	}
	return wire.AppendFrame(dst, wire.KindPing, binary.BigEndian.AppendUint64(nil, e.asked.Load()))
}

func (e *echoes) answered(l *connection, pong []byte) {
	if len(pong) == wire.EchoSize {
		e.heard.Store(binary.BigEndian.Uint64(pong))
	} else if !l.Echo {
		e.heard.Store(e.asked.Load())
	}
}

// awaitQueued returns once the inboxes have all that the relay had queued for them at the call, or a gap.
func (c *Client) awaitQueued(ctx context.Context) error {
	again := time.NewTicker(echoAgain)
	defer again.Stop()
	number := c.echoes.asked.Add(1)
	for ask := true; ctx.Err() == nil; {
		answered := c.pingEnded.Next()
		if c.echoes.heard.Load() >= number {
			return nil
		}
		if ask {
			c.echoes.due.Store(true)
			async.Wake(c.wake)
		}
		select {
		case <-answered:
			ask = false
		case <-again.C:
			ask = true
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
