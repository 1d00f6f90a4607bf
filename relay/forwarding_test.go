package relay_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

func TestEachSubscriberGetsExactlyItsEventsInOrder(t *testing.T) {
	b := tb.Start(t, tb.Loopback(), "")
	random := rand.New(rand.NewPCG(1, 2))
	type reader struct {
		sub       *client.Subscription
		low, high int
		want      []string
	}
	readers := make([]reader, 30)
	shared := b.Dial(b.Issue("readers", tb.Subscribe("alert"), tb.Wide))
	for i := range readers {
		r := &readers[i]
		r.low = 100 * random.IntN(5) // few values, so that some shares are the same
		r.high = r.low + []int{3, 100, 1000}[random.IntN(3)]
		var err error
		r.sub, err = shared.Subscribe(tb.Context(t), "alert", fmt.Sprintf("level BETWEEN %d AND %d OR last", r.low, r.high))
		tb.Check(t, err)
	}
	pub := b.Dial(b.Issue("net", tb.Publish("*")))
	for n := range 5000 {
		level, last := random.IntN(1000), n == 4999
		e := tb.Event(`{"n":%d,"level":%d,"last":%t}`, n, level, last)
		for _, eventType := range []string{"alerts", "alert.fire"} {
			_, err := pub.Send(t.Context(), eventType, e)
			tb.Check(t, err)
		}
		for i := range readers {
			if r := &readers[i]; last || r.low <= level && level <= r.high {
				r.want = append(r.want, e.String())
			}
		}
	}
	for _, r := range readers {
		tb.Expect(t, r.sub, r.want...)
	}
}

type countingConn struct {
	net.Conn
	read *atomic.Int64
}

func (c countingConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.read.Add(int64(n))
	return n, err
}

func TestANarrowSubscribersConnectionCarriesOnlyItsShare(t *testing.T) {
	b := tb.Start(t, tb.Loopback(), "")
	var read atomic.Int64
	cfg := b.Config(b.Issue("narrow", tb.Subscribe("quake")), "")
	cfg.Dial = func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := b.Network.Dial(ctx, "")
		return countingConn{conn, &read}, err
	}
	sub, err := tb.Dial(t, cfg).Subscribe(tb.Context(t), "quake", "part = 99")
	tb.Check(t, err)
	pub := b.Dial(b.Issue("net", tb.Publish("quake")))
	for n := range 10000 {
		_, err := pub.Send(t.Context(), "quake", tb.Event(`{"n":%d,"part":%d,"text":%q}`, n/100, n%100, strings.Repeat("x", 1000)))
		tb.Check(t, err)
	}
	if tb.ExpectCount(t, sub, 0, 100); read.Load() > 200_000 {
		t.Fatalf("1%% of 10 MB of events took %d bytes", read.Load())
	}
}

func TestTheRelayAllocatesNothingForEachEvent(t *testing.T) {
	tb.Long(t)
	const packets, each = 200, 1000
	b := tb.Start(t, tb.Loopback(), flightSchema)
	id := b.Issue("net", tb.Publish("flight: n >= 0"), tb.Rate(1e8, 0))
	pub, sub := b.Raw(id, "flight"), b.Raw(b.Issue("reader", tb.Subscribe("flight")))
	wantHeld(t, sub, pla.KindSubscription, "flight", "n < 500")
	h, events := pub.Header("flight"), tb.Count(0, each)
	var signed [][]byte
	for ; len(signed) < 2*packets; h.First += each {
		signed = append(signed, rawclient.Sign(id.Key, h, events...))
	}
	pub.Post(0, signed[0])
	pub.Ack()
	sub.Next(wire.KindCredential)
	next := 1
	// The count includes this test's own frames, and the traffic sample's few copies.
	allocs := testing.AllocsPerRun(1, func() {
		for range packets - 1 {
			pub.Post(0, signed[next])
			next++
			pub.Ack()
			sub.Next(wire.KindDeliver)
		}
	})
	if perEvent := allocs / (packets * each); perEvent > 0.1 || b.Metric("weir_admitted_events_total") != next*each {
		t.Fatalf("%.3f allocations for each of %d events", perEvent, b.Metric("weir_admitted_events_total"))
	}
}

func TestNoAttributeCanPoseAsThePublisher(t *testing.T) {
	b := tb.Start(t, tb.Loopback(), "")
	genuine, impostor := b.Issue("usgs", tb.Publish("quake")), b.Issue("impostor", tb.Publish("quake"))
	for _, who := range []string{"usgs", genuine.Credential.ID().String()} {
		sub, err := b.Dial(b.Issue("reader", tb.Subscribe("quake"))).Subscribe(tb.Context(t), "quake", "$publisher = '"+who+"'")
		tb.Check(t, err)
		tb.Check(t, b.Dial(impostor).Publish(tb.Context(t), "quake", tb.Event(`{"$publisher":%q}`, who)))
		tb.Check(t, b.Dial(genuine).Publish(tb.Context(t), "quake", tb.Event(`{"n":1}`)))
		tb.Expect(t, sub, `{"n":1}`)
	}
}

func TestWhatAPublisherSeesDoesNotDependOnSubscribers(t *testing.T) {
	var seen [2]string
	for subscribers := range seen {
		synctest.Test(t, func(t *testing.T) {
			b := tb.Start(t, tb.Memory(), "[subscribers]\nqueue = \"1MiB\"")
			for range subscribers {
				b.Watch("quake")
				wantHeld(t, b.Raw(b.Issue("stalled", tb.Subscribe("quake"))), pla.KindSubscription, "quake", "n = 1")
			}
			r := b.Raw(b.Issue("net", tb.Publish("quake"), tb.Rate(10, 20)), "quake")
			h := r.Header("quake")
			for h.Stream = (pla.StreamID{}); h.First < 25; h.First++ {
				ack := r.Publish(h, tb.Event(`{"n":1,"text":%q}`, strings.Repeat("x", 200_000)))
				seen[subscribers] += string(ack.Append(nil))
			}
		})
	}
	if seen[0] != seen[1] {
		t.Fatal("the acks differ with and without subscribers")
	}
}

func TestACredentialIsSentOnceAndAgainOnRequest(t *testing.T) {
	b := tb.Start(t, tb.Loopback(), "")
	id, r := b.Issue("net", tb.Publish("quake")), b.Raw(b.Issue("reader", tb.Subscribe("quake")))
	wantHeld(t, r, pla.KindSubscription, "quake", "n >= 0")
	pub := b.Dial(id)
	for _, e := range tb.Count(0, 2) {
		tb.Check(t, pub.Publish(tb.Context(t), "quake", e))
	}
	first := r.Next(wire.KindCredential)
	r.Next(wire.KindDeliver)
	r.Next(wire.KindDeliver)
	hash := id.Credential.Hash()
	r.Send(wire.AppendFrame(nil, wire.KindWantCredential, hash[:]))
	if again := r.Next(wire.KindCredential); string(first) != id.Credential.String() || string(again) != string(first) {
		t.Fatalf("got %.40s, then %.40s", first, again)
	}
}
