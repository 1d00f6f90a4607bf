// Package demo runs three relays on loopback with honest clients, attacks them, and
// judges by the relays' own records whether they held. The soak in bench reuses its parts.
//
// It is part of weir's implementation, and its API may change in any release.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/policies"
)

const (
	// deliveryTimeout is how long events may take to arrive after the last was acknowledged.
	deliveryTimeout = 8 * time.Second
	attackEvery     = 2 * time.Second
)

// A Demo goes through Start, Populate, Attack, Warn, Snoop and Deliveries in that order, and
// then perhaps Keep. An error from them means that the demo could not go on; what it finds untrue
// is in Faults. It must be closed, also if Start fails.
type Demo struct {
	// Faults are the claims that have turned out untrue.
	Faults []string

	relays        relayGroup
	honest        honestClients
	attackers     *Attackers
	through, held int64 // what the relays told attackers of the events that they admitted
	warned        int64 // events of the flood warning
	kept          bool

	// Tests break the demo with these.
	editPolicy      func(relay string, p *policies.Policy)
	deliveryTimeout time.Duration
}

// Start runs the relays, and returns once they are linked.
func (d *Demo) Start(ctx context.Context) (err error) {
	if err := d.relays.open(d.editPolicy); err != nil {
		return err
	}
	if d.attackers, err = NewAttackers(ctx, d.relays.org, d.relays.nodes[south]); err != nil {
		return err
	}
	return d.relays.org.AwaitMesh(ctx, d.relays.nodes)
}

// Organisation returns the demo's folder and operator.
func (d *Demo) Organisation() *Organisation { return d.relays.org }

// Nodes returns the relays in the order of their links. The operator dials the first.
func (d *Demo) Nodes() []Node { return d.relays.nodes }

// Honest is who the honest clients are, and what they have sent.
type Honest struct {
	Publishers  int   `json:"publishers"`
	Subscribers int   `json:"subscribers"`
	Events      int64 `json:"events"`
}

// Populate connects the honest clients, and has them send enough for the gates to learn from.
func (d *Demo) Populate(ctx context.Context) (Honest, error) {
	c := &d.honest
	err := c.connect(ctx, &d.relays)
	if err == nil {
		err = c.sendHistory(ctx)
	}
	return Honest{len(c.publisherConns), len(c.clients) - len(c.publisherConns), c.ledger.Tally().Published}, err
}

// Attack runs each attack once amid honest traffic, and tells of each as it ends.
func (d *Demo) Attack(ctx context.Context, report func(Outcome)) error {
	return d.honest.during(ctx, func(ctx context.Context) error {
		for _, kind := range attacks {
			at := d.relays.nodes[north]
			if kind.name == "forger" { // the rest need north's traffic or blacklist
				at = d.relays.nodes[south]
			}
			o, err := d.attackers.Attack(ctx, at)
			if err != nil {
				return err
			}
			if len(kind.terms.Publish) > 0 {
				d.through += o.Through
				d.held += o.Held
			}
			d.fault(o.Fault)
			report(o)
		}
		return nil
	})
}

// Snoop returns what the relay in the middle knows of each interest at south.
func (d *Demo) Snoop(ctx context.Context) (seen []SeenFilter, _ error) {
	// Filters have crossed the links once the events that they draw have come back.
	settling, cancel := d.settling(ctx)
	defer cancel()
	d.honest.ledger.Settle(settling)
	entries, err := d.relays.org.routesFrom(ctx, d.relays.nodes[snoop], relayNames[south])
	if err != nil {
		return nil, err
	}
	for _, in := range interests {
		s, err := findSeen(in, entries)
		if err != nil {
			return nil, err
		}
		d.fault(s.Fault)
		seen = append(seen, s)
	}
	return seen, nil
}

// Deliveries is what became of all events.
type Deliveries struct {
	Tally
	Admitted int64 `json:"admitted"` // by north's counter
	Spam     int64 `json:"spam"`     // the attackers' events that reached the archive there
	Held     int64 `json:"held"`     // those that the archive was told are held
	Warnings int64 `json:"warnings"` // the events of the flood warning, which the tally leaves out
}

// Deliveries checks that the honest events arrived, and that north's counter and its
// archive agree with what the attackers were told.
func (d *Demo) Deliveries(ctx context.Context) (Deliveries, error) {
	settling, cancel := d.settling(ctx)
	defer cancel()
	got := Deliveries{Tally: d.honest.ledger.Settle(settling), Warnings: d.warned}
	honest := got.Published + got.Warnings
	err := await(ctx, func() (bool, error) {
		status, err := call(ctx, d.relays.org, d.relays.nodes[north], admin.Status, admin.None{})
		for _, s := range status {
			got.Admitted = s.Admitted
		}
		got.Spam, got.Held = d.honest.archive.spam()
		return got.Spam >= d.through && got.Held >= d.held && got.Admitted >= honest+d.through+d.held || settling.Err() != nil, err
	})
	if !got.Whole() {
		d.fault(fmt.Sprintf("%d of %d honest deliveries were made, with %d more out of order and %d gaps", got.Arrived, got.Due, got.Disordered, got.Gaps))
	}
	if got.Spam != d.through || got.Held != d.held || got.Admitted != honest+d.through+d.held {
		d.fault(fmt.Sprintf("attackers were told of %d events through and %d held, but north counts %d in all, and its archive got %d and was told of %d held",
			d.through, d.held, got.Admitted-honest, got.Spam, got.Held))
	}
	return got, err
}

// ConsoleLink returns a link that signs one browser in to north's console, as the operator.
func (d *Demo) ConsoleLink(ctx context.Context) (string, error) {
	tickets, err := call(ctx, d.relays.org, d.relays.nodes[north], admin.Console, admin.ConsoleRequest{})
	if err != nil {
		return "", err
	}
	return tickets[0].Link, nil
}

// Keep goes on with honest traffic, and attacks at north, until ctx ends. The operator may
// now ban or allow anyone, so nothing is judged and no client's failure ends it.
func (d *Demo) Keep(ctx context.Context) {
	d.kept = true
	var publishing sync.WaitGroup
	for i, publisher := range d.honest.publishers {
		publishing.Go(func() {
			for async.Sleep(ctx, publishers*publishEvery) {
				_ = publisher.Publish(ctx, d.honest.publisherConns[i], 1+i)
			}
		})
	}
	for async.Sleep(ctx, attackEvery) {
		attacking, cancel := context.WithTimeout(ctx, deliveryTimeout)
		_, _ = d.attackers.Attack(attacking, d.relays.nodes[north])
		cancel()
	}
	publishing.Wait()
}

// Close stops everything, and removes the demo's folder.
func (d *Demo) Close() error {
	err := d.honest.close()
	if d.kept {
		err = nil
	}
	return errors.Join(err, d.relays.close())
}

func (d *Demo) settling(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, cmp.Or(d.deliveryTimeout, deliveryTimeout))
}

func (d *Demo) fault(text string) {
	if text != "" {
		d.Faults = append(d.Faults, text)
	}
}
