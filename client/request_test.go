package client_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

func TestARelayWithoutRepliesIsNotAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := newHostile(t, tb.Publish("job")).client.Request(t.Context(), "job", event.Event{})
		if r, ok := errors.AsType[*client.Refusal](err); !ok || r.Temporary {
			t.Errorf("got %v, want a refusal", err)
		}
	})
}

func TestAnAskerTakesOnlyRepliesThatProveThemselves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		org, network := tb.NewOrganisation(t), tb.Memory()
		ln, self := network.Listen(t), org.Issue("asker", tb.Publish("job"))
		defer ln.Close()
		var (
			relay     *tb.Raw
			accepting sync.WaitGroup
		)
		accepting.Go(func() {
			relay = tb.AcceptRaw(t, ln, org.Issue("relay", tb.Role(identity.RoleRelay)), wire.Welcome{Credit: endlessCredit, Replies: true})
		})
		c := tb.Dial(t, tb.ConfigFor(network, self, ""))
		accepting.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		replies, err := c.Ask(ctx, "job", tb.Event(`{"n":1}`))
		tb.Check(t, err)
		var p pla.Packet
		tb.Check(t, p.Parse(relay.Next(wire.KindState)))
		relay.Send(wire.AppendMessage(nil, wire.KindResult, &wire.Result{Subject: p.Stream, Seq: p.First}))
		tb.Check(t, p.Parse(relay.Next(wire.KindPublish)[1:]))
		relay.Send((&wire.Ack{Stream: p.Stream, Next: 1, Credit: endlessCredit}).Append(nil))

		may := tb.Subscribe("job")
		good, revoked := org.Issue("good", may), org.Issue("revoked", may)
		relay.Send(wire.AppendMessage(nil, wire.KindTrust, &wire.Trust{Revoked: []string{revoked.Credential.ID().String()}}))
		send := func(by *identity.Identity, change func(*pla.Header, *wire.RequestID), text string) {
			h, to := rawclient.Header(by, identity.ID{}, "job"), wire.RequestOf(&p, 0)
			h.Kind, h.Stream = pla.KindReply, p.Stream
			change(&h, &to)
			packet := rawclient.SignLeaves(by.Key, h, wire.ReplyLeaf(to, tb.Event(`{"text":%q}`, text)))
			if text == "altered" {
				packet[len(packet)-1]++
			}
			relay.Send(wire.AppendFrame(nil, wire.KindReplied, wire.AppendChain(nil, by.Credential), packet))
		}
		same := func(*pla.Header, *wire.RequestID) {}
		send(good, same, "altered")
		send(good, func(h *pla.Header, _ *wire.RequestID) { h.First++ }, "to the next request")
		send(good, func(_ *pla.Header, to *wire.RequestID) { to.Asker[0]++ }, "to another asker")
		send(good, func(h *pla.Header, _ *wire.RequestID) { h.Type = "tide" }, "of another type")
		send(good, func(h *pla.Header, _ *wire.RequestID) { h.Kind = pla.KindEvents }, "an event")
		send(good, func(h *pla.Header, _ *wire.RequestID) { h.Time = h.Time.Add(-time.Hour) }, "old")
		send(&identity.Identity{Key: tb.NewKey(t), Credential: good.Credential}, same, "with another key")
		send(revoked, same, "revoked")
		send(org.Issue("expired", may, tb.Lasting(-time.Minute)), same, "expired")
		send(org.Issue("narrow", tb.Subscribe("job: n > 1")), same, "outside its grant")
		send(org.Issue("publisher", tb.Publish("job")), same, "with no grant")
		send(tb.NewOrganisation(t).Issue("outsider", may), same, "under another root")
		send(good, same, "good")
		send(good, same, "again")

		var got []string
		for m, err := range replies.All(ctx) {
			tb.Check(t, err)
			got = append(got, m.Event.String())
		}
		if len(got) != 1 || got[0] != `{"text":"good"}` {
			t.Errorf("the asker took %q", got)
		}
	})
}
