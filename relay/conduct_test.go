package relay_test

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/blacklist/evidence"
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

func teach(t *testing.T, b *tb.Bed) {
	_, err := offer(t, b, b.Issue("depots", tb.Publish(parcel)), eventsOf(parcels[:2500]))
	tb.Check(t, err)
}

func whenTaught(t *testing.T, policy string, test func(t *testing.T, b *tb.Bed, spammer *identity.Identity)) {
	onVirtualClock(t, policy, func(t *testing.T, b *tb.Bed) {
		teach(t, b)
		synctest.Wait()
		test(t, b, b.Issue("spammer", tb.Publish(parcel), tb.Lasting(100*day)))
	})
}

func why(b *tb.Bed, target string) admin.Explanation {
	return tb.Call(b, admin.Why, admin.Target{Target: target})[0]
}

func TestASweeperIsStoppedAndExplained(t *testing.T) {
	whenTaught(t, "", func(t *testing.T, b *tb.Bed, spammer *identity.Identity) {
		campaign := sweeps.Plan(parcels, sweeps.Grid, 1, 1)[0]
		sub, c := b.Watch(parcel), b.Dial(spammer)
		for _, l := range campaign.Lines {
			_, err := c.Send(t.Context(), parcel, l.Event)
			tb.Check(t, err)
		}
		time.Sleep(time.Minute)

		// However often the SDK sends the event again, it is one offence.
		d := why(b, "spammer")
		if d.Standing != "throttled" || d.Verdict.Rule != admin.RuleSweep || !strings.Contains(d.Verdict.Why, campaign.Axes[len(campaign.Axes)-1]) {
			t.Fatalf("after a sweep of %q: %+v, %+v", campaign.Axes, d, d.Verdict)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		leaked := 0
		for _, err := sub.Next(ctx); err == nil; _, err = sub.Next(ctx) {
			leaked++
		}
		if leaked < 2 || leaked > 15 || b.Metric(`weir_verdicts_total{mode="enforce",rule="sweep",step="throttled"}`) != 1 || !strings.Contains(b.Log(), "msg=verdict") {
			t.Errorf("%d events leaked, and the log is %s", leaked, b.Log())
		}

		// An exemption reaches the connection, and nothing that was held back is lost.
		tb.Call(b, admin.Allow, admin.ListRequest{Target: "spammer"})
		tb.Check(t, c.Flush(tb.Context(t)))
		for _, l := range campaign.Lines[leaked:] {
			tb.Expect(t, sub, l.Event.String())
		}
	})
}

func TestRepeatsClimbTheLadderAndEachStepEnds(t *testing.T) {
	tb.Long(t)
	whenTaught(t, "", func(t *testing.T, b *tb.Bed, spammer *identity.Identity) {
		sweep, honest := aSweep(1), eventsOf(parcels[3000:3010])
		for _, step := range []struct {
			name   string
			reason wire.Reason
			lasts  time.Duration
		}{{"throttled", wire.Sweep, 10 * time.Minute}, {"quarantined", wire.Sweep, time.Hour}, {"listed", wire.Listed, day}} {
			n, err := offer(t, b, spammer, sweep)
			wantRefusal(t, err, step.reason, step.name)
			d := why(b, "spammer")
			if sweep = sweep[n:]; n > 12 || d.Standing != step.name || d.Verdict.Until.Sub(d.Verdict.Time) != step.lasts {
				t.Fatalf("after %d events: %+v, %+v", n, d, d.Verdict)
			}
			switch began := time.Now(); step.name {
			case "throttled":
				if _, err := offer(t, b, spammer, honest[:3]); err != nil || time.Since(began) < 2*time.Second {
					t.Errorf("three honest events took %v: %v", time.Since(began), err)
				}
			case "quarantined":
				if n, _ := offer(t, b, spammer, honest); n > 0 {
					t.Errorf("%d events passed a quarantine", n)
				}
			case "listed":
				synctest.Wait() // a verdict is stored and listed off the packet path
				wantRefusal(t, greet(b, spammer, ""), wire.Listed, "swept")
			}
			time.Sleep(time.Until(d.Verdict.Until) + time.Second)
		}
		_, err := offer(t, b, spammer, honest)
		tb.Check(t, err)

		time.Sleep(8 * day)
		_, err = offer(t, b, spammer, aSweep(2))
		wantRefusal(t, err, wire.Sweep, "throttled")
	})
}

func TestUnbanResetsTheLadderAndTheEvidence(t *testing.T) {
	whenTaught(t, "", func(t *testing.T, b *tb.Bed, spammer *identity.Identity) {
		first, _ := offer(t, b, spammer, aSweep(1))
		tb.Call(b, admin.Unban, admin.ListRequest{Target: "spammer"})
		if d := why(b, "spammer"); d.Standing != "clean" || d.Verdict != nil {
			t.Errorf("after unban: %+v", d)
		}
		_, err := offer(t, b, spammer, eventsOf(parcels[3000:3100]))
		tb.Check(t, err)
		n, err := offer(t, b, spammer, aSweep(1))
		if wantRefusal(t, err, wire.Sweep, "throttled"); n < first-2 {
			t.Errorf("the first verdict took %d events, and the one after a pardon %d", first, n)
		}
	})
}

func TestObservedSweepsAreOnlyCounted(t *testing.T) {
	whenTaught(t, "[floodwatch]\nmode = \"observe\"", func(t *testing.T, b *tb.Bed, spammer *identity.Identity) {
		_, err := offer(t, b, spammer, aSweep(1))
		tb.Check(t, err)
		counts := tb.Call(b, admin.Status, admin.None{})[0].Refusals
		if d := why(b, "spammer"); d.Standing != "clean" || !d.Verdict.Observed || len(counts) != 1 || !counts[0].Observed || counts[0].Events < 180 {
			t.Errorf("it is %s after %+v, and status counts %+v", d.Standing, d.Verdict, counts)
		}

		// What was observed neither counts as a step nor shields from one.
		b.Reload("")
		_, err = offer(t, b, spammer, aSweep(2))
		wantRefusal(t, err, wire.Sweep, "throttled")
		b.Reload("[[type]]\nname = \"parcel\"\nfloodwatch.mode = \"off\"")
		_, err = offer(t, b, spammer, aSweep(3))
		tb.Check(t, err)
	})
}

func TestAnAdminIsNotJudged(t *testing.T) {
	whenTaught(t, "", func(t *testing.T, b *tb.Bed, _ *identity.Identity) {
		_, err := offer(t, b, b.Issue("admin", tb.Role(identity.RoleAdmin), tb.Publish(parcel)), aSweep(1))
		tb.Check(t, err)
	})
}

// The events after the one that is held back stay undecided, bad ones too.
func TestAVerdictInMidPacketKeepsTheAnswersInOrder(t *testing.T) {
	const policy = "[[type]]\nname = \"parcel\"\nattributes.bad = { type = \"bool\" }"
	whenTaught(t, policy, func(t *testing.T, b *tb.Bed, spammer *identity.Identity) {
		events := aSweep(1)[:40]
		events[1], events[30] = tb.Event(`{"bad": 1}`), tb.Event(`{"bad": 2}`)
		conn := b.Raw(spammer, parcel)
		h := conn.Header(parcel)
		for range 2 {
			ack := conn.Publish(h, events...)
			if wantRefusal(t, ack.Stop, wire.Sweep, ""); ack.Next < 8 || ack.Next > 16 || len(ack.Refused) != 1 || ack.Refused[0].Seq != 1 {
				t.Fatalf("the ack is %+v", ack)
			}
		}
	})
}

func TestModelsAndVerdictsOutlastARestart(t *testing.T) {
	tb.Long(t)
	b := tb.StartAtHome(t, tb.Loopback(), "", relay.New)
	teach(t, b)
	spammer := b.Issue("spammer", tb.Publish(parcel))
	for _, want := range []string{"spammer", "other"} {
		b.Stop()
		b.Run("")
		conn := b.Raw(map[string]*identity.Identity{"spammer": spammer, "other": b.Issue("other", tb.Publish(parcel))}[want], parcel)
		if ack := conn.Publish(conn.Header(parcel), aSweep(1)...); ack.Next > 15 || why(b, "spammer").Standing != "throttled" {
			t.Fatalf("%s got %+v", want, ack)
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
		trace = append(trace, sweeps.Line{Time: trace[len(trace)-1].Time, Publisher: "sweeper", Type: "reading", Event: tb.Event(`{"sensor": "s-00007", "temp": %.1f}`, 13+float64(i)/4)})
	}
	var text bytes.Buffer
	tb.Check(t, sweeps.Write(&text, trace))
	replayed, err := relay.Replay(&text, nil)
	tb.Check(t, err)
	flagged := map[string]bool{}
	for _, o := range replayed.Outcomes {
		if o.FlaggedAt != nil || o.Accepted != o.Events {
			flagged[o.Publisher] = true
		}
	}
	if !maps.Equal(flagged, map[string]bool{"sweeper": true}) {
		t.Errorf("flagged: %v", flagged)
	}
}
