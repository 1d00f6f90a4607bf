package relay_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

const gridSchema = "[[type]]\nname = 'quake'\nattributes.x = { type = 'int', min = 0, max = 99 }\nattributes.y = { type = 'int', min = 0, max = 99 }\n"

func gridPoint(n int) string { return fmt.Sprintf(`{"x":%d,"y":%d}`, n%10*11, n/10*11) }

func TestReplayFlagsASweepAtTheSameEventInEveryForm(t *testing.T) {
	var trace plainTrace
	for n := range 100 {
		trace.add(time.Duration(n)*time.Millisecond, "sweeper", gridPoint(n), "")
	}
	enforced := trace.replay(t, gridSchema)["sweeper"]
	if enforced.FlaggedAt == nil || enforced.Verdict == "" {
		t.Fatalf("got %+v, want a verdict", enforced)
	}
	at := *enforced.FlaggedAt
	expectOutcome(t, enforced, at-1, counts{"sweep": 101 - at})
	o := trace.replay(t, "floodwatch.mode = 'observe'\n"+gridSchema)["sweeper"]
	if expectOutcome(t, o, 100, nil); o.FlaggedAt == nil || *o.FlaggedAt != at || o.Observed["sweep"] != 101-at {
		t.Errorf("under observation got %+v, want it flagged at event %d", o, at)
	}

	// The SDK sends many events a packet, and sends again what the ladder stops.
	whileRecording(t, gridSchema, 0, func(t *testing.T, b *tb.Bed, dir string) {
		c := b.Dial(b.Issue("sweeper", tb.Publish("quake")))
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
		defer cancel()
		for n := range 100 {
			_, err := c.Send(ctx, "quake", tb.Event("%s", gridPoint(n)))
			tb.Check(t, err)
		}
		if c.Flush(ctx) == nil {
			t.Fatal("the sweep got through")
		}
		b.Stop()
		o := replayWhole(t, dir, gridSchema)["sweeper"]
		if live := b.Metric("weir_admitted_events_total"); o.FlaggedAt == nil || *o.FlaggedAt != at || o.Accepted != live || o.Events > 100 {
			t.Errorf("got %+v, want it flagged at event %d, and %d accepted", o, at, live)
		}
	})
}
