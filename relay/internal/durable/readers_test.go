package durable_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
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

// A subscriber may ask for more only once it has had what it asked for.
func TestAReaderThatRunsOutOfCreditWithinABatchHasWhatItPaidFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const credit = 10_000
		b := tb.StartAtHome(t, tb.Memory(), retaining, relay.New)
		p := b.Raw(b.Issue("writer", tb.Publish("order")), "order")
		p.Publish(p.Header("order"), padded(0, 0))
		r := b.Raw(b.Issue("reader", tb.Subscribe("order"), tb.Wide))
		h := r.Header("order")
		h.Kind, r.SkipOthers = pla.KindSubscription, true
		if refusal := r.Change(h, wire.OpFollow, ""); refusal != nil {
			t.Fatal(refusal)
		}
		r.Send(wire.AppendMessage(nil, wire.KindFetch, &wire.Fetch{Subject: h.Stream, From: new(wire.Cursor), Bytes: credit}))
		time.Sleep(time.Second)
		var frames []byte
		for n := range 20 {
			frames = wire.AppendFrame(frames, wire.KindPublish, []byte{0}, rawclient.Sign(p.Identity.Key, p.Header("order"), padded(n, 2000)))
		}
		p.Send(frames)
		for spent := 0; spent < credit; {
			stored, err := wire.ParseStored(r.Next(wire.KindStored))
			tb.Check(t, err)
			spent += wire.StoredOverhead + len(stored.Packet)
		}
	})
}

func TestEventsThatHaveAgedOutAreAGapAlthoughOthersHaveJustReadThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.StartAtHome(t, tb.Memory(), strings.Replace(retaining, "24h", "1m", 1), relay.New)
		c, p := b.Dial(b.Issue("reader", tb.Subscribe("order"), tb.Wide)), b.Dial(b.Issue("writer", tb.Publish("order")))
		first, second := follow(t, c, "", 0), follow(t, c, "", 0)
		tb.Check(t, p.Publish(tb.Context(t), "order", padded(0, 0)))
		tb.ExpectCount(t, first, 0, 1)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, _ = first.Next(ctx) // takes the position after the batch
		from := client.From{Position: first.Position()}
		tb.Check(t, p.Publish(tb.Context(t), "order", padded(1, 0)))
		tb.ExpectCount(t, second, 0, 2)
		time.Sleep(3 * time.Minute)
		late, err := c.Follow(tb.Context(t), "order", "", from)
		tb.Check(t, err)
		if m, err := late.Next(tb.Context(t)); !errors.Is(err, client.ErrGap) {
			t.Errorf("got %s, %v", m.Event.AppendJSON(nil), err)
		}
	})
}
