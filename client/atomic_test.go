package client_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
)

// expectBatch reads the events from first up to end, which must have come in one packet.
func expectBatch(t *testing.T, sub *client.Subscription, first, end int) {
	t.Helper()
	tb.ExpectCount(t, sub, first, first+1)
	if sub.Buffered() != end-first-1 {
		t.Fatalf("the batch from %d to %d came with %d events", first, end, sub.Buffered()+1)
	}
	tb.ExpectCount(t, sub, first+1, end)
}

func TestAtomicBatchesStayWholeUnderEveryBudgetAndBrokenConnections(t *testing.T) {
	for name, c := range map[string]struct {
		policy    string
		allowance tb.Option
	}{
		"identity":   {"[ratelimit.identity]\nevents = 5\nburst = 40", tb.Rate(0, 0)},
		"bytes":      {"[ratelimit.identity]\nbytes = 100\nbyte_burst = 100", tb.Rate(0, 0)},
		"type":       {"[[type]]\nname = 'quake'\nratelimit = { events = 20, burst = 40 }", tb.Rate(0, 0)},
		"credential": {"", tb.Rate(20, 40)},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b, random, breaks := tb.Start(t, tb.Memory(), c.policy), rand.New(rand.NewPCG(1, 0)), rand.New(rand.NewPCG(2, 0))
				sub, cfg := b.Watch("quake"), b.Config(b.Issue("net", tb.Publish("quake: n >= 0"), c.allowance), "")
				cfg.Dial = func(ctx context.Context, _, _ string) (net.Conn, error) {
					conn, err := b.Network.Dial(ctx, "")
					return &flakyConn{conn, 4 + breaks.IntN(20), float64(breaks.IntN(3)) / 2}, err
				}
				pub := tb.Dial(t, cfg)
				type sent struct {
					client.Receipt
					first, end, faulty int
				}
				var batches []sent
				for first := 0; first < 900; first = batches[len(batches)-1].end {
					s := sent{first: first, end: first + 1 + random.IntN(40), faulty: -1}
					events := tb.Count(s.first, s.end)
					if random.IntN(4) == 0 {
						s.faulty = random.IntN(len(events))
						events[s.faulty] = tb.Event(`{"n":-1}`)
					}
					var err error
					s.Receipt, err = pub.SendAll(t.Context(), "quake", events...)
					tb.Check(t, err)
					batches = append(batches, s)
				}
				for _, s := range batches {
					err := s.Wait(t.Context())
					refused, _ := errors.AsType[*client.BatchError](err)
					switch {
					case s.faulty < 0 && err == nil:
						expectBatch(t, sub, s.first, s.end)
					case refused == nil || refused.Index != s.faulty || !errors.Is(err, client.ErrNotGranted):
						t.Fatalf("the batch from %d, faulty at %d, got %v", s.first, s.faulty, err)
					}
				}
				tb.Check(t, pub.Close()) // every failure has been told
			})
		})
	}
}

func TestABatchThatCanNeverFitFailsAloneAndAtOnce(t *testing.T) {
	tagged := func(n int) event.Event {
		var tags []string
		for i := range 100 {
			tags = append(tags, fmt.Sprintf(`"t%d"`, i))
		}
		return tb.Event(`{"n":%d,"tags":[%s]}`, n, strings.Join(tags, ","))
	}
	for name, c := range map[string]struct {
		policy    string
		allowance tb.Option
		batch     []event.Event
	}{
		"identity":   {"[ratelimit.identity]\nevents = 20\nburst = 40", tb.Rate(0, 0), tb.Count(100, 141)},
		"type":       {"[[type]]\nname = 'quake'\nratelimit = { events = 20, burst = 40 }", tb.Rate(0, 0), tb.Count(100, 141)},
		"credential": {"", tb.Rate(20, 40), tb.Count(100, 141)},
		"costly":     {"floodwatch.max_tags = 10\n[ratelimit.identity]\nevents = 20\nburst = 40", tb.Rate(0, 0), slices.Repeat([]event.Event{tagged(100)}, 40)},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := tb.Start(t, tb.Memory(), c.policy)
				sub, pub, began := b.Watch("quake"), b.Dial(b.Issue("net", tb.Publish("quake"), c.allowance)), time.Now()
				_, err := pub.Send(t.Context(), "quake", tb.Count(0, 1)[0])
				tb.Check(t, err)
				if err := pub.PublishAll(t.Context(), "quake", c.batch...); !errors.Is(err, client.ErrTooLarge) || time.Since(began) > time.Second {
					t.Fatalf("got %v after %v", err, time.Since(began))
				}
				tb.Check(t, pub.PublishAll(t.Context(), "quake", tb.Count(1, 41)...))
				expectBatch(t, sub, 0, 1)
				expectBatch(t, sub, 1, 41)
				// This costs more than the burst, and than a packet that can be cut may overspend.
				tb.Check(t, pub.PublishAll(t.Context(), "quake", slices.Repeat([]event.Event{tagged(41)}, 10)...))
			})
		})
	}
}

func TestABatchIsAtMostOnePacket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "")
		sub, pub := b.Watch("quake"), b.Dial(b.Issue("net", tb.Publish("quake")))
		padded := func(n int) event.Event { return tb.Event(`{"pad":"%s"}`, strings.Repeat("x", n)) }
		size := client.MaxBatchBytes/client.MaxBatchEvents - (len(padded(200).Bytes()) - 200)
		for _, batch := range [][]event.Event{tb.Count(0, client.MaxBatchEvents+1), slices.Repeat([]event.Event{padded(size + 1)}, client.MaxBatchEvents)} {
			if err := pub.PublishAll(t.Context(), "quake", batch...); !errors.Is(err, client.ErrBatchTooLarge) {
				t.Fatalf("got %v", err)
			}
		}
		tb.Check(t, pub.PublishAll(t.Context(), "quake"))
		tb.Check(t, pub.PublishAll(t.Context(), "quake", slices.Repeat([]event.Event{padded(size)}, client.MaxBatchEvents)...))
		if _, err := sub.Next(t.Context()); err != nil || sub.Buffered() != client.MaxBatchEvents-1 {
			t.Fatalf("got %v, and %d more events", err, sub.Buffered())
		}
	})
}

func TestAnOlderRelayIsSentNothingThatItWouldMisread(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHostile(t, tb.Publish("quake"))
		_, getErr := h.client.Get(t.Context(), "quake", "")
		for _, err := range []error{getErr, h.client.PublishAll(t.Context(), "quake", tb.Count(0, 2)...), h.client.Delete(t.Context(), "quake", tb.Event(`{}`))} {
			if err == nil || !strings.Contains(err.Error(), "too old") {
				t.Errorf("got %v", err)
			}
		}
		var pinging sync.WaitGroup
		defer pinging.Wait()
		pinging.Go(func() { _ = h.client.Ping(t.Context()) })
		if kind, _, err := wire.ReadFrame(h.Raw, wire.MaxBody); err != nil || kind != wire.KindPing {
			t.Errorf("the relay got a frame of kind %d, or %v", kind, err)
		}
		h.Send(wire.AppendFrame(nil, wire.KindPong))
	})
}
