package relay_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/blacklist/evidence"
	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/testing/sweeps"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay"
)

const parcel = sweeps.SampleType

var parcels = sweeps.Sample(5000, 1)

func eventsOf(lines []sweeps.Line) (events []event.Event) {
	for _, l := range lines {
		events = append(events, l.Event)
	}
	return events
}

// aSweep returns the events of one of many shuffled grids.
func aSweep(seed uint64) []event.Event {
	return eventsOf(sweeps.Plan(parcels, sweeps.Shuffled, 1, seed)[0].Lines)
}

// offer publishes as the SDK does for half a minute, and returns how many events were
// acknowledged and what the last trouble was.
func offer(t *testing.T, b *tb.Bed, id *identity.Identity, events []event.Event) (acknowledged int, trouble error) {
	conn := b.Raw(id, parcel)
	defer conn.NetConn().Close()
	h := conn.Header(parcel)
	for deadline := time.Now().Add(30 * time.Second); ; {
		h.First, h.Time = uint64(acknowledged), time.Now()
		ack := conn.Publish(h, events[acknowledged:min(len(events), acknowledged+500)]...)
		if acknowledged = int(ack.Next); len(ack.Refused) > 0 {
			t.Fatalf("refused for good: %+v", ack.Refused[0])
		}
		switch {
		case acknowledged == len(events):
			return acknowledged, nil
		case ack.Stop == nil:
		case !ack.Stop.Temporary || time.Now().After(deadline):
			return acknowledged, ack.Stop
		default:
			time.Sleep(time.Second)
		}
	}
}

// asGuest makes a stranger.
func asGuest(c *identity.Claims) { c.Invite = "guests" }

// beforeHold publishes one packet, all of which must be admitted, and returns how many events came before the first that is held.
func beforeHold(t *testing.T, b *tb.Bed, id *identity.Identity, events []event.Event) int {
	t.Helper()
	conn := b.Raw(id, parcel)
	defer conn.NetConn().Close()
	ack := conn.Publish(conn.Header(parcel), events...)
	if ack.Stop != nil || len(ack.Refused) > 0 || int(ack.Next) != len(events) {
		t.Fatalf("the ack of %d events is %+v", len(events), ack)
	}
	if len(ack.Held) == 0 {
		return len(events)
	}
	return int(ack.Held[0].Seq)
}

func casesOf(b *tb.Bed) []admin.SpamCase { return tb.Call(b, admin.SpamList, admin.None{}) }

func confirmSpam(b *tb.Bed, target string) {
	tb.Call(b, admin.SpamConfirm, admin.SpamQuery{Target: target})
}

func teach(t *testing.T, b *tb.Bed) {
	_, err := offer(t, b, b.Issue("depots", tb.Publish(parcel)), eventsOf(parcels[:2500]))
	tb.Check(t, err)
}

func whenTaught(t *testing.T, policy string, test func(t *testing.T, b *tb.Bed, spammer *identity.Identity)) {
	onVirtualClock(t, policy, func(t *testing.T, b *tb.Bed) {
		teach(t, b)
		synctest.Wait()
		test(t, b, b.Issue("spammer", tb.Publish(parcel), tb.Lasting(100*day), asGuest))
	})
}

func why(b *tb.Bed, target string) admin.Explanation {
	return tb.Call(b, admin.Why, admin.Target{Target: target})[0]
}

