package client_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/blacklist/evidence"
	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// A framer is a relay that follows a random script to make its client sign too fast.
type framer struct {
	t           *testing.T
	random      *rand.Rand
	listener    net.Listener
	relay       *identity.Identity
	credentials []*identity.Credential // all of the client's key

	signed []*pla.Packet
}

func (f *framer) credit() wire.Credit {
	if f.random.IntN(3) > 0 {
		return endlessCredit
	}
	return wire.NewCredit(f.random.Uint64N(2000), f.random.Uint64N(1<<20), time.Duration(f.random.IntN(300))*time.Millisecond)
}

func (f *framer) renewal() string { return f.credentials[f.random.IntN(len(f.credentials))].String() }

// serve plays one connection, and ends it.
func (f *framer) serve() {
	conn, hello := tb.Accept(f.t, f.listener, f.relay), rawclient.Hello(f.relay)
	hello.Time = hello.Time.Add(time.Duration(f.random.IntN(51)-25) * time.Second)
	conn.Send(wire.AppendMessage(nil, wire.KindHello, &hello))
	conn.Next(wire.KindHello)
	conn.Send(wire.AppendMessage(nil, wire.KindWelcome, &wire.Welcome{KeepaliveMS: 3_600_000, Credit: f.credit(), Credential: f.renewal()}))
	_ = conn.SetDeadline(time.Time{})

	var mu sync.Mutex
	var unanswered, claims []pla.Header
	var reading sync.WaitGroup
	defer reading.Wait()
	defer conn.NetConn().Close()
	reading.Go(func() {
		for {
			kind, body, err := wire.ReadFrame(conn, wire.MaxBody)
			if err != nil {
				return
			}
			mu.Lock()
			if p := new(pla.Packet); kind == wire.KindState && p.Parse(body) == nil {
				claims = append(claims, p.Header)
			} else if kind == wire.KindPublish && p.Parse(body[1:]) == nil {
				unanswered, f.signed = append(unanswered, p.Header), append(f.signed, p)
			}
			mu.Unlock()
		}
	})
	for range 5 + f.random.IntN(60) {
		synctest.Wait()
		var out []byte
		mu.Lock()
		for _, h := range claims {
			out = wire.AppendMessage(out, wire.KindResult, &wire.Result{Subject: h.Stream, Seq: h.First})
		}
		claims = nil
		answered := []int{0, min(1, len(unanswered)), len(unanswered)}[f.random.IntN(3)]
		for _, h := range unanswered[:answered] {
			out = f.ack(&h).Append(out)
		}
		unanswered = unanswered[answered:]
		mu.Unlock()
		if f.random.IntN(5) == 0 {
			out = wire.AppendFrame(out, wire.KindRenewed, []byte(f.renewal()))
		}
		conn.Send(out)
		time.Sleep([]time.Duration{0, 0, 1, time.Millisecond, 30 * time.Millisecond, 700 * time.Millisecond}[f.random.IntN(6)])
	}
}

func (f *framer) ack(h *pla.Header) *wire.Ack {
	ack := &wire.Ack{Stream: h.Stream, Next: h.First + f.random.Uint64N(uint64(h.Count)), Credit: f.credit()}
	switch f.random.IntN(20) {
	case 0:
		ack.Stop = wire.Defer(wire.Rate, 0, "")
	case 1:
		ack.Stop = wire.Defer(wire.Sweep, 50*time.Millisecond, "")
	case 2: // the client gives up all that it has sent, and so skips numbers
		ack.Stop = wire.Refuse(wire.Stale, "")
	default:
		ack.Next = h.First + uint64(h.Count)
	}
	return ack
}

func TestNoScheduleMakesAClientSignEvidence(t *testing.T) {
	seeds, resends := uint64(12), 0
	if testing.Short() {
		seeds = 4
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { resends += checkNoEvidence(t, frame(t, seed)) })
		})
	}
	if resends == 0 {
		t.Error("the scripts drew no resend")
	}
}

