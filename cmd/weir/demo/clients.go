package demo

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
)

const (
	publishers = 4
	// history is the parcels that each publisher sends first, for the gates to learn from.
	history      = 500
	publishEvery = 25 * time.Millisecond
)

// interests are those of the subscribers at south.
var interests = []Interest{
	{"town = 'Turin' AND kilos > 1.3", 5},
	{"price >= 17.5", 2},
	{"km BETWEEN 410 AND 650", 1},
}

// honestClients are the demo's publishers and subscribers.
type honestClients struct {
	ledger         Ledger
	archive        *Account // of a subscriber at north that may read everything
	publishers     []*Publisher
	publisherConns []*client.Client // one for each publisher
	clients        []*client.Client
	reading        errgroup.Group
	stop           context.CancelFunc
}

// connect connects every client. They must be closed, also after an error.
func (c *honestClients) connect(ctx context.Context, s *relayGroup) (err error) {
	var life context.Context
	life, c.stop = context.WithCancel(context.Background())
	subscribe := func(at Node, terms admin.Terms, filterText string) (*Account, error) {
		conn, err := c.dial(ctx, s.org, at, terms)
		if err != nil {
			return nil, err
		}
		sub, err := conn.Subscribe(ctx, Type, filterText)
		if err != nil {
			return nil, fmt.Errorf("the honest subscriber %s: %w", terms.Name, err)
		}
		account, err := c.ledger.Open(filterText)
		if err == nil {
			c.reading.Go(func() error { return account.Read(life, sub) })
		}
		return account, err
	}
	for _, in := range interests {
		for range in.Subscribers {
			terms := admin.Terms{Name: fmt.Sprint("shop-", len(c.clients)+1), Subscribe: parcelsOnly}
			if _, err := subscribe(s.nodes[south], terms, in.Filter); err != nil {
				return err
			}
		}
	}
	if c.archive, err = subscribe(s.nodes[north], admin.Terms{Name: "archive", Subscribe: parcelsOnly, Wide: true}, ""); err != nil {
		return err
	}
	for i := range publishers {
		conn, err := c.dial(ctx, s.org, s.nodes[north], admin.Terms{Name: fmt.Sprint("courier-", i+1), Publish: parcelsOnly, Rate: 1000})
		if err != nil {
			return err
		}
		c.publishers, c.publisherConns = append(c.publishers, c.ledger.AddPublisher(conn.Credential().ID())), append(c.publisherConns, conn)
	}
	return nil
}

func (c *honestClients) dial(ctx context.Context, org *Organisation, at Node, terms admin.Terms) (*client.Client, error) {
	conn, err := org.dial(ctx, at, terms)
	if err == nil {
		c.clients = append(c.clients, conn)
	}
	return conn, err
}

// sendHistory has the publishers take turns, so that no one of them is the norm.
func (c *honestClients) sendHistory(ctx context.Context) (err error) {
	const batch = 50
	for i := 0; i < publishers*history/batch && err == nil; i++ {
		err = c.publishers[i%publishers].Publish(ctx, c.publisherConns[i%publishers], batch)
	}
	return err
}

// during keeps parcels flowing while do runs. All have been acknowledged when it returns nil.
func (c *honestClients) during(ctx context.Context, do func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	publishing, stop := context.WithCancel(ctx)
	group.Go(func() error { defer stop(); return do(ctx) })
	group.Go(func() (err error) {
		for i := 0; err == nil && async.Sleep(publishing, publishEvery); i = (i + 1) % publishers {
			err = c.publishers[i].Publish(ctx, c.publisherConns[i], 1+i)
		}
		return err
	})
	return group.Wait()
}

// close returns why any subscription ended early.
func (c *honestClients) close() error {
	if c.stop != nil {
		c.stop()
	}
	err := c.reading.Wait()
	for _, conn := range c.clients {
		conn.Close()
	}
	return err
}