func TestAStrangersSweepIsHeldAndExplained(t *testing.T) {
	whenTaught(t, "", func(t *testing.T, b *tb.Bed, spammer *identity.Identity) {
		campaign := sweeps.Plan(parcels, sweeps.Grid, 1, 1)[0]
		sub, c := b.Watch(parcel), b.Dial(spammer)
		send := func(events []event.Event) (passed, held []string) {
			for _, e := range events {
				r, err := c.Send(t.Context(), parcel, e)
				tb.Check(t, err)
				tb.Check(t, r.Wait(tb.Context(t)))
				if _, isHeld := r.Held(); isHeld {
					held = append(held, e.String())
				} else {
					passed = append(passed, e.String())
				}
			}
			return passed, held
		}
		leaked, held := send(eventsOf(campaign.Lines))
		time.Sleep(time.Minute)

		cases := casesOf(b)
		if len(cases) != 1 || int(cases[0].Held) != len(held) || !strings.Contains(cases[0].Why, campaign.Axes[len(campaign.Axes)-1]) {
			t.Fatalf("after a sweep of %q, with %d held: %+v", campaign.Axes, len(held), cases)
		}
		if d := why(b, "spammer"); d.Standing != "clean" || d.Verdict != nil || d.Spam.Held != cases[0].Held {
			t.Errorf("on suspicion alone: %+v, %+v", d, d.Verdict)
		}
		if len(leaked) < 2 || len(leaked) > 15 || b.Metric(`weir_suspect_events_total{outcome="held"}`) != len(held) || !strings.Contains(b.Log(), "msg=advice") {
			t.Errorf("%d events leaked, and the log is %s", len(leaked), b.Log())
		}
		tb.Expect(t, sub, leaked...)
		for told := 0; told < len(held); {
			_, err := sub.Next(tb.Context(t))
			gap, ok := errors.AsType[*client.Gap](err)
			if !ok || !errors.Is(gap, client.ErrHeld) || told+gap.Events > len(held) {
				t.Fatalf("after notice of %d of %d held events: %v", told, len(held), err)
			}
			told += gap.Events
		}

		// An exemption reaches the connection, and nothing that was held is lost.
		tb.Call(b, admin.Allow, admin.ListRequest{Target: "spammer"})
		passed, heldAgain := send(aSweep(1))
		if len(heldAgain) > 0 {
			t.Errorf("%d events were held after an allow", len(heldAgain))
		}
		tb.Expect(t, sub, passed...)
		tb.Call(b, admin.SpamRelease, admin.SpamQuery{Target: "spammer"})
		tb.Expect(t, sub, held...)
	})
}

func TestANamedPublishersSweepArrivesMarked(t *testing.T) {
	whenTaught(t, "", func(t *testing.T, b *tb.Bed, _ *identity.Identity) {
		sub, sweep := b.Watch(parcel), aSweep(1)
		beforeHold(t, b, b.Issue("survey", tb.Publish(parcel)), sweep)
		unmarked := 0
		for range sweep {
			m, err := sub.Next(tb.Context(t))
			tb.Check(t, err)
			if m.Suspect() != "sweep" {
				unmarked++
			}
		}
		if d := why(b, "survey"); unmarked > 15 || d.Standing != "clean" || d.Spam.Held > 0 || int(d.Spam.Marked) != len(sweep)-unmarked {
			t.Errorf("%d events have no mark: %+v", unmarked, d)
		}
	})
}

