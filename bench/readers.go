package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/cmd/weir/load"
	"github.com/weir-relay/weir/event"
)

const (
	// loneEvery is the same for both sides, so that what the relay does by the clock weighs the same.
	loneEvery = 20 * time.Millisecond
	warmUp    = 10 // events
	units     = 100
)

// An audience is the readers of one run, each with an identity and a connection of its own.
type audience struct {
	size      int
	stored    bool // they follow the log, at its head
	selective bool // each wants one unit, and not everything
}

// readers measures the relay's processor time for a lone event of a retained type that goes to
// durable readers. The peer is the same with live ones.
func (b *bench) readers() (rows []row, _ error) {
	for _, shape := range []struct {
		name      string
		selective bool
	}{{"readers", false}, {"readers-selective", true}} {
		sides, err := b.alternate(min(b.rounds, 3),
			b.serving(audience{size: b.audience, selective: shape.selective, stored: true}),
			b.serving(audience{size: b.audience, selective: shape.selective}))
		if err != nil {
			return nil, err
		}
		rows = append(rows, lowerIsBetter(shape.name, "µs/event", sides[0][0], sides[1][0]))
	}
	return rows, nil
}

func (b *bench) serving(a audience) trial {
	return b.onNewDisk(retaining, func(s *server) ([]float64, error) {
		ctx, fail := context.WithCancelCause(b.ctx)
		var reading sync.WaitGroup
		defer reading.Wait()
		defer fail(nil)
		delivered := make(chan struct{}, a.size)
		closeAll, err := openMany(s, a.size, func(s *server, n int) (func(), error) {
			c, err := b.org.dial(ctx, client.Config{Relay: s.address}, !a.selective)
			if err != nil {
				return nil, err
			}
			sub, err := a.subscribe(ctx, c, n)
			if err == nil {
				reading.Go(func() { fail(count(ctx, sub, delivered)) })
			}
			return func() { c.Close() }, err
		})
		defer closeAll()
		if err != nil {
			return nil, err
		}
		return b.meterLone(ctx, s, a, delivered)
	})
}

func (a audience) subscribe(ctx context.Context, c *client.Client, n int) (*client.Subscription, error) {
	filterText := load.Filter
	if a.selective {
		filterText = fmt.Sprint("unit = ", n%units)
	}
	if a.stored {
		return c.Follow(ctx, eventType, filterText, client.From{}) // a name is known only to the client
	}
	return c.Subscribe(ctx, eventType, filterText)
}

// matching returns how many of the readers want an event.
func (a audience) matching(e event.Event) int {
	if !a.selective {
		return a.size
	}
	return (a.size + units - 1 - int(e.Get("unit").Int())) / units
}

// count signals each event of a subscription, until there is an error or a gap.
func count(ctx context.Context, sub *client.Subscription, delivered chan<- struct{}) error {
	for {
		if _, err := sub.Next(ctx); err != nil {
			return err
		}
		select {
		case delivered <- struct{}{}:
		case <-ctx.Done():
		}
	}
}

// meterLone publishes each event once the one before has arrived everywhere. It returns the
// relay's microseconds for one.
func (b *bench) meterLone(ctx context.Context, s *server, a audience, delivered <-chan struct{}) ([]float64, error) {
	events, err := load.Events(0, eventSize)
	if err != nil {
		return nil, err
	}
	pub, err := b.org.dial(ctx, client.Config{Relay: s.address}, false)
	if err != nil {
		return nil, err
	}
	defer pub.Close()
	tick := time.Tick(loneEvery)
	publish := func(n int) error {
		for i := range n {
			<-tick
			e := events[i%len(events)]
			if err := pub.Publish(ctx, eventType, e); err != nil {
				return err
			}
			if err := await(ctx, delivered, a.matching(e)); err != nil {
				return err
			}
		}
		return nil
	}
	if err := publish(warmUp); err != nil {
		return nil, err
	}
	n := max(1, int(2*b.duration/loneEvery))
	spent, err := s.rise("cpu", func() error { return publish(n) })
	return []float64{spent / float64(n) / 1000}, err
}

func await(ctx context.Context, delivered <-chan struct{}, n int) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for range n {
		select {
		case <-delivered:
		case <-ctx.Done():
			return fmt.Errorf("an event did not arrive: %w", context.Cause(ctx))
		}
	}
	return nil
}
