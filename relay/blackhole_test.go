package relay_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
)

func wantHeld(t *testing.T, r *tb.Raw, kind pla.Kind, eventType string, filters ...string) {
	t.Helper()
	for _, text := range filters {
		if refusal := r.Claim(kind, eventType, text); refusal != nil {
			t.Fatalf("%s %q: %v", eventType, text, refusal)
		}
	}
}

// feed publishes events from each of some new publishers, with "n" cycling through 0 to 99.
func feed(t *testing.T, b *tb.Bed, eventType string, publishers, each int) {
	t.Helper()
	for range publishers {
		c := b.Dial(b.Issue("feeder", tb.Publish(eventType), tb.Wide))
		for n := range each {
			_, err := c.Send(t.Context(), eventType, tb.Event(`{"n":%d,"of":%q}`, n%100, eventType))
			tb.Check(t, err)
		}
		tb.Check(t, c.Flush(tb.Context(t)))
		// The relay samples a packet after its ack, and before it reads the next frame.
		tb.Check(t, c.Advertise(tb.Context(t), eventType, ""))
	}
}

func TestCatchAllSubscriptionsInAnySpelling(t *testing.T) {
	b := tb.Start(t, tb.Loopback(), "")
	r := b.Raw(b.Issue("reader", tb.Subscribe("*")))
	for _, text := range []string{
		"", "TRUE", "1 = 1", "mag IS NOT NULL", "mag >= 0 OR mag < 0", "NOT (mag > 1 AND mag < 0)",
		"place LIKE '%'", "place >= ''", "a <> 1 OR a <> 2", "x IS NULL OR x IS NOT NULL",
		"(a < 0 AND b < 0) OR (a < 0 AND b >= 0) OR a >= 0",
	} {
		wantRefusal(t, r.Claim(pla.KindSubscription, "quake", text), wire.BlackHole, "wide")
	}
	wantRefusal(t, r.Claim(pla.KindSubscription, "*", ""), wire.BlackHole, "wide")
	wantHeld(t, r, pla.KindSubscription, "quake", "mag >= 4.5", "place LIKE '%Alaska' AND depth < 10")
}

func TestFiltersThatCannotBeReadNeverWiden(t *testing.T) {
	b := tb.Start(t, tb.Loopback(), "")
	r := b.Raw(b.Issue("reader", tb.Subscribe("*"), tb.Wide))
	for _, text := range []string{"x IN ()", "x ~ 1", "x = 1 OR"} {
		wantRefusal(t, r.Claim(pla.KindSubscription, "quake", text), wire.Malformed, "column")
	}
	for _, text := range []string{"missing <> 1", "NOT (missing = 1)"} {
		sub, err := b.Dial(b.Issue("reader", tb.Subscribe("*"), tb.Wide)).Subscribe(tb.Context(t), "quake", text)
		tb.Check(t, err)
		publisher := b.Dial(b.Issue("sensor", tb.Publish("quake")))
		tb.Check(t, publisher.Publish(tb.Context(t), "quake", tb.Event(`{"mag":1}`)))
		tb.Check(t, publisher.Publish(tb.Context(t), "quake", tb.Event(`{"missing":2}`)))
		tb.Expect(t, sub, `{"missing":2}`)
	}
}

func TestTilingAcrossConnectionsAndSubtypes(t *testing.T) {
	b := tb.Start(t, tb.Loopback(), "")
	id := b.Issue("tiler", tb.Subscribe("alert"))
	first, second := b.Raw(id), b.Raw(id)
	low := first.Header("alert")
	low.Kind = pla.KindSubscription
	if r := first.Change(low, wire.OpSet, "n < 0"); r != nil {
		t.Fatal(r)
	}
	for n := range 50 {
		wantHeld(t, second, pla.KindSubscription, "alert.fire", fmt.Sprintf("n >= %d AND n < %d", n, n+1))
	}
	wantRefusal(t, second.Claim(pla.KindSubscription, "alert.fire", "n >= 50"), wire.BlackHole, "52 subscriptions")
	wantRefusal(t, first.Claim(pla.KindSubscription, "alert", "n >= 50"), wire.BlackHole, "alert.fire")
	wantHeld(t, b.Raw(b.Issue("other", tb.Subscribe("alert"))), pla.KindSubscription, "alert", "n >= 50")

	wantRefusal(t, first.Change(low, wire.OpWithdraw, ""), wire.Replay, "sequence")
	low.First++
	if r := first.Change(low, wire.OpWithdraw, ""); r != nil {
		t.Fatal(r)
	}
	wantHeld(t, second, pla.KindSubscription, "alert.fire", "n >= 50")
}