func TestConfirmationsClimbTheLadderAndEachStepEnds(t *testing.T) {
	tb.Long(t)
	whenTaught(t, "", func(t *testing.T, b *tb.Bed, spammer *identity.Identity) {
		sweep, honest := aSweep(1), eventsOf(parcels[3000:3010])
		for _, step := range []struct {
			name   string
			reason wire.Reason
			lasts  time.Duration
		}{{"throttled", wire.Sweep, 10 * time.Minute}, {"quarantined", wire.Sweep, time.Hour}, {"listed", wire.Listed, day}} {
			n := beforeHold(t, b, spammer, sweep[:20])
			if d := why(b, "spammer"); n > 12 || d.Standing != "clean" {
				t.Fatalf("held after %d events: %+v, %+v", n, d, d.Verdict)
			}
			sweep = sweep[20:]
			confirmSpam(b, "spammer")
			d := why(b, "spammer")
			counted := b.Metric(fmt.Sprintf(`weir_verdicts_total{mode="enforce",rule="sweep",step=%q}`, step.name))
			if d.Standing != step.name || d.Verdict.Until.Sub(d.Verdict.Time) != step.lasts || counted != 1 || !strings.Contains(b.Log(), "msg=verdict") {
				t.Fatalf("counted %d times: %+v, %+v", counted, d, d.Verdict)
			}
			switch began := time.Now(); step.name {
			case "throttled":
				if _, err := offer(t, b, spammer, honest[:3]); err != nil || time.Since(began) < 2*time.Second {
					t.Errorf("three honest events took %v: %v", time.Since(began), err)
				}
				_, err := offer(t, b, spammer, sweep[60:])
				wantRefusal(t, err, step.reason, step.name)
			case "quarantined":
				n, err := offer(t, b, spammer, honest)
				if wantRefusal(t, err, step.reason, step.name); n > 0 {
					t.Errorf("%d events passed a quarantine", n)
				}
			case "listed":
				wantRefusal(t, greet(b, spammer, ""), step.reason, "blocklist (sweep)")
			}
			time.Sleep(time.Until(d.Verdict.Until) + time.Second)
		}
		_, err := offer(t, b, spammer, honest)
		tb.Check(t, err)

		time.Sleep(8 * day)
		beforeHold(t, b, spammer, aSweep(2))
		confirmSpam(b, "spammer")
		if d := why(b, "spammer"); d.Standing != "throttled" {
			t.Errorf("once the verdicts are forgotten: %+v", d)
		}
	})
}

func TestUnbanResetsTheLadderAndTheEvidence(t *testing.T) {
	whenTaught(t, "", func(t *testing.T, b *tb.Bed, spammer *identity.Identity) {
		first := beforeHold(t, b, spammer, aSweep(1))
		confirmSpam(b, "spammer")
		tb.Call(b, admin.Unban, admin.ListRequest{Target: "spammer"})
		if d := why(b, "spammer"); d.Standing != "clean" || d.Verdict != nil {
			t.Errorf("after unban: %+v", d)
		}
		if n := beforeHold(t, b, spammer, aSweep(1)); n < first-2 || n > 15 {
			t.Errorf("the first hold took %d events, and the one after a pardon %d", first, n)
		}
		confirmSpam(b, "spammer")
		if d := why(b, "spammer"); d.Standing != "throttled" {
			t.Errorf("the verdict after a pardon is %+v", d.Verdict)
		}
		tb.Call(b, admin.Unban, admin.ListRequest{Target: "spammer"})
		if n := beforeHold(t, b, spammer, eventsOf(parcels[3000:3100])); n < 100 {
			t.Errorf("after a pardon, honest event %d was held", n)
		}
	})
}

func TestObservedSweepsAreOnlyCounted(t *testing.T) {
	whenTaught(t, "[floodwatch]\nmode = \"observe\"", func(t *testing.T, b *tb.Bed, spammer *identity.Identity) {
		wantUntouched := func(sweep []event.Event) {
			t.Helper()
			if n, cases := beforeHold(t, b, spammer, sweep), casesOf(b); n < len(sweep) || len(cases) > 0 {
				t.Errorf("%d events passed, and the cases are %+v", n, cases)
			}
		}
		wantUntouched(aSweep(1))
		counts := tb.Call(b, admin.Status, admin.None{})[0].Refusals
		if d := why(b, "spammer"); d.Standing != "clean" || d.Verdict != nil || d.Advice == "" || len(counts) != 1 || !counts[0].Observed || counts[0].Events < 180 {
			t.Errorf("it is %+v, and status counts %+v", d, counts)
		}
		b.Reload("[[type]]\nname = \"parcel\"\nfloodwatch.mode = \"off\"")
		wantUntouched(aSweep(3))

		// What was observed neither counts as a step nor shields from a hold.
		b.Reload("")
		n := beforeHold(t, b, spammer, aSweep(2))
		confirmSpam(b, "spammer")
		if d := why(b, "spammer"); n > 15 || d.Standing != "throttled" {
			t.Errorf("held after %d events, and then %+v", n, d.Verdict)
		}
	})
}

