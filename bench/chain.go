package main

import (
	"context"
	"errors"
	"time"

	"github.com/weir-relay/weir/cmd/weir/load"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
)

// routing is ample for links to come up, and a subscription to cross them.
const routing = 1500 * time.Millisecond

var hops = []string{"first", "middle", "last"}

// chain measures the processor time for an event at each of three relays in a row, beside
// that of a relay which has both the publisher and the subscriber.
func (b *bench) chain() (rows []row, _ error) {
	for _, name := range hops {
		claims := identity.Claims{Name: name, Roles: []identity.Role{identity.RoleRelay}, Subscribe: []identity.Grant{{Type: event.AnyType}}, Expires: time.Now().Add(time.Hour)}
		if _, err := b.org.saveHome(claims); err != nil {
			return nil, err
		}
	}
	for _, shape := range []struct {
		name string
		plan load.Plan
	}{
		{"chain", load.Plan{Publishers: 1, Subscribers: 1, InFlight: inFlight}},
		{"chain-lone", load.Plan{Publishers: 100, Subscribers: 1, InFlight: 1}},
	} {
		costs, err := b.alternate(b.rounds, b.through(shape.plan, "weir"), b.through(shape.plan, hops...))
		if err != nil {
			return nil, err
		}
		rows = append(rows, row{Case: shape.name + "-single", Weir: costs[0][0], Unit: "ns/event"})
		for i, name := range hops {
			rows = append(rows, row{Case: shape.name + "-" + name, Weir: costs[1][i] / costs[0][0], Unit: "of a single relay"})
		}
	}
	return rows, nil
}

// through makes a trial of new relays in a row. Its figures are each one's time for an event.
func (b *bench) through(plan load.Plan, kinds ...string) trial {
	plan.Size, plan.Duration = eventSize, b.duration
	return func() (costs []float64, err error) {
		bus := &rowBus{}
		var peers []string
		for _, kind := range kinds {
			s, startErr := b.start(kind, peers...)
			if startErr != nil {
				return nil, startErr
			}
			defer func() { err = errors.Join(err, s.stop()) }()
			bus.relays, peers = append(bus.relays, s), []string{s.address}
		}
		bus.Weir, bus.last = b.bus(bus.relays[0], eventType), b.bus(bus.relays[len(kinds)-1], eventType)
		result, err := load.Run(b.ctx, bus, plan)
		for _, spent := range bus.spent {
			costs = append(costs, spent/float64(result.Events))
		}
		return costs, errors.Join(err, bus.err)
	}
}

// A rowBus publishes at the first relay and subscribes at the last. It meters the relays from
// when the subscription has crossed them until it is closed.
type rowBus struct {
	*load.Weir
	last   *load.Weir
	relays []*server
	spent  []float64
	err    error
}

func (r *rowBus) Subscribe(ctx context.Context, deliver func([]byte), fail func(error)) error {
	if err := r.last.Subscribe(ctx, deliver, fail); err != nil {
		return err
	}
	if len(r.relays) > 1 {
		time.Sleep(routing) // if that is too short, events are lost and the run fails
	}
	r.spent = make([]float64, len(r.relays))
	r.meter()
	return r.err
}

// meter turns each figure into the time that its relay has spent since.
func (r *rowBus) meter() {
	for i, before := range r.spent {
		now, err := r.relays[i].ask("cpu")
		r.spent[i], r.err = now-before, errors.Join(r.err, err)
	}
}

func (r *rowBus) Close() {
	r.meter()
	r.Weir.Close()
	r.last.Close()
}
