package admission_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
)

const gridType = `
[[type]]
name = "grid"
attributes.n = { type = "int", min = 0, max = 99 }
`

const squareType = `
[[type]]
name = "square"
attributes.x = { type = "int", min = 0, max = 99 }
attributes.y = { type = "int", min = 0, max = 99 }
`

// square returns a sweep of squareType, row by row.
func square() (events []event.Event) {
	for n := range 100 {
		events = append(events, tb.Event(`{"x":%d,"y":%d}`, n%10*11, n/10*11))
	}
	return events
}

func (f *fixture) convict(id *identity.Identity, times int, mode policies.Mode) {
	for range times {
		f.ladder.Escalate(admin.Verdict{ID: id.Credential.ID(), Rule: admin.RuleFlood, Type: "quake", Time: f.now, Observed: mode == policies.Observe})
	}
}

func TestEveryGateFollowsItsMode(t *testing.T) {
	publishing := func(eventType string, events []event.Event, options ...tb.Option) func(*fixture) *wire.Refusal {
		return func(f *fixture) *wire.Refusal {
			c := f.connect(f.anyone(options...), eventType)
			return c.publish(c.header(eventType), events...)
		}
	}
	claiming := func(kind pla.Kind, eventType string, filters ...string) func(*fixture) *wire.Refusal {
		return func(f *fixture) (r *wire.Refusal) {
			c := f.connect(f.anyone())
			for _, text := range filters {
				r = c.claim(kind, eventType, text)
			}
			return r
		}
	}
	for _, gate := range []struct {
		name, table, policy string
		reason              wire.Reason
		offend              func(*fixture) *wire.Refusal
	}{
		{"connection rate", "ratelimit", "connections.burst = 1", wire.Rate, func(f *fixture) *wire.Refusal {
			f.connect(f.anyone())
			_, r := f.dial(f.anyone())
			return r
		}},
		{"greylist", "greylist", "", wire.Greylisted, func(f *fixture) *wire.Refusal {
			_, r := f.dial(f.anyone())
			return r
		}},
		{"listing", "blacklist", "", wire.Listed, func(f *fixture) *wire.Refusal {
			return f.connect(f.anyone()).CheckListing(f.now, blacklist.Verdict{Status: blacklist.Listed}, false)
		}},
		{"budget", "ratelimit", "ratelimit.identity.events = 5", wire.Rate, publishing("quake", tb.Count(0, 6))},
		{"type's budget", "ratelimit", "[[type]]\nname = \"quake\"\nratelimit.events = 2", wire.Rate, publishing("quake", tb.Count(0, 3))},
		{"penalty", "ratelimit", "floodwatch.mode = 'off'", wire.Rate, func(f *fixture) *wire.Refusal {
			c := f.connect(f.anyone(), "quake")
			f.convict(c.id, 2, f.Policy().RateLimit.Mode)
			return c.publish(c.header("quake"), tb.Count(0, 1)...)
		}},
		{"schema", "schema", gridType, wire.Schema, publishing("grid", tb.Count(100, 101))},
		{"sweep with no room to hold it", "floodwatch", squareType, wire.Sweep, publishing("square", square(), func(c *identity.Claims) { c.Invite = "guests" })},
		{"rate of changes", "ratelimit", "ratelimit.changes_burst = 1", wire.Rate, claiming(pla.KindSubscription, "quake", "n = 1", "n = 2")},
		{"filter's schema", "schema", gridType, wire.Schema, claiming(pla.KindSubscription, "grid", "n = 'text'")},
		{"black hole", "blackhole", "", wire.BlackHole, claiming(pla.KindSubscription, "quake", "n < 0", "n >= 0")},
		{"declared share", "blackhole", gridType, wire.BlackHole, claiming(pla.KindSubscription, "grid", "n > 1")},
		{"every type", "blackhole", "", wire.BlackHole, claiming(pla.KindAdvertisement, "*", "")},
	} {
		for _, mode := range []policies.Mode{policies.Enforce, policies.Observe, policies.Off} {
			t.Run(gate.name+"/"+string(mode), func(t *testing.T) {
				f := newFixture(t, fmt.Sprintf("%s.mode = %q\n%s", gate.table, mode, gate.policy))
				wantReason(t, gate.offend(f), map[policies.Mode]wire.Reason{policies.Enforce: gate.reason}[mode])
				if mode == policies.Off && len(f.reports) == 0 {
					return
				}
				if mode == policies.Off || len(f.reports) != 1 || f.reports[0].Refusal.Reason != gate.reason || f.reports[0].Observed != (mode == policies.Observe) {
					t.Errorf("the reports are %+v", f.reports)
				}
			})
		}
	}
}

