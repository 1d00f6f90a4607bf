package client_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// These tests play a relay that holds a real credential and lies.

var endlessCredit = wire.Credit{Events: math.MaxInt64, Bytes: math.MaxInt64}

type hostile struct {
	*tb.Organisation
	*tb.Raw
	t         *testing.T
	listener  net.Listener
	relay     *identity.Identity
	self      *identity.Identity // the client's
	client    *client.Client
	subject   pla.StreamID
	operation byte // of the last state packet
	marks     bool // its welcome says that it knows them

	home       string // the client's, if the relay knows marks
	catchingUp bool   // its results say so
}

func newHostile(t *testing.T, options ...tb.Option) *hostile {
	return startHostile(t, false, options...)
}

func startHostile(t *testing.T, marks bool, options ...tb.Option) *hostile {
	network := tb.Memory()
	h := &hostile{Organisation: tb.NewOrganisation(t), t: t, listener: network.Listen(t), marks: marks}
	t.Cleanup(func() { h.listener.Close() })
	h.relay = h.Issue("relay", tb.Role(identity.RoleRelay))
	var accepting sync.WaitGroup
	accepting.Go(h.accept)
	h.self = h.Issue("victim", options...)
	cfg := tb.ConfigFor(network, h.self, "")
	if marks {
		h.home = tb.MakeHome(t, h.self)
		cfg.Home = h.home
	}
	h.client = tb.Dial(t, cfg)
	accepting.Wait()
	return h
}

func (h *hostile) accept() {
	h.Raw = tb.AcceptRaw(h.t, h.listener, h.relay, wire.Welcome{Credit: endlessCredit, Marks: h.marks})
	_ = h.SetDeadline(time.Time{})
}

// approve agrees to a state packet.
func (h *hostile) approve(body []byte) {
	var p pla.Packet
	tb.Check(h.t, p.Parse(body))
	h.subject, h.operation = p.Stream, p.Leaves[0].Data[0]
	h.Send(wire.AppendMessage(nil, wire.KindResult, &wire.Result{Subject: p.Stream, Seq: p.First, CatchingUp: h.catchingUp}))
}

func (h *hostile) subscribe(filterText string) *client.Subscription {
	var approving sync.WaitGroup
	approving.Go(func() { h.approve(h.Next(wire.KindState)) })
	defer approving.Wait()
	sub, err := h.client.Subscribe(h.t.Context(), "quake", filterText)
	tb.Check(h.t, err)
	return sub
}

func (h *hostile) introduce(id *identity.Identity) {
	h.Send(wire.AppendFrame(nil, wire.KindCredential, []byte(id.Credential.String())))
}

func (h *hostile) deliver(packet []byte) {
	h.Send(wire.AppendFrame(nil, wire.KindDeliver, h.subject[:], packet))
}

func header(id *identity.Identity) pla.Header { return rawclient.Header(id, identity.ID{}, "quake") }

