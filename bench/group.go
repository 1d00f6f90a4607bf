package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/cmd/weir/load"
)

const (
	groupWorkers = 4
	// groupBacklog is stored before each run, which ends early once half of it is done.
	groupBacklog = 100_000
)

// A jobTaker waits for a job, and returns the call that acknowledges it and waits for the confirmation.
type jobTaker func(context.Context) (ack func(context.Context) error, _ error)

func (b *bench) group() (rows []row, _ error) {
	for _, c := range []struct {
		name     string
		inFlight int
	}{{"group", 64}, {"group-lone", 1}} {
		sides, err := b.alternate(b.rounds,
			b.onNewDisk(retaining, func(s *server) ([]float64, error) { return b.workInGroup(s, c.inFlight) }),
			b.onNewDisk(jetStream, func(s *server) ([]float64, error) { return b.workInJetStream(s, c.inFlight) }),
		)
		if err != nil {
			return nil, err
		}
		rows = append(rows, higherIsBetter(c.name, "jobs/s", sides[0][0], sides[1][0]))
	}
	return rows, nil
}

// work has each worker keep inFlight jobs going, and returns how many were done a second.
func (b *bench) work(workers []jobTaker, inFlight int) ([]float64, error) {
	ctx, cancel := context.WithTimeout(b.ctx, b.duration+time.Minute)
	defer cancel()
	var begun atomic.Int64
	running, ctx := errgroup.WithContext(ctx)
	start := time.Now()
	for _, take := range workers {
		for range inFlight {
			running.Go(func() error {
				for time.Since(start) < b.duration && begun.Add(1) <= groupBacklog/2 {
					ack, err := take(ctx)
					if err == nil {
						err = ack(ctx)
					}
					if err != nil {
						return err
					}
				}
				return nil
			})
		}
	}
	err := running.Wait()
	return []float64{float64(min(begun.Load(), groupBacklog/2)) / time.Since(start).Seconds()}, err
}

func (b *bench) workInGroup(s *server, inFlight int) ([]float64, error) {
	began := time.Now() // an earlier case may have left events that were not stored
	if _, err := b.store(s, func(sent int) bool { return sent < groupBacklog }); err != nil {
		return nil, err
	}
	owner, err := b.org.IssueClaims(ordinary(true))
	if err != nil {
		return nil, err
	}
	var (
		workers []jobTaker
		seen    sync.Map
	)
	for range groupWorkers {
		c, err := client.Dial(b.ctx, client.Config{Relay: s.address, Identity: owner})
		if err != nil {
			return nil, err
		}
		defer c.Close()
		group, err := c.Join(b.ctx, eventType, load.Filter, client.GroupOptions{Name: "w", Start: began, InFlight: inFlight})
		if err != nil {
			return nil, err
		}
		workers = append(workers, func(ctx context.Context) (func(context.Context) error, error) {
			j, err := group.Next(ctx)
			if err != nil {
				return nil, err
			}
			if _, again := seen.LoadOrStore(j.ID(), true); again {
				return nil, fmt.Errorf("the job %s came twice", j.ID())
			}
			return j.Ack, nil
		})
	}
	return b.work(workers, inFlight)
}

func (b *bench) workInJetStream(s *server, inFlight int) ([]float64, error) {
	var workers []jobTaker
	for i := range groupWorkers {
		conn, err := (&natsBus{address: s.address, dir: b.org.Dir}).connect(nats.WriteBufferSize(natsWriteBuffer))
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		js, err := jetstream.New(conn)
		if err == nil && i == 0 {
			err = b.fillWorkQueue(js)
		}
		if err != nil {
			return nil, err
		}
		consumer, err := js.CreateOrUpdateConsumer(b.ctx, "r", jetstream.ConsumerConfig{Durable: "w", AckPolicy: jetstream.AckExplicitPolicy})
		if err != nil {
			return nil, err
		}
		jobs, err := consumer.Messages(jetstream.PullMaxMessages(inFlight))
		if err != nil {
			return nil, err
		}
		defer jobs.Stop()
		workers = append(workers, func(ctx context.Context) (func(context.Context) error, error) {
			m, err := jobs.Next(jetstream.NextContext(ctx))
			if err != nil {
				return nil, err
			}
			return m.DoubleAck, nil
		})
	}
	return b.work(workers, inFlight)
}

func (b *bench) fillWorkQueue(js jetstream.JetStream) error {
	events, err := load.Events(0, eventSize)
	if err != nil {
		return err
	}
	_, err = js.CreateStream(b.ctx, jetstream.StreamConfig{Name: "r", Retention: jetstream.WorkQueuePolicy, AllowAtomicPublish: true})
	for stored := 0; err == nil && stored < groupBacklog; {
		var n int
		n, err = publishAtomic(b.ctx, js, events, time.Now().Add(time.Millisecond))
		stored += n
	}
	return err
}