func TestAnObservedFloodIsReportedAsAThrottleAndAsOverBudget(t *testing.T) {
	f := newFixture(t, "ratelimit.mode = 'observe'")
	c := f.connect(f.anyone(tb.Rate(5, 5)), "quake")
	wantReason(t, c.publish(c.header("quake"), tb.Count(0, 6)...), "")
	if !slices.EqualFunc(f.reports, []string{"throttled", "budget"}, func(r admission.Report, text string) bool {
		return r.Observed && r.Refusal.Reason == wire.Rate && strings.Contains(r.Refusal.Message, text)
	}) {
		t.Errorf("the reports are %+v", f.reports)
	}
}

func TestAPacketGetsTheRefusalOfTheCheapestCheck(t *testing.T) {
	f := newFixture(t, gridType)
	c := f.connect(f.Issue("sensor", tb.Publish("grid: n > 5"), tb.Rate(10, 10)))
	h, events := c.header("other"), tb.Count(0, 1)
	h.Ingress, h.Time, h.First = identity.ID{2}, f.now.Add(-time.Minute), 1
	f.convict(c.id, 2, policies.Enforce)
	c.noRoom = wire.Defer(wire.Unavailable, 0, "the disk is full")
	forged := true
	// The packet starts with every fault, and each step mends the one that it was refused for.
	for _, step := range []struct {
		text string
		mend func()
	}{
		{"another relay", func() { h.Ingress = relayID }},
		{"clock", func() { h.Time = f.now }},
		{"no publish grant", func() { h.Type = "grid" }},
		{"still undecided", func() { h.First = 0 }},
		{"quarantined", func() { f.ladder.Pardon(c.id.Credential.ID()) }},
		{"the disk is full", func() { c.noRoom = nil }},
		{"signature", func() { forged = false }},
		{"not advertised", func() { h.First++; wantReason(t, c.claim(pla.KindAdvertisement, "grid", "n > 50"), "") }},
		{"outside this credential's grant", func() { h.First++; events = tb.Count(6, 7) }},
		{"outside what was advertised", func() { h.First++; events = tb.Count(100, 101) }},
		{"above the maximum", func() { h.First++; events = tb.Count(99, 100) }},
	} {
		packet := rawclient.Sign(c.id.Key, h, events...)
		if forged {
			packet = c.forge(h, events...)
		}
		if r := c.send(packet); r == nil || !strings.Contains(r.Message, step.text) {
			t.Fatalf("got %v, want a refusal with %q", r, step.text)
		}
		step.mend()
		c.Credit(f.now)
	}
	c.calls = nil
	wantReason(t, c.publish(h, events...), "")
	c.wantCalls("ack", "forward")
}

func TestAForgerySpendsNoBudgetAndNoNumbers(t *testing.T) {
	f := newFixture(t, "")
	id := f.anyone(tb.Rate(1, 4))
	forger, honest := f.connect(id, "quake"), f.connect(id, "quake")
	h := honest.header("quake")
	wantReason(t, forger.send(forger.forge(h, tb.Count(0, 4)...)), wire.BadSignature)
	wantReason(t, honest.publish(h, tb.Count(0, 4)...), "")
	honest.wantCalls("ack", "forward")
	if honest.held > 0 {
		t.Errorf("the honest packet waited %v", honest.held)
	}
}

func TestASharedBudgetHoldsAPacketBrieflyAndThenRefuses(t *testing.T) {
	for drained, want := range map[int]struct {
		hold   time.Duration
		reason wire.Reason
	}{0: {}, 10: {hold: time.Second}, 20: {hold: 2 * time.Second}, 21: {reason: wire.Rate}} {
		f := newFixture(t, "ratelimit.prefix.events = 10")
		c := f.connect(f.anyone(), "quake")
		f.Charge(f.now, admission.Payer{Publisher: f.anyone().Credential, Addr: address, Type: "quake"}, drained, 0)
		wantReason(t, c.publish(c.header("quake"), tb.Count(0, 10)...), want.reason)
		if c.held != want.hold {
			t.Errorf("after others' %d events, the packet waited %v", drained, c.held)
		}
	}
}

