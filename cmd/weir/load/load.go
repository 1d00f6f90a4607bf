// Package load drives events through a message bus, with a bounded number in
// flight, and measures how quickly every subscriber gets all of them in order.
//
// It is part of weir's implementation, and its API may change in any release.
package load

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/async"
)

// drainTimeout is how long after its end a run waits for the events still in flight.
const drainTimeout = 20 * time.Second

// A Bus makes connections. The context of each call lasts for the whole run.
type Bus interface {
	// Publisher returns a function that queues an event on a new connection.
	Publisher(ctx context.Context) (func(event.Event) error, error)
	// Subscribe returns once a new connection passes each event's bytes to deliver,
	// one at a time. If it cannot go on, it calls fail.
	Subscribe(ctx context.Context, deliver func([]byte), fail func(error)) error
	// Close ends the connections, and returns once deliver is no longer called.
	Close()
}

// A Plan describes a run.
type Plan struct {
	Publishers, Subscribers int
	Size                    int     // of an event, in bytes
	InFlight                int     // for each publisher: sent, and not yet at every subscriber; 0 picks a number
	Rate                    float64 // events a second for each publisher; 0 is as many as it can
	Duration                time.Duration
}

// Check names what is out of range in a plan.
func (p Plan) Check() error {
	switch {
	case p.Publishers < 1 || p.Subscribers < 1 || p.Publishers+p.Subscribers > 1000:
		return errors.New("use at least one publisher and one subscriber, and at most 1,000 in all")
	case p.Size < minSize || p.Size > 64<<10:
		return fmt.Errorf("use a size from %d to 65536 bytes", minSize)
	case p.InFlight < 0 || p.InFlight > 1<<16:
		return errors.New("keep at most 65,536 events in flight")
	case !(p.Rate >= 0) || p.Duration <= 0:
		return errors.New("use a positive rate and duration")
	default:
		return nil
	}
}

// A Result is what a run measured. Latency is from the call that publishes an
// event to its delivery.
type Result struct {
	Events      int // published, and delivered to each subscriber
	Elapsed     time.Duration
	Median, P99 time.Duration
}

// PerSecond returns the events published a second.
func (r Result) PerSecond() float64 { return float64(r.Events) / r.Elapsed.Seconds() }

// A publisher's events go in steps: subscribers report, and
// latency is taken, at the last event of each.
type publisher struct {
	events   []event.Event
	publish  func(event.Event) error
	sent     int
	stepSent []atomic.Int64 // when, by step, in a ring
	received []atomic.Int64 // steps, by subscriber
	progress chan struct{}
}

type run struct {
	Plan
	step, steps int // events in a step, and steps in flight
	began       time.Time
	publishers  []*publisher
	latencies   [][]time.Duration // by subscriber
}

// Run carries out a plan, and closes the bus. A lost, repeated or reordered event
// is an error.
func Run(ctx context.Context, bus Bus, plan Plan) (Result, error) {
	if plan.InFlight == 0 {
		plan.InFlight = max(1, min(8192, 8<<20/plan.Size)/plan.Publishers)
	}
	ctx, fail := context.WithCancelCause(ctx)
	r := &run{Plan: plan, step: 1, began: time.Now(), latencies: make([][]time.Duration, plan.Subscribers)}
	if plan.Rate == 0 {
		r.step = max(1, plan.InFlight/16)
	}
	r.steps = plan.InFlight / r.step
	var result Result
	err := r.connect(ctx, bus, fail)
	if err == nil {
		result, err = r.drive(ctx)
	}
	fail(nil)
	bus.Close()
	if all := slices.Concat(r.latencies...); len(all) > 0 {
		slices.Sort(all)
		result.Median, result.P99 = all[len(all)/2], all[len(all)*99/100]
	}
	return result, err
}

func (r *run) connect(ctx context.Context, bus Bus, fail func(error)) (err error) {
	for p := range r.Publishers {
		s := &publisher{stepSent: make([]atomic.Int64, r.steps), received: make([]atomic.Int64, r.Subscribers), progress: make(chan struct{}, 1)}
		if s.events, err = Events(p, r.Size); err != nil {
			return err
		}
		if s.publish, err = bus.Publisher(ctx); err != nil {
			return err
		}
		r.publishers = append(r.publishers, s)
	}
	for subscriber := range r.Subscribers {
		if err := bus.Subscribe(ctx, r.receiver(subscriber, fail), fail); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) receiver(subscriber int, fail func(error)) func([]byte) {
	type tally struct{ events, inStep int }
	tallies := make([]tally, r.Publishers)
	return func(encoded []byte) {
		p, index, ok := stampOf(encoded)
		if !ok || p >= len(tallies) || index != tallies[p].events%cycle {
			fail(errors.New("an event was lost, repeated or reordered, or someone else publishes this type"))
			return
		}
		t, s := &tallies[p], r.publishers[p]
		t.events++
		t.inStep++
		if t.inStep < r.step {
			return
		}
		t.inStep = 0
		sent := s.stepSent[(t.events/r.step-1)%r.steps].Load()
		if taken := &r.latencies[subscriber]; len(*taken) < 1<<20 {
			*taken = append(*taken, time.Since(r.began)-time.Duration(sent))
		}
		s.received[subscriber].Add(1)
		async.Wake(s.progress)
	}
}

func (r *run) drive(ctx context.Context) (result Result, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, r.Duration+drainTimeout, fmt.Errorf("some events had not arrived %v after the run", drainTimeout))
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	start := time.Now()
	for _, s := range r.publishers {
		group.Go(func() error { return r.send(ctx, s, start) })
	}
	err = group.Wait()
	result.Elapsed = time.Since(start)
	for _, s := range r.publishers {
		result.Events += s.sent
	}
	return result, err
}

func (r *run) send(ctx context.Context, s *publisher, start time.Time) error {
	step := 0
	for ; time.Since(start) < r.Duration; step++ {
		if r.Rate > 0 {
			due := min(r.Duration, time.Duration(float64(step)/r.Rate*float64(time.Second)))
			async.Sleep(ctx, due-time.Since(start))
		}
		if err := s.await(ctx, step+1-r.steps); err != nil {
			return err
		}
		for i := range r.step {
			if i == r.step-1 {
				s.stepSent[step%r.steps].Store(int64(time.Since(r.began)))
			}
			if err := s.publish(s.events[s.sent%cycle]); err != nil {
				return err
			}
			s.sent++
		}
	}
	return s.await(ctx, step)
}

// await returns once every subscriber has had so many steps.
func (s *publisher) await(ctx context.Context, steps int) error {
	for i := range s.received {
		for s.received[i].Load() < int64(steps) && ctx.Err() == nil {
			select {
			case <-s.progress:
			case <-ctx.Done():
			}
		}
	}
	return context.Cause(ctx)
}