// frame runs a client with a backlog of two types against a framer.
func frame(t *testing.T, seed uint64) *framer {
	site, network := tb.NewOrganisation(t), tb.Memory()
	f := &framer{t: t, random: rand.New(rand.NewPCG(seed, 0)), listener: network.Listen(t), relay: site.Issue("relay", tb.Role(identity.RoleRelay))}
	issuer := site.Issue("desk", tb.Role(identity.RoleIssuer), tb.Publish("*"), tb.Wide)
	victim := site.Below(issuer).Issue("victim", tb.Publish("quake"), tb.Rate([]float64{0.7, 33.3, 50}[seed%3], []int{1, 20, 90, 7}[seed%4]))
	f.credentials = append(f.credentials, victim.Credential)
	for _, a := range []identity.Allowance{victim.Credential.Allowance(), {Events: 400, Burst: 30}, {}}[:seed%4] {
		claims := victim.Credential.Claims()
		claims.Allowance, claims.Expires = a, claims.Expires.Add(time.Hour)
		renewed, err := issuer.Issue(victim.Credential.Key(), claims)
		tb.Check(t, err)
		f.credentials = append(f.credentials, renewed)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var publishing sync.WaitGroup
	defer publishing.Wait()
	defer cancel()
	publishing.Go(func() {
		c, err := client.Dial(ctx, tb.ConfigFor(network, victim, ""))
		if err != nil {
			t.Error(err)
			return
		}
		defer c.Close()
		for e := tb.Count(0, 1)[0]; ctx.Err() == nil; time.Sleep(time.Second) {
			for n := 0; n < 500 && err == nil; n++ {
				_, err = c.Send(ctx, []string{"quake", "quake.small"}[n/450*int(seed%2)], e)
			}
		}
	})
	for range 12 {
		f.serve()
	}
	f.listener.Close()
	return f
}

func checkNoEvidence(t *testing.T, f *framer) (resends int) {
	for _, cred := range f.credentials {
		signed := slices.DeleteFunc(slices.Clone(f.signed), func(p *pla.Packet) bool { return p.Credential != cred.Hash() })
		var w evidence.Witness
		for _, p := range signed {
			if proof, why := w.Note(p, cred); proof != nil {
				t.Fatalf("the client was framed: %s", why)
			}
		}
		// No choice of headers has more events than all that were signed between two times.
		a := cred.Allowance()
		for i, from := range signed {
			events, resent := 0, false
			for _, to := range signed[i:] {
				if to.Time.Before(from.Time) {
					t.Fatalf("the signed time went from %v back to %v", from.Time, to.Time)
				}
				resent = resent || to != from && to.Stream == from.Stream && to.First == from.First
				events += to.Count
				if a.Events > 0 && float64(events) > float64(a.Burst)+a.Events*to.Time.Sub(from.Time).Seconds()+1e-6 {
					t.Fatalf("%d events were signed within %v, under an allowance of %+v", events, to.Time.Sub(from.Time), a)
				}
			}
			if resent {
				resends++
			}
		}
	}
	return resends
}

func TestAStopInMidPacketIsWaitedOutAndResent(t *testing.T) {
	for _, reason := range []wire.Reason{wire.Rate, wire.Sweep} {
		synctest.Test(t, func(t *testing.T) {
			h := newHostile(t, tb.Publish("quake"))
			for _, e := range tb.Count(0, 10) {
				_, err := h.client.Send(t.Context(), "quake", e)
				tb.Check(t, err)
			}
			h.approve(h.Next(wire.KindState))
			var p pla.Packet
			tb.Check(t, p.Parse(h.Next(wire.KindPublish)[1:]))
			stream, stopped := p.Stream, time.Now()
			h.Send((&wire.Ack{Stream: stream, Next: 4, Credit: endlessCredit, Stop: wire.Defer(reason, 3*time.Second, "wait")}).Append(nil))
			for next := uint64(4); next < 10; {
				kind, body, err := wire.ReadFrame(h, wire.MaxBody)
				tb.Check(t, err)
				if kind != wire.KindPublish {
					continue
				}
				tb.Check(t, p.Parse(body[1:]))
				if p.Stream != stream || p.First != next || time.Since(stopped) < 3*time.Second || !slices.Equal(p.Leaves[0].Data, tb.Event(`{"n":%d}`, next).Bytes()) {
					t.Fatalf("%s: after %v came %+v, want number %d", reason, time.Since(stopped), p.Header, next)
				}
				next += uint64(p.Count)
				h.Send((&wire.Ack{Stream: stream, Next: next, Credit: endlessCredit}).Append(nil))
			}
			synctest.Wait()
			tb.Check(t, h.client.Flush(t.Context()))
		})
	}
}
