package main

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/cmd/weir/load"
)

const selectiveSubscribers = 1000

// selective has 1,000 subscribers each take the 1% of a stream that is about one of
// 100 units. The overhead is all that a subscriber reads beside the events: header,
// signature, salts, proof hashes, framing and TLS.
func (b *bench) selective() ([]row, error) {
	figures, err := b.alternate(min(b.rounds, 3), b.against("weir", b.runSelective))
	if err != nil {
		return nil, err
	}
	return []row{
		{Case: "selective", Weir: figures[0][0], Unit: "deliveries/s"},
		{Case: "selective-proof", Weir: figures[0][1], Unit: "B/event"},
	}, nil
}

type countingConn struct {
	net.Conn
	read *atomic.Int64
}

func (c countingConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.read.Add(int64(n))
	return n, err
}

func (b *bench) runSelective(s *server) ([]float64, error) {
	ctx, fail := context.WithCancelCause(b.ctx)
	var (
		read    atomic.Int64
		reading sync.WaitGroup
	)
	defer reading.Wait()
	defer fail(nil)
	delivered := make(chan struct{}, 1<<20)
	cfg := client.Config{Relay: s.address, Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return countingConn{conn, &read}, err
	}}
	closeAll, err := openMany(s, selectiveSubscribers, func(_ *server, n int) (func(), error) {
		c, err := b.org.dial(ctx, cfg, false)
		if err != nil {
			return nil, err
		}
		sub, err := c.Subscribe(ctx, eventType, fmt.Sprint("unit = ", n%units))
		if err == nil {
			reading.Go(func() { fail(count(ctx, sub, delivered)) })
		}
		return func() { c.Close() }, err
	})
	defer closeAll()
	if err != nil {
		return nil, err
	}
	read.Store(0)
	start := time.Now()
	deliveries, err := b.publishWindows(ctx, s, delivered)
	return []float64{float64(deliveries) / time.Since(start).Seconds(), float64(read.Load())/float64(deliveries) - eventSize}, err
}

// publishWindows sends a window of events at a time, and awaits its deliveries.
func (b *bench) publishWindows(ctx context.Context, s *server, delivered <-chan struct{}) (deliveries int, _ error) {
	pub, err := b.org.dial(ctx, client.Config{Relay: s.address}, false)
	if err != nil {
		return 0, err
	}
	defer pub.Close()
	events, err := load.Events(0, eventSize)
	if err != nil {
		return 0, err
	}
	for start := time.Now(); time.Since(start) < b.duration; {
		for i := range inFlight {
			if _, err := pub.Send(ctx, eventType, events[i%len(events)]); err != nil {
				return 0, err
			}
		}
		const due = inFlight * selectiveSubscribers / units
		if err := await(ctx, delivered, due); err != nil {
			return 0, err
		}
		deliveries += due
	}
	return deliveries, nil
}