func TestAnAdminIsNotJudged(t *testing.T) {
	whenTaught(t, "", func(t *testing.T, b *tb.Bed, _ *identity.Identity) {
		_, err := offer(t, b, b.Issue("admin", tb.Role(identity.RoleAdmin), tb.Publish(parcel)), aSweep(1))
		if cases := casesOf(b); err != nil || len(cases) > 0 {
			t.Errorf("%v, and the cases are %+v", err, cases)
		}
	})
}

const badParcels = "[[type]]\nname = \"parcel\"\nattributes.bad = { type = \"bool\" }"

// sweepWithBad returns 40 events of a sweep, of which 1 and 30 break the schema of badParcels.
func sweepWithBad() []event.Event {
	events := aSweep(1)[:40]
	events[1], events[30] = tb.Event(`{"bad": 1}`), tb.Event(`{"bad": 2}`)
	return events
}

func TestAHoldInMidPacketKeepsTheAnswersInOrder(t *testing.T) {
	whenTaught(t, badParcels, func(t *testing.T, b *tb.Bed, spammer *identity.Identity) {
		conn := b.Raw(spammer, parcel)
		ack := conn.Publish(conn.Header(parcel), sweepWithBad()...)
		if ack.Next != 40 || len(ack.Refused) != 2 || ack.Refused[0].Seq != 1 || ack.Refused[1].Seq != 30 || len(ack.Held) != 2 {
			t.Fatalf("the ack is %+v", ack)
		}
		if before, after := ack.Held[0], ack.Held[1]; before.Seq < 4 || before.Seq > 16 || before.Seq+before.Count != 30 || after.Seq != 31 || after.Count != 9 {
			t.Errorf("the holds are %+v", ack.Held)
		}
	})
}

func TestResentEventsAreToldOfTheirHoldAgain(t *testing.T) {
	whenTaught(t, badParcels, func(t *testing.T, b *tb.Bed, spammer *identity.Identity) {
		conn := b.Raw(spammer, parcel)
		h, events := conn.Header(parcel), sweepWithBad()
		first := conn.Publish(h, events[:35]...)
		if len(first.Held) != 2 {
			t.Fatalf("the first ack is %+v", first)
		}
		for _, repeated := range []int{35, 40} {
			ack, held := conn.Publish(h, events...), uint64(0)
			for _, x := range ack.Held {
				held += x.Count
			}
			if ack.Repeated != repeated || len(ack.Refused) != 2 || held != first.Held[0].Count+9 || *ack.Held[0].Refusal != *first.Held[0].Refusal {
				t.Errorf("the ack is %+v after %+v", ack, first)
			}
		}
	})
}

// The events after the one that there is no room to hold stay undecided, bad ones too.
func TestAFullHoldInMidPacketKeepsTheAnswersInOrder(t *testing.T) {
	whenTaught(t, "floodwatch.hold_size = \"1KiB\"\n"+badParcels, func(t *testing.T, b *tb.Bed, spammer *identity.Identity) {
		conn := b.Raw(spammer, parcel)
		h := conn.Header(parcel)
		for range 2 {
			ack := conn.Publish(h, sweepWithBad()...)
			if wantRefusal(t, ack.Stop, wire.Sweep, "no more room"); ack.Next < 8 || ack.Next > 16 || len(ack.Refused) != 1 || ack.Refused[0].Seq != 1 {
				t.Fatalf("the ack is %+v", ack)
			}
		}
	})
}

