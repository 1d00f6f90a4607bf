package client_test

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
)

// A flakyConn breaks after a number of writes, having passed on part of the last.
type flakyConn struct {
	net.Conn
	writes int
	part   float64
}

func (c *flakyConn) Write(b []byte) (int, error) {
	c.writes--
	if c.writes > 0 {
		return c.Conn.Write(b)
	}
	n, _ := c.Conn.Write(b[:int(c.part*float64(len(b)))])
	c.Close()
	return n, io.ErrClosedPipe
}

func TestResendsAcrossBrokenConnectionsArriveOnceWithTheirAnswers(t *testing.T) {
	const events = 3000
	seeds := uint64(10)
	if testing.Short() {
		seeds = 2
	}
	for seed := range seeds {
		synctest.Test(t, func(t *testing.T) {
			b, random := tb.Start(t, tb.Memory(), "[ratelimit.identity]\nevents = 200\nburst = 40"), rand.New(rand.NewPCG(seed, 0))
			sub, cfg := b.Watch("quake"), b.Config(b.Issue("net", tb.Publish("quake: wanted")), "")
			var dials atomic.Int32
			cfg.Dial = func(ctx context.Context, _, _ string) (net.Conn, error) {
				dials.Add(1)
				conn, err := b.Network.Dial(ctx, "")
				return &flakyConn{conn, 1 + random.IntN(40), float64(random.IntN(3)) / 2}, err
			}
			pub := tb.Dial(t, cfg)
			var receipts []client.Receipt
			for n := range events {
				r, err := pub.Send(t.Context(), "quake", tb.Event(`{"n":%d,"wanted":%t}`, n, n%7 != 0))
				tb.Check(t, err)
				receipts = append(receipts, r)
			}
			for n, r := range receipts {
				switch err := r.Wait(t.Context()); {
				case n%7 != 0 && err == nil:
					tb.ExpectCount(t, sub, n, n+1)
				case n%7 != 0 || !errors.Is(err, client.ErrNotGranted):
					t.Fatalf("seed %d, event %d: %v", seed, n, err)
				}
			}
			if admitted := b.Metric("weir_admitted_events_total"); admitted != events-events/7-1 || dials.Load() < 10 {
				t.Fatalf("seed %d: %d events were admitted over %d connections", seed, admitted, dials.Load())
			}
		})
	}
}

func TestPublishingAndSubscribingOutliveARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "")
		c := b.Dial(b.Issue("both", tb.Publish("quake"), tb.Subscribe("quake")))
		tb.Check(t, c.Advertise(t.Context(), "quake", "n < 5"))
		sub, err := c.Subscribe(t.Context(), "quake", "n >= 0")
		tb.Check(t, err)
		tb.Check(t, c.Publish(t.Context(), "quake", tb.Count(0, 1)[0]))
		b.Stop()
		for _, e := range tb.Count(1, 6) {
			_, err := c.Send(t.Context(), "quake", e)
			tb.Check(t, err)
		}
		time.Sleep(20 * time.Second)
		b.Run("")
		if err := c.Flush(t.Context()); !errors.Is(err, client.ErrNotGranted) {
			t.Fatalf("the event outside the advertisement got %v", err)
		}
		tb.Check(t, c.Flush(t.Context()))
		tb.ExpectCount(t, sub, 0, 1)
		if _, err := sub.Next(t.Context()); !errors.Is(err, client.ErrGap) || !errors.Is(err, client.ErrUnavailable) {
			t.Fatalf("got %v, want a gap for the outage", err)
		}
		tb.ExpectCount(t, sub, 1, 5)
	})
}

// A garblingConn spoils what it reads once garble is set, and from then on lets the
// other side hear nothing, not even that it has closed.
type garblingConn struct {
	net.Conn
	garble *atomic.Bool
	mute   atomic.Bool
}

func (c *garblingConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if n > 1 && c.garble.Swap(false) {
		b[1] ^= 0x40
		c.mute.Store(true)
	}
	return n, err
}

func (c *garblingConn) Write(b []byte) (int, error) {
	if c.mute.Load() {
		return len(b), nil
	}
	return c.Conn.Write(b)
}