func TestTrafficShareOfASlowSeriesAppliesFromAThousandEvents(t *testing.T) {
	b := tb.Start(t, tb.Loopback(), "")
	claim := func(eventType, text string) *wire.Refusal {
		return b.Raw(b.Issue("reader", tb.Subscribe("*"))).Claim(pla.KindSubscription, eventType, text)
	}
	feed(t, b, "few", 3, 333)
	feed(t, b, "alike", 2, 2000)
	feed(t, b, "alert.fire", 4, 300)
	feed(t, b, "alert.flood", 4, 1000)
	for _, c := range [][2]string{{"few", "n >= 0"}, {"alert.fire", "n < 80"}} {
		if r := claim(c[0], c[1]); r != nil {
			t.Errorf("%v: %v", c, r)
		}
	}
	feed(t, b, "few", 1, 1)
	wantRefusal(t, claim("alike", "n >= 0"), wire.BlackHole, "100.0% of the recent traffic")
	wantRefusal(t, claim("few", "n >= 0"), wire.BlackHole, "100.0% of the recent traffic")
	wantRefusal(t, claim("alert.fire", "n < 95"), wire.BlackHole, "95.0%")
	wantRefusal(t, claim("alert.fire", "nonesuch IS NULL"), wire.BlackHole, "100.0%")
	wantRefusal(t, claim("alert", "of = 'alert.fire'"), wire.BlackHole, "traffic of alert.fire")

	r := b.Raw(b.Issue("tiler", tb.Subscribe("*")))
	wantHeld(t, r, pla.KindSubscription, "alert.fire", "n BETWEEN 0 AND 49", "n BETWEEN 0 AND 59")
	wantRefusal(t, r.Claim(pla.KindSubscription, "alert.fire", "n BETWEEN 50 AND 97"), wire.BlackHole, "98.0%")
}

func TestAFeedCannotBeReadThroughItsSubtypes(t *testing.T) {
	b := tb.Start(t, tb.Loopback(), "[[type]]\nname = \"news.local\"\nopen = true")
	for _, network := range []string{"quake.a", "quake.b", "quake.c"} {
		feed(t, b, network, 1, 400)
	}
	r := b.Raw(b.Issue("tiler", tb.Subscribe("*")))
	wantHeld(t, r, pla.KindSubscription, "quake.a", "n >= 0")
	wantHeld(t, r, pla.KindSubscription, "quake.b", "n >= 0")
	wantRefusal(t, r.Claim(pla.KindSubscription, "quake.c", "n >= 0"), wire.BlackHole, "3 subscriptions take in 100.0% of the recent traffic of quake,")

	// What is open does not count against the rest of its family.
	feed(t, b, "news.local", 3, 1000)
	feed(t, b, "news.world", 1, 100)
	wantHeld(t, r, pla.KindSubscription, "news.local", "")
	wantHeld(t, r, pla.KindSubscription, "news.world", "n = 1")
}

func TestDeclaredDomainsStandInForTraffic(t *testing.T) {
	b := tb.Start(t, tb.Loopback(), flightSchema)
	r := b.Raw(b.Issue("reader", tb.Subscribe("flight")))
	for _, text := range []string{"origin IN ('EWR', 'JFK', 'LGA')", "dep_delay > 0", "dep_delay <= 5 OR dep_delay >= 6"} {
		wantRefusal(t, r.Claim(pla.KindSubscription, "flight", text), wire.BlackHole, "declared values")
	}
	wantHeld(t, r, pla.KindSubscription, "flight", "origin = 'JFK'", "origin = 'LGA'")
	wantRefusal(t, r.Claim(pla.KindSubscription, "flight", "origin = 'EWR'"), wire.BlackHole, "100.0%")
}

func TestExemptions(t *testing.T) {
	b := tb.Start(t, tb.Loopback(), "[[type]]\nname = \"news\"\nopen = true")
	wantHeld(t, b.Raw(b.Issue("archive", tb.Subscribe("quake"), tb.Wide)), pla.KindSubscription, "quake", "")
	wantHeld(t, b.Raw(b.Issue("reader", tb.Subscribe("news"))), pla.KindSubscription, "news.local", "")

	// A grant's own filter exempts, and bounds what is delivered.
	regional := b.Dial(b.Issue("regional", tb.Subscribe("quake: n > 97")))
	sub, err := regional.Subscribe(tb.Context(t), "quake", "")
	tb.Check(t, err)
	feed(t, b, "quake", 1, 100)
	tb.ExpectCount(t, sub, 98, 100)
	for _, c := range [][2]string{{"quake", "n < 5"}, {"flight", "n > 98"}} {
		if _, err := regional.Subscribe(tb.Context(t), c[0], c[1]); !errors.Is(err, client.ErrNotGranted) {
			t.Errorf("%v: got %v, want not-granted", c, err)
		}
	}

	team := b.Below(b.Issue("team", tb.Role(identity.RoleIssuer), tb.Subscribe("quake")))
	minted := b.Raw(team.Issue("minted", tb.Subscribe("quake: n IS NOT NULL")))
	wantRefusal(t, minted.Claim(pla.KindSubscription, "quake", ""), wire.BlackHole, "")
}

