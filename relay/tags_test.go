package relay_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

func withTags(n int) event.Event {
	tags := make([]string, n)
	for i := range tags {
		tags[i] = fmt.Sprintf(`"t%d"`, i)
	}
	return tb.Event(`{"tags":[%s]}`, strings.Join(tags, ","))
}

func TestAnEventWithManyTagsIsHeldOrMarked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "")
		sub, err := b.Dial(b.Issue("reader", tb.Subscribe("alert"))).Subscribe(tb.Context(t), "alert", "'t149' IN tags")
		tb.Check(t, err)
		agency, guest := b.Dial(b.Issue("agency", tb.Publish("alert"))), b.Dial(b.Issue("guest", tb.Publish("alert"), asGuest))
		step := func(c *client.Client, tags, delivered, held int) {
			t.Helper()
			tb.Check(t, c.Publish(tb.Context(t), "alert", withTags(tags)))
			if got, _ := drain(sub); got != delivered || b.Metric("weir_held_events") != held {
				t.Fatalf("%d events came and %d are held, want %d and %d", got, b.Metric("weir_held_events"), delivered, held)
			}
		}
		step(guest, 1000, 0, 1)
		if !strings.Contains(b.Log(), "1000 different tags") {
			t.Errorf("the log does not say why:\n%s", b.Log())
		}
		step(agency, 150, 1, 1)
		_, err = tb.CallAs(b, b.Issue("operator", tb.Role(identity.RoleAdmin)), admin.SpamRelease, admin.SpamQuery{Target: "guest"})
		tb.Check(t, err)
		step(guest, 1000, 2, 0)
	})
}

func TestTagsAreChargedAndOnlySlowTheirPublisher(t *testing.T) {
	for _, c := range []struct {
		policy             string
		rate, tags, events int
		seconds            float64
	}{
		{"", 100, 160, 300, 2},
		{"", 100, 161, 300, 5},
		{"", 10, 1000, 40, 27},
		{"", 1, 3000, 4, 33}, // none waits so long that its client would give up
		{"[[type]]\nname = 'alert'\nratelimit.events = 10", 5000, 1000, 40, 27},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := tb.Start(t, tb.Memory(), unwatched+c.policy)
			sub, began, e := b.Watch("alert"), time.Now(), withTags(c.tags)
			agency := b.Dial(b.Issue("agency", tb.Publish("alert"), tb.Rate(float64(c.rate), c.rate)))
			for range c.events {
				_, err := agency.Send(t.Context(), "alert", e)
				tb.Check(t, err)
			}
			tb.Check(t, agency.Flush(t.Context()))
			took := time.Since(began).Seconds()
			if got, _ := drain(sub); got != c.events || took < 0.8*c.seconds || took > 1.5*c.seconds {
				t.Errorf("%+v: %d events came, in %.1f seconds", c, got, took)
			}
			if b.Refusals(policies.Enforce, "rate") > 0 && c.policy == "" {
				t.Errorf("%+v: the publisher was refused:\n%s", c, b.Log())
			}
		})
	}
}

func TestAFeedCannotBeReadWholeThroughItsArrays(t *testing.T) {
	onFeedBed(t, quakesLive, func(b feedBed) {
		var events []event.Event
		for i := range 1000 {
			events = append(events, tb.Event(`{"by":"station","tags":["t%d"],"at":[%d,%d]}`, i%3, i%80, i%37))
		}
		b.post(events)
		for _, text := range []string{"at[0] BETWEEN -180 AND 180 AND at[1] BETWEEN -90 AND 90", "'no' NOT IN tags", "by ILIKE '%'", "by = $publisher"} {
			wantRefusal(b.t, b.claim(b.reader(), "quake", text), wire.BlackHole, "quake")
		}
		c := b.Dial(b.reader())
		b.subscribe(c, "'t0' IN tags")
		b.subscribe(c, "'t1' IN tags")
		_, err := c.Subscribe(tb.Context(b.t), "quake", "'t2' IN tags")
		b.want(true, 0, 0)(0, err)
	})
}
