package meshtest

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay"
)

const upgradeStep = "needs version 4; upgrade weir at the first"

func TestAnOlderRelayThatDialsIsToldToUpgrade(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		a, old := w.relay("a", ""), w.relayID("old")
		w.honest = append(w.honest, old)
		for range 20 {
			_, err := a.Greet(old, "", wire.Hello{Credential: old.Credential.String(), Time: time.Now(), Link: &wire.LinkOffer{Version: 1}})
			if r, _ := errors.AsType[*wire.Refusal](err); r == nil || r.Temporary || !strings.Contains(r.Message, upgradeStep) {
				t.Fatalf("got %v", err)
			}
			time.Sleep(time.Second)
		}
		a.wantPeer("old", admin.PeerRefused, upgradeStep)
		if p, lines := a.peer("old"), strings.Count(a.Log(), upgradeStep); p.Protocol != 1 || lines != 1 {
			t.Errorf("got %+v, and %d lines in the log", p, lines)
		}
		w.wantNobodyPunished()
		w.start(old, "", "a")
		settle()
		a.wantPeer("old", admin.PeerUp, "")
	})
}

func TestAnOlderRelayThatIsDialledIsToldToUpgrade(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		network, old := tb.Memory(), w.relayID("old")
		ln := network.Listen(t)
		defer ln.Close()
		a := w.Start(w.relayID("a"), tb.Memory(), "", func(cfg relay.Config) (*relay.Relay, error) {
			cfg.Peers = []string{"old"}
			cfg.Dial = func(ctx context.Context, _, _ string) (net.Conn, error) { return network.Dial(ctx, "") }
			return relay.New(cfg)
		})
		var last time.Time
		for range 3 {
			c := tb.Accept(t, ln, old)
			if time.Since(last) < 2*time.Second {
				t.Error("it dials so often that the older relay would speak only of flapping")
			}
			last = time.Now()
			c.Send(wire.AppendMessage(nil, wire.KindHello, &wire.Hello{Credential: old.Credential.String(), Time: last}))
			c.Next(wire.KindHello)
			c.Send(wire.AppendMessage(nil, wire.KindWelcome, &wire.Welcome{Link: &wire.LinkOffer{Version: 2}}))
			if r := c.Closed(); !strings.Contains(r.Message, upgradeStep) {
				t.Fatalf("got %v", r)
			}
			c.Close()
		}
		time.Sleep(time.Second)
		(&node{Bed: a, w: w}).wantPeer("old", admin.PeerRefused, upgradeStep)
	})
}
