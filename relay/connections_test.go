package relay_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay"
)

func TestClockSkew(t *testing.T) {
	b := tb.Start(t, tb.Loopback(), "")
	id, sub := b.Issue("net", tb.Publish("quake")), b.Watch("quake")
	greet := func(skew time.Duration) (*tb.Raw, error) {
		return b.Greet(id, "", wire.Hello{Time: time.Now().Add(skew), Credential: id.Credential.String()})
	}
	for _, skew := range []time.Duration{20 * time.Second, -20 * time.Second} {
		r, err := greet(skew)
		tb.Check(t, err)
		wantHeld(t, r, pla.KindAdvertisement, "quake", "")
		h := r.Header("quake")
		h.Time = h.Time.Add(skew)
		wantAnswers(t, r.Publish(h, tb.Count(0, 1)...), 0, "")
		tb.ExpectCount(t, sub, 0, 1)
	}
	synctest.Test(t, func(t *testing.T) {
		b = tb.Start(t, tb.Memory(), "")
		id = b.Issue("net")
		for says, skew := range map[string]time.Duration{"10m0s ahead": 10 * time.Minute, "10m0s behind": -10 * time.Minute} {
			_, err := greet(skew)
			wantRefusal(t, err, wire.Stale, says)
		}
	})
}

func TestBadFramesCloseOnlyTheirConnection(t *testing.T) {
	b := tb.Start(t, tb.Loopback(), "")
	id, sub := b.Issue("net", tb.Publish("quake")), b.Watch("quake")
	bystander := b.Dial(id)
	for i, c := range []struct {
		frame  []byte
		reason wire.Reason
	}{
		{[]byte{byte(wire.KindPublish), 0xff, 0xff, 0xff}, wire.TooLarge},
		{wire.AppendFrame(nil, 0x7f), wire.Malformed},
		{wire.AppendFrame(nil, wire.KindHello, []byte("{}")), wire.Malformed},
		{wire.AppendFrame(nil, wire.KindPublish), wire.Malformed},
		{wire.AppendFrame(nil, wire.KindPublish, []byte{0, 1, 1, 2, 3}), wire.Malformed},
		{wire.AppendFrame(nil, wire.KindState, make([]byte, 400)), wire.Malformed},
		{wire.AppendFrame(nil, wire.KindWantCredential, []byte{1}), wire.Malformed},
	} {
		r := b.Raw(id)
		r.Send(c.frame)
		wantRefusal(t, r.Closed(), c.reason, "")
		tb.Check(t, bystander.Publish(tb.Context(t), "quake", tb.Count(i, i+1)[0]))
		tb.ExpectCount(t, sub, i, i+1)
	}
}

func TestSlowAndTruncatedFramesEndInBoundedTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "")
		id := b.Issue("net")
		drip := func(conn net.Conn, start []byte, want time.Duration) {
			began := time.Now()
			_, err := conn.Write(start)
			for ; err == nil; _, err = conn.Write([]byte{0}) {
				time.Sleep(700 * time.Millisecond)
			}
			if took := time.Since(began); took < want || took > want+time.Second {
				t.Errorf("a dripping connection lasted %v, want %v", took, want)
			}
		}
		stranger, err := b.Network.Dial(t.Context(), "")
		tb.Check(t, err)
		drip(stranger, []byte{22, 3, 1, 16, 0}, 10*time.Second)
		drip(b.Raw(id), []byte{byte(wire.KindPublish), 1, 0, 0}, 30*time.Second)

		cut := b.Raw(id)
		cut.Send([]byte{byte(wire.KindPublish), 1, 0, 0, 42})
		cut.NetConn().Close()
		if synctest.Wait(); b.Metric("weir_connections") != 0 {
			t.Fatal("a connection outlived its end")
		}
	})
}

func TestACredentialThatExpiresEndsItsConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "")
		sub, err := b.Dial(b.Issue("brief", tb.Subscribe("quake"), tb.Lasting(time.Hour))).Subscribe(t.Context(), "quake", "n = 1")
		tb.Check(t, err)
		began := time.Now()
		if _, err := sub.Next(t.Context()); !errors.Is(err, client.ErrExpired) || time.Since(began) != time.Hour {
			t.Fatalf("got %v after %v", err, time.Since(began))
		}
	})
}

func TestConnectionLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "[connections]\nmax = 6\nper_identity = 2\nper_prefix = 3\nrate = 1\nburst = 4")
		connect := func(from string) (*tb.Raw, error) {
			defer synctest.Wait()
			id := b.Issue("net")
			return b.Greet(id, from, rawclient.Hello(id))
		}
		try := func(from string, want bool) {
			t.Helper()
			if _, err := connect(from); (err == nil) != want {
				t.Fatalf("from %s: got %v", from, err)
			}
		}
		id := b.Issue("greedy")
		b.Raw(id)
		b.Raw(id)
		_, err := b.Greet(id, "", rawclient.Hello(id))
		wantRefusal(t, err, wire.Rate, "per_identity")

		for range 4 {
			r, err := connect("198.51.100.1")
			tb.Check(t, err)
			r.NetConn().Close()
			synctest.Wait()
		}
		try("198.51.100.2", false) // its network's burst is spent
		for range 3 {
			try("192.0.2.1", true)
		}
		try("192.0.2.2", false) // its network is full
		try("203.0.113.1", true)
		try("127.0.0.1", false) // the relay is full
	})
}

func TestSilentStrangersCannotHoldEveryHandshake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "[connections]\nhandshakes = 8")
		for range 20 {
			conn, err := b.Network.Dial(t.Context(), "")
			tb.Check(t, err)
			defer conn.Close()
		}
		if synctest.Wait(); b.Metric("weir_connections") != 8 {
			t.Fatalf("%d handshakes are under way, want the cap of 8", b.Metric("weir_connections"))
		}
		began := time.Now()
		if b.Dial(b.Issue("honest")); time.Since(began) > 4*time.Second {
			t.Fatalf("an honest client waited %v", time.Since(began))
		}
	})
}

func TestTwoThousandClientsReturnAfterARestart(t *testing.T) {
	tb.Long(t)
	const clients, policy = 2000, "[connections]\nhandshakes = 32"
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), policy)
		var mu sync.Mutex
		returns := map[time.Time]int{}
		subs := make([]*client.Subscription, clients)
		for i := range subs {
			cfg := b.Config(b.Issue("reader", tb.Subscribe("quake")), "")
			cfg.Notify = func(err error) {
				mu.Lock()
				defer mu.Unlock()
				if err == nil {
					returns[time.Now().Truncate(100*time.Millisecond)]++
				}
			}
			var err error
			subs[i], err = tb.Dial(t, cfg).Subscribe(t.Context(), "quake", "n = 0")
			tb.Check(t, err)
		}
		time.Sleep(2 * time.Second)
		mu.Lock()
		clear(returns)
		mu.Unlock()
		b.Stop()
		time.Sleep(2 * time.Second)
		b.Run(policy)
		time.Sleep(8 * time.Second)

		tb.Check(t, b.Dial(b.Issue("net", tb.Publish("quake"))).Publish(t.Context(), "quake", tb.Count(0, 1)[0]))
		for _, sub := range subs {
			if _, err := sub.Next(t.Context()); !errors.Is(err, client.ErrGap) {
				t.Fatalf("got %v, want a gap for the outage", err)
			}
			tb.ExpectCount(t, sub, 0, 1)
		}
		mu.Lock()
		defer mu.Unlock()
		for at, n := range returns {
			if n > clients/8 {
				t.Errorf("%d clients came back in the tenth of a second at %v", n, at)
			}
		}
	})
}

