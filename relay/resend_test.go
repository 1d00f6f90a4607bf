package relay_test

import (
	"testing"

	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
)

func TestATamperedResendEndsTheConnection(t *testing.T) {
	for name, c := range map[string]struct{ events, fromEnd int }{
		"in the event":     {1, 1},
		"in the salt":      {1, 10},
		"in the signature": {1, 50},
		// The budget stops the new event, which leaves only the old one to answer.
		"with a new event": {2, 1},
	} {
		t.Run(name, func(t *testing.T) {
			b := tb.Start(t, tb.Loopback(), "")
			id := b.Issue("sensor", tb.Publish("quake"), tb.Rate(0.001, 1))
			r := b.Raw(id, "quake")
			h := r.Header("quake")
			packet := rawclient.Sign(id.Key, h, tb.Count(0, 1)...)
			r.Post(0, packet)
			wantAnswers(t, r.Ack(), 0, "")
			if c.events > 1 {
				packet = rawclient.Sign(id.Key, h, tb.Count(0, c.events)...)
			}
			packet[len(packet)-c.fromEnd] ^= 1
			r.Post(0, packet)
			wantRefusal(t, r.Closed(), wire.BadSignature, "")
		})
	}
}

func TestAnAckSaysWhichAnswersAreRepeated(t *testing.T) {
	b := tb.Start(t, tb.Loopback(), "")
	sub, r := b.Watch("quake"), b.Raw(b.Issue("sensor", tb.Publish("quake")), "quake")
	h := r.Header("quake")
	expect := func(packet []byte, next uint64, repeated int) {
		t.Helper()
		r.Post(0, packet)
		if ack := r.Ack(); ack.Next != next || ack.Repeated != repeated || ack.Refused != nil || ack.Stop != nil {
			t.Fatalf("got %+v, want next %d with %d repeated", ack, next, repeated)
		}
	}
	first := rawclient.Sign(r.Identity.Key, h, tb.Count(0, 2)...)
	expect(first, 2, 0)
	expect(first, 2, 2)
	expect(rawclient.Sign(r.Identity.Key, h, tb.Count(50, 52)...), 2, 2)
	expect(rawclient.Sign(r.Identity.Key, h, tb.Count(0, 3)...), 3, 2)
	tb.ExpectCount(t, sub, 0, 3)
}

func TestARestartedRelayTakesAResendAsNew(t *testing.T) {
	b := tb.Start(t, tb.Memory(), "")
	id := b.Issue("sensor", tb.Publish("quake"))
	r := b.Raw(id, "quake")
	h := r.Header("quake")
	h.First = 5
	packet := rawclient.Sign(id.Key, h, tb.Count(0, 1)...)
	r.Post(wire.FlagResume, packet)
	wantAnswers(t, r.Ack(), 5, "")
	r.NetConn().Close()
	b.Stop()
	b.Run("")

	sub, r := b.Watch("quake"), b.Raw(id, "quake")
	r.Post(0, packet)
	if ack := r.Ack(); ack.Next != 5 || ack.Stop == nil || ack.Stop.Reason != wire.Unavailable {
		t.Fatalf("without resume, got %+v", ack)
	}
	r.Post(wire.FlagResume, packet)
	if ack := r.Ack(); ack.Next != 6 || !ack.Plain() {
		t.Fatalf("with resume, got %+v", ack)
	}
	tb.ExpectCount(t, sub, 0, 1)
}