func TestTheSubscriberTrustsNoRelay(t *testing.T) {
	signed := func(id *identity.Identity, change func(*pla.Header)) (*identity.Identity, []byte) {
		h := header(id)
		change(&h)
		return id, rawclient.Sign(id.Key, h, tb.Event(`{"n":7}`))
	}
	asIs := func(*pla.Header) {}
	for name, c := range map[string]struct {
		forge func(*hostile) (*identity.Identity, []byte)
		want  error
	}{
		"altered": {func(h *hostile) (*identity.Identity, []byte) {
			id, packet := signed(h.Issue("net", tb.Publish("quake")), asIs)
			packet[len(packet)-1]++
			return id, packet
		}, client.ErrBadSignature},
		"signed by the relay in another's name": {func(h *hostile) (*identity.Identity, []byte) {
			id := h.Issue("net", tb.Publish("quake"))
			return id, rawclient.Sign(h.relay.Key, header(id), tb.Event(`{"n":7}`))
		}, client.ErrBadSignature},
		"under a foreign root": {func(h *hostile) (*identity.Identity, []byte) {
			return signed(tb.NewOrganisation(h.t).Issue("net", tb.Publish("quake")), asIs)
		}, client.ErrUntrusted},
		"under an expired credential": {func(h *hostile) (*identity.Identity, []byte) {
			return signed(h.Issue("net", tb.Publish("quake"), tb.Lasting(-time.Second)), asIs)
		}, client.ErrExpired},
		"of a type not granted": {func(h *hostile) (*identity.Identity, []byte) {
			return signed(h.Issue("net", tb.Publish("flight")), asIs)
		}, client.ErrNotGranted},
		"outside the grant's filter": {func(h *hostile) (*identity.Identity, []byte) {
			return signed(h.Issue("net", tb.Publish("quake: n < 5")), asIs)
		}, client.ErrNotGranted},
		"of a type not subscribed to": {func(h *hostile) (*identity.Identity, []byte) {
			return signed(h.Issue("net", tb.Publish("*")), func(h *pla.Header) { h.Type = "quakes" })
		}, client.ErrNotGranted},
		"old": {func(h *hostile) (*identity.Identity, []byte) {
			return signed(h.Issue("net", tb.Publish("quake")), func(h *pla.Header) { h.Time = h.Time.Add(-121 * time.Second) })
		}, client.ErrStale},
		"a subscription passed off as an event": {func(h *hostile) (*identity.Identity, []byte) {
			return signed(h.Issue("net", tb.Publish("quake")), func(h *pla.Header) { h.Kind = pla.KindSubscription })
		}, client.ErrMalformed},
		"not an event": {func(h *hostile) (*identity.Identity, []byte) {
			id := h.Issue("net", tb.Publish("quake"))
			return id, rawclient.SignLeaves(id.Key, header(id), []byte("\x00\x04\x01n\x01\xff"))
		}, client.ErrSchema},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := newHostile(t)
				sub, honest := h.subscribe("n >= 0"), h.Issue("honest", tb.Publish("quake"))
				id, packet := c.forge(h)
				h.introduce(id)
				h.deliver(packet)
				h.introduce(honest)
				h.deliver(rawclient.Sign(honest.Key, header(honest), tb.Count(0, 1)...))
				if m, err := sub.Next(t.Context()); !errors.Is(err, client.ErrGap) || !errors.Is(err, c.want) {
					t.Fatalf("got %v (error %v), want a gap for %v", m.Event, err, c.want)
				}
				tb.ExpectCount(t, sub, 0, 1)
			})
		})
	}
}

func TestDuplicatesAndUnwantedEventsAreDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHostile(t)
		sub, id := h.subscribe("n <> 1"), h.Issue("net", tb.Publish("quake"))
		stream := header(id)
		first := rawclient.Sign(id.Key, stream, tb.Count(0, 3)...)
		h.introduce(id)
		h.deliver(first)
		time.Sleep(100 * time.Second)
		h.deliver(first)
		stream.First, stream.Time = 2, time.Now()
		h.deliver(rawclient.Sign(id.Key, stream, tb.Count(2, 4)...))
		tb.Expect(t, sub, `{"n":0}`, `{"n":2}`, `{"n":3}`)
	})
}

func TestAMissingCredentialIsAskedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHostile(t)
		sub, id := h.subscribe(""), h.Issue("net", tb.Publish("quake"))
		h.deliver(rawclient.Sign(id.Key, header(id), tb.Count(0, 2)...))
		if [32]byte(h.Next(wire.KindWantCredential)) != id.Credential.Hash() {
			t.Fatal("the client asked for another credential")
		}
		time.AfterFunc(time.Second, func() { h.introduce(id) })
		tb.ExpectCount(t, sub, 0, 2)
	})
}

func (h *hostile) gap(events int, message string) {
	cause := wire.Defer(wire.SlowConsumer, 0, "%s", message)
	h.Send(wire.AppendMessage(nil, wire.KindGap, &wire.Gap{Subject: h.subject, Events: events, Cause: *cause}))
}