func TestStalledSubscribersHarmNobodyAndLearnOfTheirGap(t *testing.T) {
	const events = 6000
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "[subscribers]\nqueue = \"1MiB\"")
		var stalled []*tb.Raw
		for range 2 {
			r := b.Raw(b.Issue("stalled", tb.Subscribe("quake"), tb.Wide))
			wantHeld(t, r, pla.KindSubscription, "quake", "n >= 0")
			stalled = append(stalled, r)
		}
		var readers []*client.Subscription
		for range 8 {
			readers = append(readers, b.Watch("quake"))
		}
		pub, began, filler := b.Dial(b.Issue("net", tb.Publish("quake"))), time.Now(), strings.Repeat("x", 1000)
		for n := 0; n < events; n += 100 {
			for i := range 100 {
				_, err := pub.Send(t.Context(), "quake", tb.Event(`{"n":%d,"text":%q}`, n+i, filler))
				tb.Check(t, err)
			}
			for _, sub := range readers {
				tb.ExpectCount(t, sub, n, n+100)
			}
		}
		if queued := b.Metric("weir_queued_bytes"); time.Since(began) != 0 || queued > 2<<20 || queued < 1<<20 {
			t.Fatalf("the others waited %v, and %d bytes are queued", time.Since(began), queued)
		}
		for _, r := range stalled {
			if received, gap := readToGap(t, r); received+gap.Events != events || gap.Cause.Reason != wire.SlowConsumer {
				t.Fatalf("got %d events, then %+v", received, gap)
			}
		}
		if b.Metric("weir_queued_bytes") != 0 || b.Refusals(policies.Enforce, "slow-consumer") == 0 {
			t.Fatal("the queues were not released, or the loss was not counted")
		}
	})
}

func readToGap(t *testing.T, r *tb.Raw) (events int, gap *wire.Gap) {
	for gap == nil {
		kind, body, err := wire.ReadFrame(r, wire.MaxBody)
		n := 0
		switch kind {
		case wire.KindDeliver:
			_, n, err = pla.Peek(body[16:])
		case wire.KindGap:
			gap, err = wire.ParseMessage[wire.Gap](body)
		}
		tb.Check(t, err)
		events += n
	}
	return events, gap
}

func TestManyStalledQueuesStayUnderTheRelaysCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "[subscribers]\nqueue = \"2MiB\"\ntotal_queue = \"4MiB\"")
		for range 20 {
			wantHeld(t, b.Raw(b.Issue("stalled", tb.Subscribe("quake"), tb.Wide)), pla.KindSubscription, "quake", "n >= 0")
		}
		sub, pub := b.Watch("quake"), b.Dial(b.Issue("net", tb.Publish("quake")))
		for n := range 300 {
			tb.Check(t, pub.Publish(t.Context(), "quake", tb.Event(`{"n":%d,"text":%q}`, n, strings.Repeat("x", 10000))))
			tb.ExpectCount(t, sub, n, n+1)
		}
		if queued := b.Metric("weir_queued_bytes"); queued > 4<<20 || queued < 2<<20 {
			t.Fatalf("%d bytes are queued", queued)
		}
	})
}

func TestDrainDeliversWhatWasAcknowledged(t *testing.T) {
	b := tb.Start(t, tb.Loopback(), "")
	r := b.Raw(b.Issue("reader", tb.Subscribe("quake"), tb.Wide))
	wantHeld(t, r, pla.KindSubscription, "quake", "n >= 0")
	pub := b.Dial(b.Issue("net", tb.Publish("quake")))
	const events = 2000 // 20 MB, which no socket buffer holds
	for n := range events {
		_, err := pub.Send(t.Context(), "quake", tb.Event(`{"n":%d,"text":%q}`, n, strings.Repeat("x", 10000)))
		tb.Check(t, err)
	}
	tb.Check(t, pub.Flush(tb.Context(t)))
	var stopping sync.WaitGroup
	stopping.Go(b.Stop)
	defer stopping.Wait()
	r.Next(wire.KindCredential)
	for received := 0; received < events; {
		_, n, err := pla.Peek(r.Next(wire.KindDeliver)[16:])
		tb.Check(t, err)
		received += n
	}
	wantRefusal(t, r.Closed(), wire.Unavailable, "shutting down")
}

