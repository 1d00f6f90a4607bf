package main

import (
	"time"

	"github.com/weir-relay/weir/cmd/weir/load"
)

const (
	eventSize = 128
	inFlight  = 16384
)

// A contest is a plan, and how each side goes about it.
type contest struct {
	load.Plan
	signed    bool // NATS clients sign and verify each message
	awaitAcks bool // weir's publishers wait for each ack, which NATS does not send
}

// compare runs a plan through weir and through NATS. The figures of each side are
// events a second, and the median and 99th percentile of latency in microseconds.
func (b *bench) compare(c contest) (weir, peer []float64, _ error) {
	c.Size, c.Duration = eventSize, b.duration
	run := func(bus load.Bus) ([]float64, error) {
		r, err := load.Run(b.ctx, bus, c.Plan)
		return []float64{r.PerSecond(), float64(r.Median) / float64(time.Microsecond), float64(r.P99) / float64(time.Microsecond)}, err
	}
	sides, err := b.alternate(b.rounds,
		b.against("weir", func(s *server) ([]float64, error) {
			bus := b.bus(s, eventType)
			bus.AwaitAcks = c.awaitAcks
			return run(bus)
		}),
		b.against("nats", func(s *server) ([]float64, error) {
			return run(&natsBus{address: s.address, dir: b.org.Dir, signed: c.signed})
		}),
	)
	if err != nil {
		return nil, nil, err
	}
	return sides[0], sides[1], nil
}

func (b *bench) throughput(name string, c contest) ([]row, error) {
	weir, peer, err := b.compare(c)
	if err != nil {
		return nil, err
	}
	n := float64(c.Subscribers)
	return []row{higherIsBetter(name, "deliveries/s", n*weir[0], n*peer[0])}, nil
}

func (b *bench) stream() ([]row, error) {
	return b.throughput("stream", contest{Plan: load.Plan{Publishers: 1, Subscribers: 1, InFlight: inFlight}})
}

func (b *bench) fanout() ([]row, error) {
	return b.throughput("fanout", contest{Plan: load.Plan{Publishers: 1, Subscribers: 10, InFlight: inFlight}})
}

func (b *bench) signed() ([]row, error) {
	return b.throughput("signed", contest{Plan: load.Plan{Publishers: 1, Subscribers: 1, InFlight: inFlight}, signed: true})
}

func (b *bench) lone() ([]row, error) {
	return b.throughput("lone", contest{Plan: load.Plan{Publishers: 100, Subscribers: 1, InFlight: 1}, signed: true})
}

func (b *bench) loneAwaited() ([]row, error) {
	return b.throughput("lone-awaited", contest{Plan: load.Plan{Publishers: 100, Subscribers: 1, InFlight: 1}, signed: true, awaitAcks: true})
}

func (b *bench) latency() ([]row, error) {
	weir, peer, err := b.compare(contest{Plan: load.Plan{Publishers: 1, Subscribers: 1, InFlight: inFlight, Rate: 1000}})
	if err != nil {
		return nil, err
	}
	return []row{lowerIsBetter("latency", "µs", weir[1], peer[1]), lowerIsBetter("latency-p99", "µs", weir[2], peer[2])}, nil
}