func TestAClientThatSendsExactlyItsCreditIsNeverRefused(t *testing.T) {
	for _, limit := range []struct {
		rate  float64
		burst int
	}{{0.001, 1}, {0.1, 1}, {1.0 / 3, 2}, {7, 3}, {49.9, 1}, {333.3, 20}} {
		// A bucket's rounding grows with its age.
		for _, age := range []time.Duration{0, 400 * 24 * time.Hour} {
			f := newFixture(t, fmt.Sprintf("floodwatch.mode = \"off\"\nratelimit.prefix = { events = %v, burst = %d }", limit.rate, limit.burst))
			id := f.anyone()
			f.now = f.now.Add(-age)
			f.connect(id)
			f.now = f.now.Add(age)
			c, began := f.connect(id), f.now
			credit, sent := c.Credit(f.now), uint64(0)
			for range 60 {
				f.now = f.now.Add(credit.Wait())
				wantReason(t, c.claim(pla.KindAdvertisement, "quake", ""), "")
				wantReason(t, c.publish(c.header("quake"), tb.Count(0, int(credit.Events-sent))...), "")
				credit, sent = c.ack.Credit, credit.Events
			}
			if earned := float64(limit.burst) + limit.rate*f.now.Sub(began).Seconds(); c.held > time.Microsecond || math.Abs(float64(sent)-earned) > 0.1 {
				t.Errorf("%+v after %v: it sent %d events of %v, and was held for %v", limit, age, sent, earned, c.held)
			}
		}
	}
}

func TestAResentEventGetsItsFirstAnswer(t *testing.T) {
	f := newFixture(t, gridType)
	id := f.anyone()
	first, second := f.connect(id, "grid"), f.connect(id, "grid")
	var forwarded []int
	second.onForward = func(b *admission.Burst) { forwarded = b.Positions }
	h, events := first.header("grid"), []event.Event{tb.Event(`{"n":1}`), tb.Event(`{"n":-1}`), tb.Event(`{"n":7}`)}
	wantReason(t, first.publish(h, events[:2]...), wire.Schema)
	wantReason(t, second.publish(h, events...), wire.Schema)
	if a := second.ack; a.Next != 3 || len(a.Refused) != 1 || a.Refused[0].Seq != 1 || fmt.Sprint(forwarded) != "[2]" {
		t.Errorf("the ack is %+v, and the leaves %v were forwarded", a, forwarded)
	}
}

func TestOnlyAnIdentityThatOwesNothingIsForgotten(t *testing.T) {
	f := newFixture(t, "")
	c := f.connect(f.anyone(tb.Rate(0.001, 1)), "quake")
	wantReason(t, c.publish(c.header("quake"), tb.Count(0, 1)...), "")
	c.Close(f.now)
	for after, remembered := range []bool{true, false} {
		now := f.now.Add(time.Duration(1+after) * 10 * time.Minute)
		f.Prune(now)
		if got := f.Usage(now, c.id.Credential.ID()); got.Limited != remembered {
			t.Errorf("after %v its usage is %+v", now.Sub(f.now), got)
		}
	}
}

func TestAClaimEndsWhenItExpires(t *testing.T) {
	f := newFixture(t, "")
	c := f.connect(f.anyone(), "quake")
	f.now = f.now.Add(2 * time.Minute)
	wantReason(t, c.publish(c.header("quake"), tb.Count(0, 1)...), wire.NotGranted)
	c.wantCalls("unroute", "ack")
}

// fill gives a type enough traffic to measure shares by, with "n" from 0 to 99.
func (f *fixture) fill(eventType string) {
	for range 3 {
		c := f.connect(f.anyone(), eventType)
		for range 4 {
			wantReason(f.t, c.publish(c.header(eventType), tb.Count(0, 100)...), "")
		}
	}
}

func TestAReviewReportsOrCutsWhatHasGrownBroad(t *testing.T) {
	for standing, calls := range map[string][]string{"report": {"route"}, "cut": {"route", "unroute"}} {
		f := newFixture(t, fmt.Sprintf("floodwatch.mode = \"off\"\nblackhole.standing = %q", standing))
		c := f.connect(f.anyone())
		wantReason(t, c.claim(pla.KindSubscription, "quake", "n >= 0"), "")
		station := f.connect(f.anyone(), "quake")
		wantReason(t, station.publish(station.header("quake"), tb.Count(-40, 0)...), "")
		f.Review()
		for range 2 {
			f.fill("quake")
			if !f.Review() || f.Review() {
				t.Error("new traffic should make one review due")
			}
		}
		c.wantCalls(calls...)
		if len(f.reports) != 1 || f.reports[0].Observed != (standing == "report") {
			t.Errorf("%s: the reports are %+v", standing, f.reports)
		}
	}
}
