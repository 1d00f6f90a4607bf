package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/cmd/weir/demo"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
)

// Each wait is random, around these means.
const (
	postEvery      = 15 * time.Second
	reconnectEvery = 3 * time.Minute
	refilterEvery  = 90 * time.Second
	resumeEvery    = 30 * time.Second
)

// history is the parcels that each courier sends first, which fills the gates' samples.
const history = 40

const joinAtOnce = 50

// honestClients each have an identity and a goroutine of its own.
type honestClients struct {
	org    *demo.Organisation
	nodes  []demo.Node
	ledger demo.Ledger // of the durable subscribers

	life, posting    context.Context // life also ends if a client fails
	end, stopPosting context.CancelFunc
	group            *errgroup.Group
	connected        chan struct{}
	publishing       sync.WaitGroup

	connections, subscriptions, resumptions, delivered, gaps, waits atomic.Int64
}

// A member is one client. It calls ready whenever it is in place, which waits until all are.
type member struct {
	client.Config
	number int
	random *rand.Rand
	ready  func()
}

func newHonestClients(ctx context.Context, org *demo.Organisation, nodes []demo.Node) *honestClients {
	c := &honestClients{org: org, nodes: nodes, connected: make(chan struct{})}
	ctx, c.end = context.WithCancel(ctx)
	c.group, c.life = errgroup.WithContext(ctx)
	c.posting, c.stopPosting = context.WithCancel(c.life)
	return c
}

// connect starts the durable subscribers first, since every event is due to them.
func (c *honestClients) connect(clients int) error {
	const durable = 2 * relays
	couriers, parcels := clients*15/100, []string{demo.Type}
	live, number := clients-couriers-durable, 0
	for _, part := range []struct {
		count  int
		who    string
		terms  admin.Terms
		behave func(*member) error
	}{
		{durable, "durable subscribers", admin.Terms{Name: "archive", Subscribe: parcels, Wide: true}, c.follow},
		{couriers, "publishers", admin.Terms{Name: "courier", Publish: parcels, Rate: 100}, c.publish},
		{live, "live subscribers", admin.Terms{Name: "shop", Subscribe: parcels}, c.subscribe},
	} {
		fmt.Printf("Connecting %d %s.\n", part.count, part.who)
		var joining errgroup.Group
		joining.SetLimit(joinAtOnce)
		for range part.count {
			number++
			m := c.newMember(number)
			joining.Go(func() error { return c.join(m, part.terms, part.behave) })
		}
		if err := joining.Wait(); err != nil {
			return err
		}
	}
	close(c.connected)
	return nil
}

func (c *honestClients) newMember(number int) *member {
	m := &member{number: number, random: rand.New(rand.NewPCG(uint64(number), 0))}
	m.Relay, m.Notify = c.nodes[number%relays].Address, func(err error) {
		if err != nil {
			c.waits.Add(1)
		}
	}
	return m
}

// join returns once the new client is in place.
func (c *honestClients) join(m *member, terms admin.Terms, behave func(*member) error) (err error) {
	terms.Name += fmt.Sprint("-", m.number)
	if m.Identity, err = c.org.Issue(terms); err != nil {
		return err
	}
	ready := make(chan struct{})
	m.ready = sync.OnceFunc(func() {
		close(ready)
		select {
		case <-c.connected:
		case <-c.life.Done():
		}
	})
	c.group.Go(func() error {
		if err := behave(m); err != nil && c.life.Err() == nil {
			return fmt.Errorf("%s: %w", terms.Name, err)
		}
		return nil
	})
	select {
	case <-ready:
		return nil
	case <-c.life.Done():
		return errors.New("not all clients could connect")
	}
}

func (m *member) around(mean time.Duration) time.Duration {
	return time.Duration(m.random.ExpFloat64() * float64(mean))
}

// reconnecting runs stay on one connection after another, each for a random time, until ctx ends.
func (c *honestClients) reconnecting(ctx context.Context, m *member, mean time.Duration, stay func(context.Context, *client.Client) error) error {
	for ctx.Err() == nil {
		dialling, cancel := context.WithTimeout(c.life, stepTimeout)
		conn, err := client.Dial(dialling, m.Config)
		cancel()
		if err != nil {
			return err
		}
		c.connections.Add(1)
		visit, cancel := context.WithTimeout(ctx, m.around(mean))
		err = stay(visit, conn)
		cancel()
		if err := errors.Join(err, conn.Close()); err != nil {
			return err
		}
	}
	return nil
}

// publish keeps to one relay, since order holds only within a log.
func (c *honestClients) publish(m *member) error {
	c.publishing.Add(1)
	defer c.publishing.Done()
	courier, count := c.ledger.AddPublisher(m.Identity.Credential.ID()), history
	return c.reconnecting(c.posting, m, reconnectEvery, func(visit context.Context, conn *client.Client) error {
		for ok := true; ok; ok = async.Sleep(visit, m.around(postEvery)) {
			posting, cancel := context.WithTimeout(c.life, stepTimeout)
			err := courier.Publish(posting, conn, count)
			cancel()
			if err != nil {
				return err
			}
			count = 1
			m.ready()
		}
		return nil
	})
}

// follow resumes at the next relay each time. Half of those who do so read everything.
func (c *honestClients) follow(m *member) (err error) {
	filterText := ""
	if m.number%2 == 0 {
		filterText = fmt.Sprintf("town = '%s'", demo.Towns[m.number])
	}
	account, err := c.ledger.Open(filterText)
	if err != nil {
		return err
	}
	if m.Home, err = c.org.SaveHome(m.Identity); err != nil {
		return err
	}
	place := m.number
	return c.reconnecting(c.life, m, resumeEvery, func(visit context.Context, conn *client.Client) error {
		sub, err := conn.Follow(c.life, demo.Type, filterText, client.From{Durable: "soak"})
		if err != nil {
			return err
		}
		m.ready()
		c.resumptions.Add(1)
		place++
		m.Relay = c.nodes[place%relays].Address
		return errors.Join(account.Read(visit, sub), sub.Ack(), sub.Close())
	})
}

func (c *honestClients) subscribe(m *member) error {
	return c.reconnecting(c.life, m, reconnectEvery, func(visit context.Context, conn *client.Client) (err error) {
		for err == nil && visit.Err() == nil {
			err = c.listen(visit, m, conn)
		}
		return err
	})
}

// listen holds one filter for a while.
func (c *honestClients) listen(visit context.Context, m *member, conn *client.Client) error {
	text := fmt.Sprintf("town = '%s' AND kilos > %.2f", demo.Towns[m.random.IntN(len(demo.Towns))], 3+5*m.random.Float64())
	sub, err := conn.Subscribe(c.life, demo.Type, text)
	if err != nil {
		return err
	}
	defer sub.Close()
	m.ready()
	c.subscriptions.Add(1)
	ctx, cancel := context.WithTimeout(visit, m.around(refilterEvery))
	defer cancel()
	for _, err := range sub.All(ctx) {
		switch {
		case err == nil:
			c.delivered.Add(1)
		case errors.Is(err, client.ErrGap):
			c.gaps.Add(1)
		case ctx.Err() == nil:
			return err
		}
	}
	return nil
}

// finish stops the publishers, and lets the durable subscribers catch up.
func (c *honestClients) finish() demo.Tally {
	c.stopPosting()
	c.publishing.Wait()
	ctx, cancel := context.WithTimeout(c.life, stepTimeout)
	defer cancel()
	return c.ledger.Settle(ctx)
}

// leave returns the first failure of any client.
func (c *honestClients) leave() error {
	c.end()
	return c.group.Wait()
}