func TestModelsAndVerdictsOutlastARestart(t *testing.T) {
	tb.Long(t)
	b := tb.StartAtHome(t, tb.Loopback(), "", relay.New)
	teach(t, b)
	for _, name := range []string{"spammer", "other"} {
		b.Stop()
		b.Run("")
		n := beforeHold(t, b, b.Issue(name, tb.Publish(parcel), asGuest), aSweep(1))
		confirmSpam(b, name)
		if d := why(b, "spammer"); n > 15 || d.Standing != "throttled" {
			t.Fatalf("%s was held after %d events, and the spammer is %s", name, n, d.Standing)
		}
	}
}

func TestRepeatedTextShowsInWhy(t *testing.T) {
	whenTaught(t, "", func(t *testing.T, b *tb.Bed, spammer *identity.Identity) {
		var events []event.Event
		for _, l := range parcels[3000:3040] {
			events = append(events, tb.Event(`{"note": "cheap watches today\u001b[2J only", %s`, l.Event.String()[1:]))
		}
		_, err := offer(t, b, spammer, events)
		if d := why(b, "spammer"); err != nil || d.Standing != "clean" || !strings.Contains(d.Advice, `cheap watches today\x1b`) {
			t.Errorf("%v, %+v", err, d)
		}
	})
}

func TestAFloodIsProvenAndClimbsTheLadder(t *testing.T) {
	onVirtualClock(t, "", func(t *testing.T, b *tb.Bed) {
		flooder := b.Issue("flooder", tb.Publish("quake"), tb.Rate(10, 10))
		conn := b.Raw(flooder, "quake")
		h := conn.Header("quake")
		for _, step := range []string{"throttled", "quarantined"} {
			for range 10 {
				h.Time = time.Now()
				conn.Publish(h, tb.Count(0, 10)...)
				h.First += 10
			}
			d := why(b, "flooder")
			if d.Standing != step || d.Verdict.Rule != admin.RuleFlood {
				t.Fatalf("%+v, %+v", d, d.Verdict)
			}
			if _, err := evidence.Check(d.Verdict.Evidence, flooder.Roots, identity.Revocations{}); err != nil {
				t.Error(err)
			}
			time.Sleep(11 * time.Second)
		}
		h = conn.Header("quake")
		wantRefusal(t, conn.Publish(h, tb.Count(0, 1)...).Stop, wire.Rate, "quarantined")
	})
}

func TestNewIDsInEachEventAndABackfillOfSensorsAreNotFlagged(t *testing.T) {
	tb.Long(t)
	r := rand.New(rand.NewPCG(1, 1))
	var trace []sweeps.Line
	add := func(publisher string, sensor int) {
		trace = append(trace, sweeps.Line{
			Time: parcels[0].Time.Add(time.Duration(len(trace)) * time.Second / 10), Publisher: publisher, Type: "reading",
			Event: tb.Event(`{"id": "%x", "seq": %d, "sensor": "s-%05d", "temp": %.1f}`, r.Uint64(), len(trace), sensor, 20+3*r.NormFloat64()),
		})
	}
	for range 3000 {
		add(fmt.Sprint("gateway-", r.IntN(5)), r.IntN(500))
	}
	for sensor := range 10_000 {
		add("backfill", sensor)
	}
	// The model that spares them is not blind.
	for i := range 50 {
		trace = append(trace, sweeps.Line{Time: trace[len(trace)-1].Time, Publisher: "sweeper", Type: "reading", Event: tb.Event(`{"sensor": "s-%05d", "temp": %.1f}`, i/10*100, 13+float64(i%10)*1.5)})
	}
	var text bytes.Buffer
	tb.Check(t, sweeps.Write(&text, trace))
	replayed, err := relay.Replay(&text, nil)
	tb.Check(t, err)
	flagged := map[string]bool{}
	for _, o := range replayed.Outcomes {
		if o.FlaggedAt != nil || o.Marked+o.Held > 0 || o.Accepted != o.Events {
			flagged[o.Publisher] = true
		}
	}
	if !maps.Equal(flagged, map[string]bool{"sweeper": true}) {
		t.Errorf("flagged: %v", flagged)
	}
}
