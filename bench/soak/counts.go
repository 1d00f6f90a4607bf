package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/internal/async"
)

// The shares of the honest events, and how much of its share each must reach.
const (
	parcelShare  = 0.6
	readingShare = 0.3
	orderShare   = 0.1
	leastReached = 0.9
)

// What the clients count. All before mustHappen must happen in a run.
const (
	parcelsAcked = iota
	readingsSent
	readingsAcked
	ordersAcked
	connections
	liveSubscriptions
	liveDeliveries
	durableReads
	deviceConnections
	sessionsResumed
	readingsLive
	readingsRetained
	workersLeft
	jobsDone
	jobsFailed
	noticesHeld
	noticesReleased
	noticesDiscarded
	liveGaps
	refusalsWaitedOut
	counters

	mustHappen = liveGaps
)

var counterNames = [counters]string{
	parcelsAcked:      "parcels acknowledged",
	readingsSent:      "readings of QoS 0 sent",
	readingsAcked:     "readings of QoS 1 acknowledged",
	ordersAcked:       "orders acknowledged",
	connections:       "connections of native clients",
	liveSubscriptions: "live subscriptions",
	liveDeliveries:    "parcels delivered live",
	durableReads:      "durable subscriptions started or resumed",
	deviceConnections: "connections of MQTT devices",
	sessionsResumed:   "stored MQTT sessions resumed",
	readingsLive:      "readings delivered with QoS 0",
	readingsRetained:  "retained readings delivered",
	workersLeft:       "workers that left their group",
	jobsDone:          "jobs done",
	jobsFailed:        "jobs failed on purpose",
	noticesHeld:       "strangers' notices held",
	noticesReleased:   "held notices released by the operator",
	noticesDiscarded:  "held notices confirmed as spam",
	liveGaps:          "gaps told to live subscribers",
	refusalsWaitedOut: "refusals that honest clients waited out",
}

type counts [counters]atomic.Int64

func (c *counts) readings() int64 { return c[readingsSent].Load() + c[readingsAcked].Load() }

// events returns how many honest events have been published.
func (c *counts) events() int64 { return c[parcelsAcked].Load() + c.readings() + c[ordersAcked].Load() }

// report prints the counts and the rates, and fails if a part of the load is missing or fell short.
func (c *counts) report(w io.Writer, rate float64, ran time.Duration) (err error) {
	fmt.Fprintln(w, "\nThe load:")
	for i, name := range counterNames {
		fmt.Fprintf(w, "%9d  %s\n", c[i].Load(), name)
		if i < mustHappen && c[i].Load() == 0 {
			err = errors.Join(err, fmt.Errorf("the load had no %s", name))
		}
	}
	fmt.Fprintf(w, "\n%-8s  %7s  %7s\n", "EVENTS/S", "ASKED", "REACHED")
	for _, part := range []struct {
		name  string
		share float64
		count int64
	}{
		{"parcels", parcelShare, c[parcelsAcked].Load()}, {"readings", readingShare, c.readings()},
		{"orders", orderShare, c[ordersAcked].Load()}, {"jobs", orderShare, c[jobsDone].Load()}, {"events", 1, c.events()},
	} {
		asked, reached := part.share*rate, float64(part.count)/ran.Seconds()
		fmt.Fprintf(w, "%-8s  %7.0f  %7.0f\n", part.name, asked, reached)
		if reached < leastReached*asked {
			err = errors.Join(err, fmt.Errorf("the load reached %.0f of %.0f %s a second; use a quieter machine or a lower --rate", reached, asked, part.name))
		}
	}
	return err
}

// A checklist finds the acknowledged events that never arrive. An event may arrive
// before its ack, and more than once. A checklist is safe for concurrent use.
type checklist struct {
	mu                             sync.Mutex
	events                         map[string]fate
	acked, missing, repeated, gaps int64
}

type fate struct{ acked, arrived bool }

func (c *checklist) ack(key string) {
	c.update(key, func(f *fate) {
		f.acked = true
		c.acked++
		if !f.arrived {
			c.missing++
		}
	})
}

func (c *checklist) arrive(key string) {
	c.update(key, func(f *fate) {
		if f.arrived {
			c.repeated++
		} else if f.acked {
			c.missing--
		}
		f.arrived = true
	})
}

func (c *checklist) update(key string, change func(*fate)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.events == nil {
		c.events = map[string]fate{}
	}
	f := c.events[key]
	change(&f)
	c.events[key] = f
}

func (c *checklist) gap() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gaps++
}

// report waits until only the discarded events are missing, and fails if that is not so when ctx ends.
func (c *checklist) report(ctx context.Context, name string, discarded int64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.missing > discarded && ctx.Err() == nil {
		c.mu.Unlock()
		async.Sleep(ctx, 50*time.Millisecond)
		c.mu.Lock()
	}
	fmt.Printf("%s: %d acknowledged; %d arrived, %d discarded by the operator, %d repeated, %d gaps.\n",
		name, c.acked, c.acked-c.missing, discarded, c.repeated, c.gaps)
	if c.missing != discarded {
		return fmt.Errorf("%s: %d did not arrive, where %d were discarded", name, c.missing, discarded)
	}
	return nil
}
