package durable_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay"
)

const retaining = `
floodwatch.mode = "off"
type = [{name = "order", retain = "24h"}]`

func follow(t *testing.T, c *client.Client, filterText string, since time.Duration) *client.Subscription {
	t.Helper()
	sub, err := c.Follow(tb.Context(t), "order", filterText, client.From{Since: since})
	tb.Check(t, err)
	return sub
}

func padded(n, size int) event.Event {
	return tb.Event(`{"n":%d,"pad":%q}`, n, strings.Repeat("x", size))
}

// Readers move between the head and their own goroutines as they stall, or prove costly.
func TestEachReaderGetsItsEventsOnceWhereverItIs(t *testing.T) {
	const events = 1500
	b := tb.StartAtHome(t, tb.Memory(), retaining, relay.New)
	var costly []string
	for i := range 40 {
		costly = append(costly, fmt.Sprintf("pad LIKE '%%y%d%%'", i))
	}
	var reading sync.WaitGroup
	defer reading.Wait()
	published := make(chan struct{})
	defer close(published)
	read := func(filterText string, step int, stalls bool) {
		sub := follow(t, b.Dial(b.Issue("reader", tb.Subscribe("order"), tb.Wide)), filterText, time.Hour)
		reading.Go(func() {
			if stalls {
				<-published
			}
			for n := 0; n < events; n += step {
				if m, err := sub.Next(tb.Context(t)); err != nil || m.Event.Get("n").Int() != int64(n) {
					t.Errorf("%.40s: got %.40s, %v; want %d", filterText, m.Event.AppendJSON(nil), err, n)
					return
				}
			}
		})
	}
	p := b.Dial(b.Issue("writer", tb.Publish("order")))
	for n := range events {
		if n%500 == 0 { // at the start, and behind a head that moves
			read("", 1, false)
			read("", 1, true)
			read("third", 3, false)
			read("third OR third = TRUE OR "+strings.Join(costly, " OR "), 3, false)
		}
		_, err := p.Send(t.Context(), "order", tb.Event(`{"n":%d,"third":%t,"pad":%q}`, n, n%3 == 0, strings.Repeat("x", 8000)))
		tb.Check(t, err)
		if n%50 < 3 {
			tb.Check(t, p.Flush(tb.Context(t)))
		}
	}
	tb.Check(t, p.Flush(tb.Context(t)))
}

func TestManyReadersFarBackLeaveTheRelayWorking(t *testing.T) {
	tb.Long(t)
	const events = 150
	b := tb.StartAtHome(t, tb.Memory(), retaining, relay.New)
	p := b.Dial(b.Issue("writer", tb.Publish("order")))
	for n := range events {
		tb.Check(t, p.Publish(tb.Context(t), "order", padded(n, 200_000)))
	}
	var subs []*client.Subscription
	for range 4 {
		c := b.Dial(b.Issue("reader", tb.Subscribe("order"), tb.Wide))
		for range 64 {
			subs = append(subs, follow(t, c, fmt.Sprint("n >= ", events), time.Hour))
		}
	}
	tb.Check(t, p.Publish(tb.Context(t), "order", padded(events, 0)))
	tb.Call(b, admin.Ban, admin.ListRequest{Target: "192.0.2.1"})
	for _, sub := range subs {
		tb.ExpectCount(t, sub, events, events+1)
	}
}

func TestAStalledReadersLagShows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.StartAtHome(t, tb.Memory(), retaining, relay.New)
		sub := follow(t, b.Dial(b.Issue("slow", tb.Subscribe("order"), tb.Wide)), "", 0)
		p := b.Dial(b.Issue("writer", tb.Publish("order")))
		for n := range 70 {
			tb.Check(t, p.Publish(tb.Context(t), "order", padded(n, 200_000)))
			time.Sleep(time.Second)
		}
		s := tb.Call(b, admin.Status, admin.None{})[0].Stored
		if lag := b.Metric("weir_stored_lag_seconds"); lag < 15 || lag > 35 || s.Behind != 1 || s.Slowest != "slow" {
			t.Errorf("the lag is %d s; %+v", lag, s)
		}
		tb.ExpectCount(t, sub, 0, 70)
		synctest.Wait()
		if s := tb.Call(b, admin.Status, admin.None{})[0].Stored; s.Behind != 0 || s.Lag != 0 || s.Subscriptions != 1 {
			t.Errorf("once it has read all: %+v", s)
		}
	})
}
