package load

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

func TestSuspectEventsCountOnceEach(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site, network := tb.NewOrganisation(t), tb.Memory()
		ln, id := network.Listen(t), site.Issue("load", tb.Publish("bench"))
		events, err := Events(0, minSize)
		tb.Check(t, err)
		var relay sync.WaitGroup
		relay.Go(func() {
			r := tb.AcceptRaw(t, ln, site.Issue("relay", tb.Role(identity.RoleRelay)), wire.Welcome{Marks: true})
			var p pla.Packet
			tb.Check(t, p.Parse(r.Next(wire.KindState)))
			r.Send(wire.AppendMessage(nil, wire.KindResult, &wire.Result{Subject: p.Stream, Seq: p.First}))
			r.Send(wire.AppendFrame(nil, wire.KindCredential, []byte(id.Credential.String())))
			for i, mark := range []wire.Mark{wire.MarkSweep, wire.MarkSweep | wire.MarkHeld} {
				packet := rawclient.Sign(id.Key, rawclient.Header(id, identity.ID{}, "bench"), events[i])
				r.Send(wire.AppendDelivery(wire.AppendDelivery(nil, mark, p.Stream, packet), wire.MarkReleased, p.Stream, packet))
			}
		})
		bus := &Weir{Type: "bench", Dial: func(ctx context.Context) (*client.Client, error) {
			return client.Dial(ctx, tb.ConfigFor(network, id, ""))
		}}
		delivered := 0
		tb.Check(t, bus.Subscribe(t.Context(), func([]byte) { delivered++ }, func(err error) { t.Error(err) }))
		relay.Wait()
		synctest.Wait()
		bus.Close()
		if delivered != 2 {
			t.Errorf("2 events came as %d", delivered)
		}
	})
}
