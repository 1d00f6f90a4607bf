package main

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/cmd/weir/load"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

const stalledSubscribers = 20

// A disturbance sets up another tenant. Its work goes on in the group until ctx ends.
type disturbance func(ctx context.Context, s *server, group *errgroup.Group) error

// tenants measures a quiet tenant's delay beside each disturbance. The peer is its delay alone.
func (b *bench) tenants() ([]row, error) {
	names := []string{"costly-other", "costly-own", "churn", "stalled"}
	sides, err := b.alternate(b.rounds,
		b.beside(), b.beside(b.costly("q"), b.trickle("q"), b.churn("r", 20)), b.beside(b.costly(eventType)),
		b.beside(b.churn(eventType, 500)), b.beside(b.stall))
	if err != nil {
		return nil, err
	}
	var rows []row
	for i, name := range names {
		rows = append(rows, lowerIsBetter("tenants-"+name, "µs", sides[i+1][0], sides[0][0]))
	}
	return rows, nil
}

// beside returns the 99th percentile of the delay of 1,000 events a second.
func (b *bench) beside(disturbances ...disturbance) trial {
	return b.against("weir", func(s *server) ([]float64, error) {
		ctx, stop := context.WithCancel(b.ctx)
		defer stop()
		group, ctx := errgroup.WithContext(ctx)
		var r load.Result
		group.Go(func() (err error) {
			defer stop()
			for _, disturb := range disturbances {
				if err := disturb(ctx, s, group); err != nil {
					return err
				}
			}
			r, err = load.Run(ctx, b.bus(s, eventType), load.Plan{Publishers: 1, Subscribers: 1, Size: eventSize, Rate: 1000, Duration: 4 * b.duration})
			return err
		})
		err := group.Wait()
		return []float64{float64(r.P99) / float64(time.Microsecond)}, err
	})
}

func (b *bench) bus(s *server, name string) *load.Weir {
	return &load.Weir{Type: name, Dial: func(ctx context.Context) (*client.Client, error) { return b.org.dialType(ctx, s, name) }}
}

// connect dials as another tenant, who repeats step at a rate until ctx ends.
func (b *bench) connect(ctx context.Context, s *server, group *errgroup.Group, name string, perSecond int, step func(*client.Client) error) (*client.Client, error) {
	c, err := b.org.dialType(ctx, s, name)
	if err != nil {
		return nil, err
	}
	group.Go(func() error {
		defer c.Close()
		for tick := time.Tick(time.Second / time.Duration(perSecond)); ctx.Err() == nil; <-tick {
			if err := step(c); err != nil && ctx.Err() == nil {
				return err
			}
		}
		return nil
	})
	return c, nil
}

// costly holds 64 filters of 256 patterns each, which match nothing.
func (b *bench) costly(name string) disturbance {
	return func(ctx context.Context, s *server, group *errgroup.Group) error {
		c, err := b.connect(ctx, s, group, name, 10, func(*client.Client) error { return nil })
		for i := 0; i < 64 && err == nil; i++ {
			patterns := make([]string, 256)
			for j := range patterns {
				patterns[j] = fmt.Sprintf("note LIKE '%%_x%d_y%d%%'", i, j)
			}
			_, err = c.Subscribe(ctx, name, strings.Join(patterns, " OR "))
		}
		return err
	}
}

// trickle publishes 100 events a second.
func (b *bench) trickle(name string) disturbance {
	return func(ctx context.Context, s *server, group *errgroup.Group) error {
		events, err := load.Events(0, eventSize)
		if err == nil {
			_, err = b.connect(ctx, s, group, name, 100, func(c *client.Client) error { return c.Publish(ctx, name, events[0]) })
		}
		return err
	}
}

// churn starts and ends subscriptions, beside 1,000 that stay.
func (b *bench) churn(name string, perSecond int) disturbance {
	return func(ctx context.Context, s *server, group *errgroup.Group) error {
		n := 1000
		c, err := b.connect(ctx, s, group, name, perSecond, func(c *client.Client) error {
			n++
			sub, err := c.Subscribe(ctx, name, nthFilter(n))
			if err != nil {
				return err
			}
			return sub.Close()
		})
		if err != nil {
			return err
		}
		return subscribeMany(ctx, c, name, 1000)
	}
}

// stall has subscribers stop reading, and fills their queues.
func (b *bench) stall(ctx context.Context, s *server, group *errgroup.Group) error {
	for range stalledSubscribers {
		id, err := b.org.issueFor(eventType)
		if err != nil {
			return err
		}
		raw, err := greet(s, id)
		if err != nil {
			return err
		}
		group.Go(func() error { <-ctx.Done(); return raw.NetConn().Close() })
		raw.SkipOthers = true
		h := raw.Header(eventType)
		h.Kind = pla.KindSubscription
		if refusal, err := raw.SetState(h, wire.OpSet, ""); err != nil {
			return err
		} else if refusal != nil {
			return refusal
		}
	}
	const size, twoQueues = 16 << 10, 128 << 20
	for sent := 0; sent < twoQueues; {
		r, err := load.Run(ctx, b.bus(s, eventType), load.Plan{Publishers: 1, Subscribers: 1, Size: size, Duration: time.Second / 4})
		if err != nil {
			return err
		}
		sent += r.Events * size
	}
	return nil
}

// nthFilter matches none of the benchmark's events.
func nthFilter(n int) string { return fmt.Sprintf("unit = %d AND rpm > %d", 100+n, n%9000) }

func subscribeMany(ctx context.Context, c *client.Client, name string, count int) (err error) {
	for n := 0; n < count && err == nil; n++ {
		_, err = c.Subscribe(ctx, name, nthFilter(n))
	}
	return err
}

// subscribe times one identity's subscriptions, up to the most that it may hold.
func (b *bench) subscribe() ([]row, error) {
	timed := func(count int) trial {
		return b.against("weir", func(s *server) ([]float64, error) {
			c, err := b.org.dial(b.ctx, client.Config{Relay: s.address}, false)
			if err != nil {
				return nil, err
			}
			defer c.Close()
			began := time.Now()
			err = subscribeMany(b.ctx, c, eventType, count)
			return []float64{float64(time.Since(began)) / float64(time.Millisecond)}, err
		})
	}
	ms, err := b.alternate(b.rounds, timed(410), timed(4096))
	if err != nil {
		return nil, err
	}
	return []row{
		{Case: "subscribe", Weir: ms[1][0], Unit: "ms"},
		{Case: "subscribe-growth", Weir: ms[1][0] / ms[0][0], Unit: "times"},
	}, nil
}

// parallel has eight publishers each stream a type of its own to a subscriber, for a mutex profile.
func (b *bench) parallel() ([]row, error) {
	figures, err := b.alternate(b.rounds, b.against("weir", func(s *server) ([]float64, error) {
		var (
			group  errgroup.Group
			events atomic.Int64
		)
		for n := range 8 {
			group.Go(func() error {
				r, err := load.Run(b.ctx, b.bus(s, fmt.Sprint("type", n)), load.Plan{Publishers: 1, Subscribers: 1, Size: eventSize, InFlight: 64, Duration: b.duration})
				events.Add(int64(r.Events))
				return err
			})
		}
		err := group.Wait()
		return []float64{float64(events.Load()) / b.duration.Seconds()}, err
	}))
	if err != nil {
		return nil, err
	}
	return []row{{Case: "parallel", Weir: figures[0][0], Unit: "events/s"}}, nil
}
