package main

import (
	"errors"
	"fmt"
	"sync"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/client"
)

const idleConnections = 5000

// idle measures a server's resident memory for each connection with one subscription.
func (b *bench) idle() ([]row, error) {
	// One round: it takes long, and memory hardly varies.
	sides, err := b.alternate(1,
		b.against("weir", holdOpen(func(s *server, n int) (func(), error) {
			c, err := b.org.dial(b.ctx, client.Config{Relay: s.address}, false)
			if err != nil {
				return nil, err
			}
			_, err = c.Subscribe(b.ctx, eventType, fmt.Sprint("unit = ", n))
			return func() { c.Close() }, err
		})),
		b.against("nats", holdOpen(func(s *server, n int) (func(), error) {
			conn, err := (&natsBus{address: s.address, dir: b.org.Dir}).connect()
			if err != nil {
				return nil, err
			}
			_, err = conn.Subscribe(fmt.Sprint("r.", n), func(*nats.Msg) {})
			return conn.Close, errors.Join(err, conn.Flush())
		})),
	)
	if err != nil {
		return nil, err
	}
	return []row{lowerIsBetter("idle", "KiB", sides[0][0], sides[1][0])}, nil
}

// An opener makes the nth connection, and returns what closes it.
type opener func(s *server, n int) (func(), error)

func holdOpen(open opener) func(*server) ([]float64, error) {
	return func(s *server) ([]float64, error) {
		var closeAll func()
		bytes, err := s.rise("memory", func() (err error) {
			closeAll, err = openMany(s, idleConnections, open)
			return err
		})
		if closeAll != nil {
			closeAll()
		}
		return []float64{bytes / idleConnections / 1024}, err
	}
}

func openMany(s *server, count int, open opener) (closeAll func(), _ error) {
	var (
		group   errgroup.Group
		mu      sync.Mutex
		closers []func()
	)
	group.SetLimit(8)
	for n := range count {
		group.Go(func() error {
			closer, err := open(s, n)
			if closer != nil {
				mu.Lock()
				defer mu.Unlock()
				closers = append(closers, closer)
			}
			return err
		})
	}
	return func() {
		for _, closer := range closers {
			closer()
		}
	}, group.Wait()
}
