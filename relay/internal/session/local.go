package session

import (
	"context"
	"sync"
	"time"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/conn"
)

// acceptLocal starts a session for each connection from this process, until stop.
func (l *listener) acceptLocal(ctx context.Context) (stop func()) {
	done := make(chan struct{})
	var accepting sync.WaitGroup
	accepting.Go(func() {
		for {
			select {
			case <-done:
				return
			case raw := <-l.Local:
				if !l.start(ctx, raw, l.Gate.ConnectAdmin) { // it has paid for being opened
					raw.Close()
				}
			}
		}
	})
	return func() { close(done); accepting.Wait() }
}

// checkLocal refuses a client in this process that may no longer act for its caller.
func (s *session) checkLocal(now time.Time) *wire.Refusal {
	if local, ok := s.Raw().(*conn.Local); ok {
		return local.Check(now)
	}
	return nil
}
