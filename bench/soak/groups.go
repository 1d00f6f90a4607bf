package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/async"
)

const (
	orderType  = "order"
	groups     = 3
	workers    = 3  // in each group
	jobsAtOnce = 16 // at each worker
	failEvery  = 50 // orders
	orderEvery = 50 * time.Millisecond
)

// order publishes orders, each for the group of one line.
func (t *traffic) order(m *member) error {
	var n int64
	return t.reconnecting(t.posting, m, reconnectEvery, func(visit context.Context, conn *client.Client) error {
		m.ready()
		for async.Sleep(visit, m.around(orderEvery)) {
			var orders []map[string]event.Value
			for range m.due() {
				n++
				orders = append(orders, map[string]event.Value{"n": event.Int(n), "line": event.Int(m.random.Int64N(groups))})
			}
			if _, err := t.post(conn, orderType, orders, &t.orders); err != nil {
				return err
			}
			t.counts[ordersAcked].Add(int64(len(orders)))
		}
		return nil
	})
}

// post publishes events whose attribute n tells them apart, and enters them in the list once they are acknowledged.
func (t *traffic) post(conn *client.Client, eventType string, events []map[string]event.Value, list *checklist) (held int64, _ error) {
	ctx, cancel := context.WithTimeout(t.life, stepTimeout)
	defer cancel()
	receipts := make([]client.Receipt, len(events))
	for i, attributes := range events {
		e, err := event.New(attributes)
		if err == nil {
			receipts[i], err = conn.Send(ctx, eventType, e)
		}
		if err != nil {
			return 0, err
		}
	}
	if err := conn.Flush(ctx); err != nil {
		return 0, err
	}
	for i, receipt := range receipts {
		list.ack(eventKey(conn.Credential().Name(), events[i]["n"]))
		if _, is := receipt.Held(); is {
			held++
		}
	}
	return held, nil
}

func eventKey(publisher string, n event.Value) string { return fmt.Sprint(publisher, " ", n.Int()) }

// runGroup runs one group's workers, which share its owner's identity.
func (t *traffic) runGroup(owner *member) error {
	running, ctx := errgroup.WithContext(t.life)
	for place := range workers {
		m := *owner
		m.random = rand.New(rand.NewPCG(uint64(m.number), uint64(place)))
		running.Go(func() error {
			return t.reconnecting(ctx, &m, resumeEvery, func(visit context.Context, conn *client.Client) error {
				place++
				m.Relay = t.mesh.nodes[(m.number+place)%relays].Address
				return t.work(visit, &m, conn)
			})
		})
	}
	return running.Wait()
}

// work is one worker's stay in its group.
func (t *traffic) work(visit context.Context, m *member, conn *client.Client) error {
	joining, cancel := context.WithTimeout(t.life, stepTimeout)
	defer cancel()
	group, err := conn.Join(joining, orderType, fmt.Sprint("line = ", m.number), client.GroupOptions{Name: "packers", InFlight: jobsAtOnce})
	if err != nil {
		return err
	}
	m.ready()
	var doing errgroup.Group
	for job, err := range group.All(visit) {
		switch {
		case err == nil:
			doing.Go(func() error { return t.do(job) })
		case errors.Is(err, client.ErrGap):
			t.orders.gap()
		case visit.Err() == nil:
			return errors.Join(err, doing.Wait())
		}
	}
	t.counts[workersLeft].Add(1)
	return errors.Join(doing.Wait(), group.Close())
}

func (t *traffic) do(job *client.Job) error {
	ctx, cancel := context.WithTimeout(t.life, stepTimeout)
	defer cancel()
	n := job.Event.Get("n")
	if job.Attempt == 1 && n.Int()%failEvery == 0 {
		t.counts[jobsFailed].Add(1)
		return job.Fail(ctx, "out of boxes")
	}
	t.orders.arrive(eventKey(job.Publisher.Name(), n))
	t.counts[jobsDone].Add(1)
	return job.Ack(ctx)
}
