package relay_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

func TestARelayWithoutAHomeHoldsAndReleases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const sent = 40
		b := tb.Start(t, tb.Memory(), "")
		operator, sub := b.Issue("operator", tb.Role(identity.RoleAdmin)), b.Watch("chat")
		guest := b.Dial(b.Issue("guest", tb.Publish("chat"), func(c *identity.Claims) { c.Invite = "guests" }))
		for n := range sent {
			tb.Check(t, guest.Publish(tb.Context(t), "chat", tb.Event(`{"room":%d,"text":"cheap watches tonight at bargain.example"}`, n*n*7919%1009)))
		}
		held := b.Metric("weir_held_events")
		if held == 0 || b.Metric(`weir_suspect_events_total{outcome="held"}`) != held || b.Metric(`weir_spam_cases{state="held"}`) != 1 {
			t.Fatalf("the metrics do not show what is held:\n%s", b.Metrics())
		}
		if n := strings.Count(b.Log(), "see weir spam list"); n != 1 {
			t.Errorf("the log has %d lines about the case", n)
		}
		_, err := tb.CallAs(b, operator, admin.SpamRelease, admin.SpamQuery{Target: "guest"})
		tb.Check(t, err)
		if b.Metric("weir_held_events") != 0 || b.Metric(`weir_suspect_events_total{outcome="released"}`) != held {
			t.Errorf("the metrics do not show the release:\n%s", b.Metrics())
		}
		ctx, released := tb.Context(t), 0
		for got := 0; got < sent; {
			m, err := sub.Next(ctx)
			if _, gap := errors.AsType[*client.Gap](err); gap {
				continue
			}
			tb.Check(t, err)
			got++
			if m.Released() {
				released++
			}
		}
		if released != held {
			t.Errorf("%d of %d held events came as released", released, held)
		}
	})
}
