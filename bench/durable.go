package main

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/cmd/weir/load"
)

const (
	// retaining is the server that has retainingPolicy.
	retaining       = "weir-retaining"
	unretained      = eventType + ".live"
	retainingPolicy = `type = [{name = "` + eventType + `", retain = "24h"}, {name = "` + unretained + `", retain = "0"}]`
)

// onNewDisk is [bench.against] for a server that stores events, and leaves none behind.
func (b *bench) onNewDisk(kind string, run func(*server) ([]float64, error)) trial {
	return func() ([]float64, error) {
		figures, err := b.against(kind, run)()
		return figures, errors.Join(err, b.removeStore(), os.RemoveAll(filepath.Join(b.org.Dir, jetStream)))
	}
}

func (b *bench) durable() ([]row, error) {
	sides, err := b.alternate(b.rounds,
		b.onNewDisk(retaining, func(s *server) ([]float64, error) {
			start := time.Now()
			n, err := b.store(s, func(int) bool { return time.Since(start) < b.duration })
			return []float64{float64(n) / time.Since(start).Seconds()}, err
		}),
		b.onNewDisk(jetStream, b.storeInJetStream(publishAsync)),
		b.onNewDisk(jetStream, b.storeInJetStream(publishAtomic)),
	)
	if err != nil {
		return nil, err
	}
	return []row{
		higherIsBetter("durable", "acks/s", sides[0][0], sides[1][0]),
		higherIsBetter("durable-atomic", "acks/s", sides[0][0], sides[2][0]),
	}, nil
}

// store publishes, a thousand events at a time, for as long as more says. It returns
// how many that were, once all are acknowledged.
func (b *bench) store(s *server, more func(sent int) bool) (sent int, _ error) {
	events, err := load.Events(0, eventSize)
	if err != nil {
		return 0, err
	}
	c, err := b.org.dial(b.ctx, client.Config{Relay: s.address}, false)
	if err != nil {
		return 0, err
	}
	defer c.Close()
	for ; sent%1000 > 0 || more(sent); sent++ {
		if _, err := c.Send(b.ctx, eventType, events[sent%len(events)]); err != nil {
			return 0, err
		}
	}
	return sent, c.Flush(b.ctx)
}

func (b *bench) catchUp() ([]row, error) {
	figures, err := b.readBack(b.backlog)
	if err != nil {
		return nil, err
	}
	return []row{
		{Case: "catch-up", Weir: figures[0], Unit: "events/s"},
		{Case: "catch-up-memory", Weir: figures[1] / (1 << 20), Unit: "MiB"},
		{Case: "catch-up-start", Weir: figures[2], Unit: "s"},
		{Case: "catch-up-live", Weir: figures[3], Unit: "µs"},
	}, nil
}

// readBack stores a backlog, and reads it from a new process of the relay. The figures are events
// a second, that process's peak memory, the seconds that it took to start, and the median latency
// of live events during a second reading.
func (b *bench) readBack(backlog int) ([]float64, error) {
	if _, err := b.against(retaining, func(s *server) ([]float64, error) {
		_, err := b.store(s, func(sent int) bool { return sent < backlog })
		return nil, err
	})(); err != nil {
		return nil, err
	}
	launched := time.Now()
	return b.onNewDisk(retaining, func(s *server) ([]float64, error) {
		start := time.Now()
		if err := b.follow(b.ctx, s, backlog); err != nil {
			return nil, err
		}
		rate := float64(backlog) / time.Since(start).Seconds()
		peak, err := s.ask("peak")
		if err != nil {
			return nil, err
		}
		latency, err := b.liveBeside(s, backlog)
		return []float64{rate, peak, start.Sub(launched).Seconds(), float64(latency.Microseconds())}, err
	})()
}

// follow reads a backlog, and checks that it is what was stored.
func (b *bench) follow(ctx context.Context, s *server, backlog int) error {
	events, err := load.Events(0, eventSize)
	if err != nil {
		return err
	}
	c, err := b.org.dial(ctx, client.Config{Relay: s.address}, true)
	if err != nil {
		return err
	}
	defer c.Close()
	sub, err := c.Follow(ctx, eventType, load.Filter, client.From{Since: time.Hour})
	if err != nil {
		return err
	}
	for n := range backlog {
		if m, err := sub.Next(ctx); err != nil {
			return err
		} else if !bytes.Equal(m.Event.Bytes(), events[n%len(events)].Bytes()) {
			return errors.New("a stored event was lost, repeated or reordered")
		}
	}
	return nil
}

// liveBeside returns the median latency at 1,000 live events a second, while a reader catches up.
func (b *bench) liveBeside(s *server, backlog int) (time.Duration, error) {
	ctx, stop := context.WithCancel(b.ctx)
	var reader errgroup.Group
	reader.Go(func() error {
		for ctx.Err() == nil {
			if err := b.follow(ctx, s, backlog); err != nil && ctx.Err() == nil {
				return err
			}
		}
		return nil
	})
	result, err := load.Run(b.ctx, b.bus(s, unretained), load.Plan{Publishers: 1, Subscribers: 1, Size: eventSize, InFlight: inFlight, Rate: 1000, Duration: b.duration})
	stop()
	return result.Median, errors.Join(err, reader.Wait())
}