func TestEachGapKeepsItsCauseAndClaimsNoUnknownCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHostile(t)
		sub := h.subscribe("n > 0")
		h.gap(3, "the queue is full")
		h.gap(4, "the queue is full")
		h.gap(0, "the filters cost too much")
		h.gap(2, "the filters cost too much")
		synctest.Wait()
		for _, want := range []string{
			"gap: 7 events were missed (slow-consumer: the queue is full)",
			"gap: events may have been missed (slow-consumer: the filters cost too much)",
		} {
			if _, err := sub.Next(t.Context()); !errors.Is(err, client.ErrSlowConsumer) || err.Error() != want {
				t.Fatalf("got %q, want %q", err, want)
			}
		}
	})
}

func TestARelayCannotFillMemoryWithGaps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHostile(t)
		sub := h.subscribe("n > 0")
		const sent = 1000
		for i := range sent {
			h.gap(1, strconv.Itoa(i))
		}
		synctest.Wait()
		gaps := 0
		for missed := 0; missed < sent; gaps++ {
			_, err := sub.Next(t.Context())
			gap, _ := errors.AsType[*client.Gap](err)
			missed += gap.Events
		}
		if gaps > 8 {
			t.Errorf("%d gaps were queued in a row", gaps)
		}
	})
}

func TestARelaysWordsCannotControlATerminal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHostile(t)
		sub := h.subscribe("")
		h.Send(wire.AppendMessage(nil, wire.KindClose, wire.Refuse("new\ncode", "\x1b[2Jwiped")))
		if _, err := sub.Next(t.Context()); err == nil || strings.ContainsAny(err.Error(), "\n\x1b") || !strings.Contains(err.Error(), "wiped") {
			t.Fatalf("got %q", err)
		}
	})
}

func TestOnlyARelayOfATrustedRootIsUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site, network := tb.NewOrganisation(t), tb.Memory()
		ln, relay := network.Listen(t), site.Issue("relay", tb.Role(identity.RoleRelay))
		foreign, plain := tb.NewOrganisation(t).Issue("relay", tb.Role(identity.RoleRelay)), site.Issue("plain")
		for _, c := range []struct {
			key, credential *identity.Identity
			skew            time.Duration
			want            error
			says            string
		}{
			{foreign, foreign, 0, client.ErrUntrusted, "root"},
			{plain, plain, 0, client.ErrUntrusted, "no relay role"},
			{plain, relay, 0, client.ErrUntrusted, "another key"},
			{relay, relay, 10 * time.Minute, client.ErrStale, "10m0s ahead"},
			{relay, relay, -10 * time.Minute, client.ErrStale, "10m0s behind"},
		} {
			var greeting sync.WaitGroup
			greeting.Go(func() {
				r := tb.Accept(t, ln, c.key)
				r.Send(wire.AppendMessage(nil, wire.KindHello, &wire.Hello{Time: time.Now().Add(c.skew), Credential: c.credential.Credential.String()}))
				if _, body, err := wire.ReadFrame(r, wire.MaxBody); err == nil {
					t.Errorf("the client went on to send %.40q", body)
				}
			})
			_, err := client.Dial(t.Context(), tb.ConfigFor(network, site.Issue("victim"), ""))
			greeting.Wait()
			if !errors.Is(err, c.want) || !strings.Contains(err.Error(), c.says) {
				t.Errorf("got %v, want %v that says %q", err, c.want, c.says)
			}
		}
	})
}

