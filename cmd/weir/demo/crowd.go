package demo

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/admin"
)

const (
	couriers = 4
	// history is the parcels that each courier sends first, for the gates to learn from.
	history   = 500
	postEvery = 25 * time.Millisecond
)

// interests are those of the subscribers at south.
var interests = []Interest{
	{"town = 'Turin' AND kilos > 1.3", 5},
	{"price >= 17.5", 2},
	{"km BETWEEN 410 AND 650", 1},
}

// A crowd is the demo's honest clients.
type crowd struct {
	ledger   Ledger
	archive  *Account // of a subscriber at north that may read everything
	couriers []*Publisher
	posters  []*client.Client // one for each courier
	clients  []*client.Client
	reading  errgroup.Group
	stop     context.CancelFunc
}

// gather connects everyone. The crowd must be closed, also after an error.
func (c *crowd) gather(ctx context.Context, s *stage) (err error) {
	var life context.Context
	life, c.stop = context.WithCancel(context.Background())
	subscribe := func(at Node, terms admin.Terms, filterText string) (*Account, error) {
		conn, err := c.dial(ctx, s.site, at, terms)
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
	for i := range couriers {
		conn, err := c.dial(ctx, s.site, s.nodes[north], admin.Terms{Name: fmt.Sprint("courier-", i+1), Publish: parcelsOnly, Rate: 1000})
		if err != nil {
			return err
		}
		c.couriers, c.posters = append(c.couriers, c.ledger.AddPublisher(conn.Credential().ID())), append(c.posters, conn)
	}
	return nil
}

func (c *crowd) dial(ctx context.Context, site *Organisation, at Node, terms admin.Terms) (*client.Client, error) {
	id, err := site.Issue(terms)
	if err != nil {
		return nil, err
	}
	conn, err := client.Dial(ctx, client.Config{Identity: id, Relay: at.Address})
	if err == nil {
		c.clients = append(c.clients, conn)
	}
	return conn, err
}

// sendHistory has the couriers take turns, so that no one of them is the norm.
func (c *crowd) sendHistory(ctx context.Context) (err error) {
	const batch = 50
	for i := 0; i < couriers*history/batch && err == nil; i++ {
		err = c.couriers[i%couriers].Publish(ctx, c.posters[i%couriers], batch)
	}
	return err
}

// during keeps parcels flowing while do runs. All have been acknowledged when it returns nil.
func (c *crowd) during(ctx context.Context, do func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	flowing, stop := context.WithCancel(ctx)
	group.Go(func() error { defer stop(); return do(ctx) })
	group.Go(func() (err error) {
		for i := 0; err == nil && Pause(flowing, postEvery); i = (i + 1) % couriers {
			err = c.couriers[i].Publish(ctx, c.posters[i], 1+i)
		}
		return err
	})
	return group.Wait()
}

// close returns why any subscription ended early.
func (c *crowd) close() error {
	if c.stop != nil {
		c.stop()
	}
	err := c.reading.Wait()
	for _, conn := range c.clients {
		conn.Close()
	}
	return err
}
