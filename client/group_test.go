package client_test

import (
	"bytes"
	"errors"
	"testing"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

func TestAnAlteredJobIsAGapAlsoUnderAHeaderThatHasVerified(t *testing.T) {
	org, network := tb.NewOrganisation(t), tb.Loopback()
	ln := network.Listen(t)
	defer ln.Close()
	relay, publisher := org.Issue("relay", tb.Role(identity.RoleRelay)), org.Issue("publisher", tb.Publish("quake"))
	cfg := tb.ConfigFor(network, org.Issue("worker", tb.Subscribe("quake")), "")
	results := make(chan error, 2)
	go func() {
		defer close(results)
		c, err := client.Dial(t.Context(), cfg)
		if err != nil {
			return
		}
		defer c.Close()
		g, err := c.Join(tb.Context(t), "quake", "", client.GroupOptions{Name: "g", InFlight: 2})
		for i := 0; i < 2 && err == nil; i++ {
			_, err = g.Next(tb.Context(t))
			results <- err
		}
	}()

	raw := tb.AcceptRaw(t, ln, relay, wire.Welcome{Groups: true})
	var state pla.Packet
	tb.Check(t, state.Parse(raw.Next(wire.KindState)))
	raw.Send(wire.AppendMessage(nil, wire.KindResult, &wire.Result{Subject: state.Stream, Seq: state.First}))
	raw.Next(wire.KindJoin)
	raw.Send(wire.AppendFrame(nil, wire.KindCredential, []byte(publisher.Credential.String())))
	raw.Send(wire.AppendMessage(nil, wire.KindNews, &wire.News{Subject: state.Stream, Round: 1}))
	events := [][]byte{tb.Event(`{"say":"first"}`).Bytes(), tb.Event(`{"say":"second"}`).Bytes()}
	signed, err := pla.NewSigner(publisher.Key).Sign(nil, rawclient.Header(publisher, relay.Credential.ID(), "quake"), events)
	tb.Check(t, err)
	var p pla.Packet
	tb.Check(t, p.Parse(signed))
	tb.Check(t, p.VerifyLeaves())
	for i, want := range []error{nil, client.ErrBadSignature} {
		raw.Next(wire.KindProgress)
		job := wire.Job{Subject: state.Stream, Attempt: 1, Packet: bytes.Replace(p.AppendSubset(nil, []int{i}), []byte("second"), []byte("sekond"), 1)}
		raw.Send(job.Append(nil))
		if got := <-results; !errors.Is(got, want) {
			t.Errorf("job %d: got %v, want %v", i, got, want)
		}
	}
	<-results
}