func (c *garblingConn) Close() error {
	if c.mute.Load() {
		return nil
	}
	return c.Conn.Close()
}

func TestSubscriptionsSurviveAGarbledConnectionThatTheRelayStillHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "[subscribers]\nmax_filters = 1")
		var garble atomic.Bool
		cfg := b.Config(b.Issue("reader", tb.Subscribe("quake")), "")
		cfg.Dial = func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, err := b.Network.Dial(ctx, "")
			return &garblingConn{Conn: conn, garble: &garble}, err
		}
		sub, err := tb.Dial(t, cfg).Subscribe(t.Context(), "quake", "n >= 0")
		tb.Check(t, err)
		garble.Store(true)
		time.Sleep(time.Minute)
		tb.Check(t, b.Dial(b.Issue("net", tb.Publish("quake"))).Publish(t.Context(), "quake", tb.Count(0, 1)[0]))
		if _, err := sub.Next(t.Context()); !errors.Is(err, client.ErrGap) || b.Refusals("enforce", "too-large") == 0 {
			t.Fatalf("got %v, want a gap after the relay refused a second filter", err)
		}
		tb.ExpectCount(t, sub, 0, 1)
	})
}

func TestAnIdleClientPublishesAgainHoursLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "")
		sub, pub := b.Watch("*"), b.Dial(b.Issue("net", tb.Publish("*")))
		tb.Check(t, pub.Advertise(t.Context(), "stated", "n >= 0"))
		for n, pause := range []time.Duration{0, 3 * time.Minute, 6 * time.Minute, 9*time.Minute + 59*time.Second, 3 * time.Hour} {
			time.Sleep(pause)
			began := time.Now()
			for _, eventType := range []string{"stated", "implied"} {
				tb.Check(t, pub.Publish(t.Context(), eventType, tb.Count(n, n+1)[0]))
				tb.ExpectCount(t, sub, n, n+1)
			}
			if time.Since(began) != 0 {
				t.Fatalf("a lone event waited %v", time.Since(began))
			}
		}
	})
}

func TestAcksAreHeldBackOnlyWhileNobodyWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "")
		sub, pub := b.Watch("quake"), b.Dial(b.Issue("net", tb.Publish("quake")))
		for n, wait := range []func(client.Receipt) time.Duration{
			func(client.Receipt) time.Duration {
				time.Sleep(wire.AckDelay)
				synctest.Wait()
				return wire.AckDelay
			},
			func(r client.Receipt) time.Duration { tb.Check(t, r.Wait(t.Context())); return 0 },
			func(client.Receipt) time.Duration { tb.Check(t, pub.Flush(t.Context())); return 0 },
			func(client.Receipt) time.Duration { pub.Close(); return 0 },
		} {
			synctest.Wait() // a writer that is still busy with the last ack would take the next along
			began := time.Now()
			r, err := pub.Send(t.Context(), "quake", tb.Count(n, n+1)[0])
			tb.Check(t, err)
			tb.ExpectCount(t, sub, n, n+1)
			synctest.Wait()
			if r.Done() {
				t.Fatalf("%d: an ack that nobody waited for was written at once", n)
			}
			if want := wait(r); !r.Done() || r.Wait(t.Context()) != nil || time.Since(began) != want {
				t.Fatalf("%d: after %v, done is %t", n, time.Since(began), r.Done())
			}
		}
	})
}

func TestARefusedTypeLeavesTheOthersAlone(t *testing.T) {
	b := tb.Start(t, tb.Loopback(), `extends = "hardened"`)
	pub, ctx, e := b.Dial(b.Issue("net", tb.Publish("quake"), tb.Publish("flight: n < 9"))), tb.Context(t), tb.Count(0, 1)[0]
	for eventType, want := range map[string]error{"quake": client.ErrBlackHole, "weather": client.ErrNotGranted, "flight": nil} {
		if err := pub.Publish(ctx, eventType, e); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", eventType, err, want)
		}
	}
	tb.Check(t, pub.Advertise(ctx, "quake", "n = 0"))
	tb.Check(t, pub.Publish(ctx, "quake", e))
	if err := pub.Publish(ctx, "no such", e); err == nil || !strings.Contains(err.Error(), "not an event type") {
		t.Errorf("a bad type got %v", err)
	}
	if _, err := pub.Subscribe(ctx, "quake", "n == 1"); !errors.As(err, new(*filter.SyntaxError)) {
		t.Errorf("a bad filter got %v", err)
	}
}

