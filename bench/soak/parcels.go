package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/cmd/weir/demo"
	"github.com/weir-relay/weir/internal/async"
)

const (
	postEvery     = 3 * time.Second
	refilterEvery = 90 * time.Second
	// history is the parcels that each courier sends first, which fills the gates' samples.
	history = 40
)

// publish keeps to one relay, since order holds only within a log.
func (t *traffic) publish(m *member) error {
	courier, inPlace := t.ledger.AddPublisher(m.Identity.Credential.ID()), false
	return t.reconnecting(t.posting, m, reconnectEvery, func(visit context.Context, conn *client.Client) error {
		for ok := true; ok; ok = async.Sleep(visit, m.around(postEvery)) {
			count := history
			if inPlace {
				count = m.due()
			}
			posting, cancel := context.WithTimeout(t.life, stepTimeout)
			err := courier.Publish(posting, conn, count)
			cancel()
			if err != nil {
				return err
			}
			if inPlace {
				t.counts[parcelsAcked].Add(int64(count))
			}
			inPlace = true
			m.ready()
		}
		return nil
	})
}

// follow resumes at the next relay each time. Half of those who do so read everything.
func (t *traffic) follow(m *member) (err error) {
	filterText := ""
	if m.number%2 == 0 {
		filterText = fmt.Sprintf("town = '%s'", demo.Towns[m.number])
	}
	account, err := t.ledger.Open(filterText)
	if err != nil {
		return err
	}
	if m.Home, err = t.mesh.org.SaveHome(m.Identity); err != nil {
		return err
	}
	place := m.number
	return t.reconnecting(t.life, m, resumeEvery, func(visit context.Context, conn *client.Client) error {
		sub, err := conn.Follow(t.life, demo.Type, filterText, client.From{Durable: "soak"})
		if err != nil {
			return err
		}
		m.ready()
		t.counts[durableReads].Add(1)
		place++
		m.Relay = t.mesh.nodes[place%relays].Address
		return errors.Join(account.Read(visit, sub), sub.Ack(), sub.Close())
	})
}

func (t *traffic) subscribe(m *member) error {
	return t.reconnecting(t.life, m, reconnectEvery, func(visit context.Context, conn *client.Client) (err error) {
		for err == nil && visit.Err() == nil {
			err = t.listen(visit, m, conn)
		}
		return err
	})
}

// listen holds one filter for a while.
func (t *traffic) listen(visit context.Context, m *member, conn *client.Client) error {
	text := fmt.Sprintf("town = '%s' AND kilos > %.2f", demo.Towns[m.random.IntN(len(demo.Towns))], 3+5*m.random.Float64())
	sub, err := conn.Subscribe(t.life, demo.Type, text)
	if err != nil {
		return err
	}
	defer sub.Close()
	m.ready()
	t.counts[liveSubscriptions].Add(1)
	ctx, cancel := context.WithTimeout(visit, m.around(refilterEvery))
	defer cancel()
	for _, err := range sub.All(ctx) {
		switch {
		case err == nil:
			t.counts[liveDeliveries].Add(1)
		case errors.Is(err, client.ErrGap):
			t.counts[liveGaps].Add(1)
		case ctx.Err() == nil:
			return err
		}
	}
	return nil
}
