package store

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-relay/weir/internal/async"
)

const (
	reconnectEvery = 50 * time.Millisecond
	roomEvery      = 250 * time.Millisecond
	// leastRoom is the bytes that a disk must take to count as not full.
	leastRoom = 64 << 10
	probeFile = "probe"
)

// Failure returns why an embedded store cannot be written, or nil. It tries the disk, so it need
// not wait for a write to fail.
func (s *Store) Failure() error {
	e := s.embedded
	if e == nil {
		return nil
	}
	e.run.Load().notice()
	err := context.Cause(s.writable())
	if err == nil && !e.connected() {
		err = nats.ErrConnectionReconnecting
	}
	if err == nil {
		err = e.probe(leastRoom)
	}
	if err != nil {
		return s.explain("write to", err)
	}
	return nil
}

// writable returns a context that ends, with the cause, once writes fail.
func (s *Store) writable() context.Context {
	if s.embedded == nil {
		return context.Background()
	}
	return s.embedded.writing.Load().healthy
}

func (e *embedded) connected() bool {
	return !slices.ContainsFunc(e.conns, func(conn *nats.Conn) bool { return !conn.IsConnected() })
}

func (e *embedded) noteFailedWrite(size int) {
	e.run.Load().notice()
	e.refused.Store(max(e.refused.Load(), int64(size)))
}

// probe reports whether a file of this size can be made.
func (e *embedded) probe(size int64) error {
	e.probing.Lock()
	defer e.probing.Unlock()
	path := filepath.Join(e.dir, probeFile)
	defer os.Remove(path)
	return os.WriteFile(path, make([]byte, size), 0o600)
}

// watch brings the store back after each failure, until ctx ends.
func (e *embedded) watch(ctx context.Context, s *Store) {
	restarts := async.Backoff{First: 10 * time.Millisecond, Max: 2 * time.Second}
	for {
		since, healthy := time.Now(), s.writable()
		select {
		case <-ctx.Done():
			return
		case <-healthy.Done():
		}
		if time.Since(since) > time.Minute {
			restarts.Reset()
		}
		e.log.Error("the store has failed, and will be reopened", "error", s.explain("write to", context.Cause(healthy)))
		if !e.recover(ctx, s, &restarts) {
			return
		}
		e.log.Info("the store can be written again")
	}
}

// recover restarts the server, whose streams refuse all changes after one has failed. It does so even
// on a full disk, since retention may then make room. Writes resume once the one that failed would fit.
func (e *embedded) recover(ctx context.Context, s *Store, restarts *async.Backoff) bool {
	var told string
	for {
		// A server that still answers reads is not stopped for one that could not start.
		if e.run.Load().healthy.Err() != nil && e.probe(0) == nil {
			if !async.Sleep(ctx, restarts.Next()) {
				return false
			}
			if err := e.restart(s); err != nil && err.Error() != told {
				told = err.Error()
				e.log.Error("cannot reopen the store, and will keep trying", "error", explain("open", e.dir, err))
			}
		}
		if run := e.run.Load(); run.healthy.Err() == nil && e.probe(leastRoom+e.refused.Load()) == nil {
			e.refused.Store(0)
			e.writing.Store(run)
			return true
		}
		if !async.Sleep(ctx, roomEvery) {
			return false
		}
	}
}

// restart has other calls wait, so that they do not fail.
func (e *embedded) restart(s *Store) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	e.run.Load().stop()
	run, err := startServer(repairer{e.dir, e.log}, false)
	if err != nil {
		return err
	}
	e.run.Store(run)
	for _, conn := range e.conns {
		for end := time.Now().Add(timeout); !conn.IsConnected() || conn.FlushTimeout(timeout) != nil; time.Sleep(reconnectEvery / 5) {
			if time.Now().After(end) {
				return errors.New("its NATS server takes no connection")
			}
		}
	}
	return nil
}