func TestManyGoroutinesShareAClient(t *testing.T) {
	const publishers, each = 8, 5000
	b := tb.Start(t, tb.Loopback(), "")
	sub, pub, ctx := b.Watch("quake"), b.Dial(b.Issue("net", tb.Publish("quake"))), tb.Context(t)
	var all sync.WaitGroup
	defer all.Wait()
	for p := range publishers {
		all.Go(func() {
			for n := range each {
				r, err := pub.Send(ctx, []string{"quake", "quake.deep"}[p%2], tb.Event(`{"p":%d,"n":%d}`, p, n))
				if err == nil && n%500 == 0 {
					err = r.Wait(ctx)
				}
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	var next [publishers]int64
	for range publishers * each {
		m, err := sub.Next(ctx)
		tb.Check(t, err)
		if p := m.Event.Get("p").Int(); m.Event.Get("n").Int() == next[p] {
			next[p]++
		} else {
			t.Fatalf("got %v, want n = %d", m.Event, next[p])
		}
	}
}

func TestTheLargestEventsAndAProgramThatStopsReading(t *testing.T) {
	const events = 300 // 75 MiB
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "")
		c := b.Dial(b.Issue("both", tb.Publish("quake"), tb.Subscribe("quake"), tb.Wide))
		sub, err := c.Subscribe(t.Context(), "quake", "")
		tb.Check(t, err)
		for _, e := range tb.Count(100, 100+events) {
			e, err := e.WithPayload(make([]byte, event.MaxSize-10))
			tb.Check(t, err)
			if len(e.Bytes()) != event.MaxSize {
				t.Fatalf("the event has %d bytes", len(e.Bytes()))
			}
			tb.Check(t, c.Publish(t.Context(), "quake", e))
		}
		synctest.Wait()
		received := 0
		for _, err = range sub.All(t.Context()) {
			if err != nil {
				break
			}
			received++
		}
		if gap, _ := errors.AsType[*client.Gap](err); gap == nil || !errors.Is(err, client.ErrSlowConsumer) || received+gap.Events != events || received < 250 {
			t.Fatalf("got %d events, then %v", received, err)
		}
		tb.Check(t, c.Publish(t.Context(), "quake", tb.Count(0, 1)[0]))
		tb.ExpectCount(t, sub, 0, 1)
	})
}

func TestSendBlocksAtItsBoundAndDialGivesUpWithTheCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "")
		id := b.Issue("net", tb.Publish("quake"))
		pub, e := b.Dial(id), tb.Count(0, 1)[0]
		b.Stop()
		queued, ctx := -1, tb.Context(t)
		var err error
		for ; err == nil; queued++ {
			_, err = pub.Send(ctx, "quake", e)
		}
		_, dialErr := client.Dial(tb.Context(t), b.Config(id, ""))
		for _, err := range []error{err, dialErr} {
			if queued != 32768 || !errors.Is(err, client.ErrUnavailable) || !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("after %d events: %v", queued, err)
			}
		}
	})
}

func TestClosingEndsTheIteration(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "")
		c := b.Dial(b.Issue("reader", tb.Subscribe("quake")))
		for _, closer := range []func(*client.Subscription) error{(*client.Subscription).Close, func(*client.Subscription) error { return c.Close() }} {
			sub, err := c.Subscribe(t.Context(), "quake", "n = 1")
			tb.Check(t, err)
			time.AfterFunc(time.Second, func() { _ = closer(sub) })
			for m, err := range sub.All(t.Context()) {
				t.Fatalf("got %v, %v", m, err)
			}
			synctest.Wait()
			if b.Metric("weir_subscriptions") != 0 {
				t.Fatal("the relay still holds the subscription")
			}
		}
		if _, err := c.Subscribe(t.Context(), "quake", "n = 1"); !errors.Is(err, client.ErrClosed) {
			t.Fatalf("after Close: %v", err)
		}
	})
}