func TestNoRelayCanMakeAClientSignBeyondItsAllowance(t *testing.T) {
	const perSecond, burst = 50, 20
	synctest.Test(t, func(t *testing.T) {
		h, random := newHostile(t, tb.Publish("quake"), tb.Rate(perSecond, burst)), rand.New(rand.NewPCG(3, 4))
		for _, e := range tb.Count(0, 10000) {
			_, err := h.client.Send(t.Context(), "quake", e)
			tb.Check(t, err)
		}
		var signed []pla.Header
		for len(signed) < 1500 {
			kind, body, err := wire.ReadFrame(h, wire.MaxBody)
			tb.Check(t, err)
			if kind == wire.KindState {
				h.approve(body)
				continue
			}
			var p pla.Packet
			tb.Check(t, p.Parse(body[1:]))
			signed = append(signed, p.Header)
			ack := wire.Ack{Stream: p.Stream, Next: p.First + uint64(p.Count), Credit: endlessCredit}
			switch random.IntN(40) {
			case 0:
				h.NetConn().Close()
				h.accept()
				continue
			case 1, 2, 3, 4:
				ack.Next, ack.Stop = p.First, wire.Defer(wire.Rate, 0, "again")
			}
			h.Send(ack.Append(nil))
		}
		h.NetConn().Close()
		for i, from := range signed {
			events := 0
			for _, to := range signed[i:] {
				events += to.Count
				if float64(events) > burst+perSecond*to.Time.Sub(from.Time).Seconds()+1e-6 {
					t.Fatalf("%d events were signed within %v", events, to.Time.Sub(from.Time))
				}
			}
		}
	})
}

func TestTheByteAllowanceHoldsToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHostile(t, tb.Publish("quake"), func(c *identity.Claims) { c.Allowance = identity.Allowance{Bytes: 1000, ByteBurst: 4000} })
		e := tb.Event(`{"text":%q}`, strings.Repeat("x", 4991))
		for range 10 {
			_, err := h.client.Send(t.Context(), "quake", e)
			tb.Check(t, err)
		}
		h.approve(h.Next(wire.KindState))
		began := time.Now()
		for range 10 {
			h.Next(wire.KindPublish)
		}
		if took := time.Since(began); took < 41*time.Second || took > 42*time.Second {
			t.Fatalf("ten events of 5,000 bytes were signed in %v; the first nine less one burst take 41 s", took)
		}
	})
}

func TestAnEventThatIsNeverAnsweredEndsAsUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHostile(t, tb.Publish("quake"))
		sent, err := h.client.Send(t.Context(), "quake", tb.Count(0, 1)[0])
		tb.Check(t, err)
		h.approve(h.Next(wire.KindState))
		h.Next(wire.KindPublish)
		h.listener.Close()
		h.NetConn().Close()
		synctest.Wait()
		unsent, err := h.client.Send(t.Context(), "quake", tb.Count(1, 2)[0])
		tb.Check(t, err)

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := sent.Wait(ctx); !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, client.ErrUnavailable) {
			t.Fatalf("during the outage: %v", err)
		}
		if err := sent.Wait(t.Context()); !errors.Is(err, client.ErrOutcomeUnknown) || unsent.Done() {
			t.Fatalf("after the stream's expiry: %v", err)
		}
		h.client.Close()
		if err := unsent.Wait(t.Context()); !errors.Is(err, client.ErrClosed) || errors.Is(err, client.ErrOutcomeUnknown) {
			t.Fatalf("an event that never left: %v", err)
		}
	})
}

func TestAPacketThatWentStaleOnTheWayIsSentAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHostile(t, tb.Publish("quake"))
		receipt, err := h.client.Send(t.Context(), "quake", tb.Count(0, 1)[0])
		tb.Check(t, err)
		h.approve(h.Next(wire.KindState))
		var p pla.Packet
		for _, delay := range []time.Duration{40 * time.Second, 0} {
			tb.Check(t, p.Parse(h.Next(wire.KindPublish)[1:]))
			if time.Since(p.Time) > 0 || p.First != 0 {
				t.Fatalf("got %+v, want number 0 at a new time", p.Header)
			}
			time.Sleep(delay)
			h.Send((&wire.Ack{Stream: p.Stream, Credit: endlessCredit, Stop: wire.Refuse(wire.Stale, "")}).Append(nil))
		}
		if err := receipt.Wait(t.Context()); !errors.Is(err, client.ErrStale) {
			t.Fatalf("stale on arrival at once gave %v", err)
		}
	})
}
