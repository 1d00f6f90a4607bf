package demo

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
)

// A Ledger compares what honest publishers had acknowledged with what subscribers got.
// It is safe for concurrent use.
type Ledger struct {
	mu         sync.Mutex
	publishers map[identity.ID]bool
	accounts   []*Account
	acked      int64
}

// An Account is one subscriber's part of a ledger.
type Account struct {
	ledger     *Ledger
	filter     *filter.Filter
	tally      Tally
	next       map[identity.ID]int64 // the least number that may come from each publisher
	fromOthers int64
	withheld   int64 // by the relay's notices
}

// A Tally counts honest events. A publisher's events are numbered and a subscriber checks its
// own filter, so if as many arrived in order as were due, each arrived once.
type Tally struct {
	Published  int64 `json:"published"`  // and acknowledged
	Due        int64 `json:"due"`        // once for each subscriber whose filter matches
	Arrived    int64 `json:"arrived"`    // in order
	Disordered int64 `json:"disordered"` // repeated, or behind a later one
	Gaps       int64 `json:"gaps"`       // notices, which may come with no loss
	Short      int   `json:"short"`      // subscribers that did not get exactly their due
}

// Whole reports whether there were events, and each arrived once and in order.
func (t Tally) Whole() bool { return t.Due > 0 && t.Short == 0 && t.Disordered == 0 }

// Open adds a subscriber, to which all that matches is due from now on.
func (l *Ledger) Open(filterText string) (*Account, error) {
	f, err := filter.Parse(filterText)
	if err != nil {
		return nil, err
	}
	a := &Account{ledger: l, filter: f, next: map[identity.ID]int64{}}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.accounts = append(l.accounts, a)
	return a, nil
}

// Read enters what sub yields, until ctx ends or the subscription fails.
func (a *Account) Read(ctx context.Context, sub *client.Subscription) error {
	for {
		m, err := sub.Next(ctx)
		gap, isGap := errors.AsType[*client.Gap](err)
		switch {
		case err == nil:
			a.enter(m.Publisher.ID(), m.Event.Get("n").Int())
		case isGap:
			a.enterGap(gap)
		case errors.Is(err, ctx.Err()):
			return nil
		default:
			return err
		}
	}
}

func (a *Account) enter(from identity.ID, n int64) {
	a.ledger.mu.Lock()
	defer a.ledger.mu.Unlock()
	switch {
	case !a.ledger.publishers[from]:
		a.fromOthers++
	case n < a.next[from]:
		a.tally.Disordered++
	default:
		a.next[from] = n + 1
		a.tally.Arrived++
	}
}

func (a *Account) enterGap(gap *client.Gap) {
	a.ledger.mu.Lock()
	defer a.ledger.mu.Unlock()
	if errors.Is(gap, client.ErrHeld) {
		a.withheld += int64(gap.Events)
	} else {
		a.tally.Gaps++
	}
}

// spam returns how many events came from anyone but a publisher, and how many were said to be held.
func (a *Account) spam() (arrived, withheld int64) {
	a.ledger.mu.Lock()
	defer a.ledger.mu.Unlock()
	return a.fromOthers, a.withheld
}

func (l *Ledger) credit(e event.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.acked++
	for _, a := range l.accounts {
		if a.filter.Match(e, nil) {
			a.tally.Due++
		}
	}
}

// Tally sums up the accounts.
func (l *Ledger) Tally() Tally {
	l.mu.Lock()
	defer l.mu.Unlock()
	sum := Tally{Published: l.acked}
	for _, a := range l.accounts {
		sum.Due += a.tally.Due
		sum.Arrived += a.tally.Arrived
		sum.Disordered += a.tally.Disordered
		sum.Gaps += a.tally.Gaps
		if a.tally.Arrived != a.tally.Due {
			sum.Short++
		}
	}
	return sum
}

// Settle returns the tally once nothing is outstanding, or else when ctx ends.
func (l *Ledger) Settle(ctx context.Context) Tally {
	_ = await(ctx, func() (bool, error) { return l.Tally().Short == 0, nil }) // the tally tells
	return l.Tally()
}

// A Publisher is an honest publisher. One goroutine at a time may use it.
type Publisher struct {
	ledger *Ledger
	random *rand.Rand
	sent   int64
}

// AddPublisher adds a publisher, whose parcels follow from how many came before it.
func (l *Ledger) AddPublisher(id identity.ID) *Publisher {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.publishers == nil {
		l.publishers = map[identity.ID]bool{}
	}
	l.publishers[id] = true
	return &Publisher{ledger: l, random: rand.New(rand.NewPCG(uint64(len(l.publishers)), 0))}
}

// Publish publishes the next parcels through c, and enters them once they are acknowledged.
func (p *Publisher) Publish(ctx context.Context, c *client.Client, count int) error {
	events := make([]event.Event, count)
	for i := range events {
		events[i] = eventOf(newParcel(p.random, p.sent))
		p.sent++
	}
	if err := publishAll(ctx, c, Type, events); err != nil {
		return fmt.Errorf("the honest publisher %s: %w", c.Credential().Name(), err)
	}
	for _, e := range events {
		p.ledger.credit(e)
	}
	return nil
}

// publishAll returns once the events are acknowledged.
func publishAll(ctx context.Context, c *client.Client, eventType string, events []event.Event) error {
	for _, e := range events {
		if _, err := c.Send(ctx, eventType, e); err != nil {
			return err
		}
	}
	return c.Flush(ctx)
}