func TestAnswersThatAreNeverReadStopTheReading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "")
		r := b.Raw(b.Issue("deaf"))
		pings := []byte(strings.Repeat(string(wire.AppendFrame(nil, wire.KindPing)), 1000))
		for sent := 0; ; sent += len(pings) {
			if _, err := r.Write(pings); errors.Is(err, io.ErrClosedPipe) {
				return
			} else if err != nil || sent > 1<<20 {
				t.Fatalf("after %d bytes of pings: %v", sent, err)
			}
		}
	})
}

func TestCostlyFiltersEndInAGapForTheirSubscriberAlone(t *testing.T) {
	tb.Long(t)
	const events = 2000
	b := tb.Start(t, tb.Loopback(), "[subscribers]\nqueue = \"1MiB\"\nmatching = 0.01")
	greedy := b.Dial(b.Issue("greedy", tb.Subscribe("quake"), tb.Wide))
	var costly *client.Subscription
	for i := range 64 {
		var err error
		costly, err = greedy.Subscribe(t.Context(), "quake", costlyFilter(i))
		tb.Check(t, err)
	}
	quiet, pub := b.Watch("quake"), b.Dial(b.Issue("net", tb.Publish("quake")))
	for n := range events {
		tb.Check(t, pub.Publish(t.Context(), "quake", tb.Event(`{"n":%d,"text":%q}`, n, strings.Repeat("x", 500))))
		tb.ExpectCount(t, quiet, n, n+1)
	}
	if _, err := costly.Next(tb.Context(t)); !errors.Is(err, client.ErrGap) || !strings.Contains(err.Error(), "subscribers.matching") {
		t.Fatalf("got %v, want a gap that names its cause", err)
	}
}

func TestCostlyFiltersOnALogDelayTheirSubscriberAlone(t *testing.T) {
	tb.Long(t)
	const retained = "\n[[type]]\nname = \"quake\"\nretain = \"1h\"\nretain_size = \"64MiB\""
	b := tb.StartAtHome(t, tb.Loopback(), "subscribers.matching = 0.01"+retained, relay.New)
	greedy := b.Dial(b.Issue("greedy", tb.Subscribe("quake"), tb.Wide))
	var served atomic.Int32
	var reading errgroup.Group
	for i := range 64 {
		sub, err := greedy.Follow(t.Context(), "quake", costlyFilter(i), client.From{})
		tb.Check(t, err)
		reading.Go(func() error {
			_, err := sub.Next(tb.Context(t))
			served.Add(1)
			return err
		})
	}
	quiet, err := b.Dial(b.Issue("quiet", tb.Subscribe("quake"), tb.Wide)).Follow(t.Context(), "quake", "n >= 0", client.From{})
	tb.Check(t, err)

	// Only the end of the text matches, so each filter searches all of it.
	text := strings.Repeat("ax", 10000)
	for i := range 64 {
		text += fmt.Sprintf(" x%d y99", i)
	}
	pub := b.Dial(b.Issue("net", tb.Publish("quake")))
	tb.Check(t, pub.Publish(t.Context(), "quake", tb.Event(`{"text":%q}`, text)))
	for n := range 3 {
		tb.Check(t, pub.Publish(t.Context(), "quake", tb.Event(`{"n":%d}`, n)))
		tb.ExpectCount(t, quiet, n, n+1)
	}
	if n := served.Load(); n > 32 {
		t.Errorf("the quiet subscriber waited for %d of the costly filters", n)
	}
	// A log keeps what is not yet matched, so the costly filters miss nothing.
	b.Reload("subscribers.matching = 1" + retained)
	tb.Check(t, reading.Wait())
}

// costlyFilter is one that no index can help with.
func costlyFilter(i int) string {
	patterns := make([]string, 256)
	for j := range patterns {
		patterns[j] = fmt.Sprintf("text LIKE '%%_x%d_y%d%%'", i, j)
	}
	return strings.Join(patterns, " OR ")
}