func TestAdvertisements(t *testing.T) {
	const ad = pla.KindAdvertisement
	b := tb.Start(t, tb.Loopback(), "")
	everything, regional := b.Issue("any", tb.Publish("*")), b.Issue("regional", tb.Publish("quake: n < 10"))
	wantRefusal(t, b.Raw(everything).Claim(ad, "*", "n = 1"), wire.BlackHole, "every type")
	wantHeld(t, b.Raw(everything), ad, "quake", "")
	wantHeld(t, b.Raw(b.Issue("bridge", tb.Publish("*"), tb.Wide)), ad, "*", "")
	wantRefusal(t, b.Raw(regional).Claim(ad, "quake", "n < 11"), wire.NotGranted, "leaves")
	wantRefusal(t, b.Raw(regional).Claim(ad, "flight", ""), wire.NotGranted, "no publish grant")

	b.Reload(`extends = "hardened"`)
	wantHeld(t, b.Raw(regional), ad, "quake", "", "n < 5")
	r := b.Raw(b.Issue("plain", tb.Publish("quake")))
	wantRefusal(t, r.Claim(ad, "quake", ""), wire.BlackHole, "--advertise")
	wantRefusal(t, r.Claim(ad, "quake", "n < 0 OR n >= 0"), wire.BlackHole, "every event")
	feed(t, b, "quake", 3, 400)
	wantRefusal(t, r.Claim(ad, "quake", "n < 60"), wire.BlackHole, "60.0%")
	wantHeld(t, r, ad, "quake", "n < 30")
	wantRefusal(t, r.Claim(ad, "quake", "n >= 70"), wire.BlackHole, "2 advertisements")
}

func TestAnAdvertisementThatIsNotRenewedExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "[connections]\nkeepalive = \"10m\"")
		r := b.Raw(b.Issue("net", tb.Publish("quake")), "quake")
		time.Sleep(6 * time.Minute)
		tb.Check(t, r.SetDeadline(time.Time{}))
		wantAnswers(t, r.Publish(r.Header("quake"), tb.Count(0, 1)...), 0, wire.NotGranted)
	})
}

func TestAStandingSubscriptionIsReportedAndCutOnlyWhenHardened(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "")
		sub, err := b.Dial(b.Issue("early", tb.Subscribe("quake"))).Subscribe(t.Context(), "quake", "n >= 0")
		tb.Check(t, err)
		station := b.Raw(b.Issue("station", tb.Publish("quake")), "quake")
		station.Publish(station.Header("quake"), tb.Count(-40, 0)...)
		time.Sleep(time.Second)
		for range 3 {
			feed(t, b, "quake", 3, 400)
			time.Sleep(5 * time.Second)
		}
		if n := b.Refusals(policies.Observe, "black-hole"); n != 1 || !strings.Contains(b.Log(), "name=early") {
			t.Fatalf("reported %d times; the log:\n%s", n, b.Log())
		}
		b.Reload(`extends = "hardened"`)
		received := 0
		for _, err = range sub.All(tb.Context(t)) {
			if err == nil {
				received++
			}
		}
		if received != 3600 || !errors.Is(err, client.ErrBlackHole) || b.Metric("weir_subscriptions") != 0 {
			t.Fatalf("got %d events, then %v", received, err)
		}
	})
}

func TestJunkTypesDoNotTurnOffTheChecksInSilence(t *testing.T) {
	b := tb.Start(t, tb.Loopback(), "")
	junk := func(format string, each int) {
		for p := range 4 {
			r := b.Raw(b.Issue("spammer", tb.Publish("*"), tb.Wide), "*")
			for n := range 64 {
				r.Publish(r.Header(fmt.Sprintf(format, 64*p+n)), tb.Count(0, each)...)
			}
		}
	}
	junk("chat.s%d", 1)
	junk("junk%d", 1)
	feed(t, b, "quake", 3, 400)
	wantRefusal(t, b.Raw(b.Issue("reader", tb.Subscribe("*"))).Claim(pla.KindSubscription, "quake", "n >= 0"), wire.BlackHole, "recent traffic")
	if strings.Contains(b.Log(), "unwatched") {
		t.Fatalf("a warning came too soon:\n%s", b.Log())
	}

	junk("loud%d", 60)
	feed(t, b, "tide", 1, 40)
	if !strings.Contains(b.Log(), "unwatched") {
		t.Fatalf("no warning came:\n%s", b.Log())
	}
}
