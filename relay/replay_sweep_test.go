package relay_test

import (
	"fmt"
	"testing"
	"time"

	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay"
)

const gridSchema = "[[type]]\nname = 'quake'\nattributes.x = { type = 'int', min = 0, max = 99 }\nattributes.y = { type = 'int', min = 0, max = 99 }\n"

func gridPoint(n int) string { return fmt.Sprintf(`{"x":%d,"y":%d}`, n%10*11, n/10*11) }

func TestReplayFlagsASweepAtTheSameEventInEveryForm(t *testing.T) {
	var named, stranger plainTrace
	for n := range 100 {
		named.add(time.Duration(n)*time.Millisecond, "sweeper", gridPoint(n), "")
		stranger.add(time.Duration(n)*time.Millisecond, "sweeper", gridPoint(n), `"invite":"guests",`)
	}
	marked := named.replay(t, gridSchema)["sweeper"]
	if marked.FlaggedAt == nil || *marked.FlaggedAt > 30 || marked.Verdict == "" {
		t.Fatalf("got %+v, want the sweep found by its third row", marked)
	}
	at := *marked.FlaggedAt
	rest := 101 - at
	expect := func(form string, o relay.Outcome, marked, held, observed int) {
		t.Helper()
		expectOutcome(t, o, 100, nil)
		if o.FlaggedAt == nil || *o.FlaggedAt != at || o.Marked != marked || o.Held != held || o.Observed["sweep"] != observed || o.Step != "" {
			t.Errorf("%s: got %+v, want it flagged at event %d, with %d marked, %d held and %d observed", form, o, at, marked, held, observed)
		}
	}
	expect("named", marked, rest, 0, 0)
	expect("stranger", stranger.replay(t, gridSchema)["sweeper"], 0, rest, 0)
	expect("observed", stranger.replay(t, "floodwatch.mode = 'observe'\n"+gridSchema)["sweeper"], 0, 0, rest)

	// The SDK sends many events a packet.
	whileRecording(t, gridSchema, 0, func(t *testing.T, b *tb.Bed, dir string) {
		c := b.Dial(b.Issue("sweeper", tb.Publish("quake"), asGuest))
		for n := range 100 {
			_, err := c.Send(t.Context(), "quake", tb.Event("%s", gridPoint(n)))
			tb.Check(t, err)
		}
		tb.Check(t, c.Flush(tb.Context(t)))
		if live := b.Metric(`weir_suspect_events_total{outcome="held"}`); live != rest {
			t.Errorf("the relay held %d events, want %d", live, rest)
		}
		b.Stop()
		expect("recorded", replayWhole(t, dir, gridSchema)["sweeper"], 0, rest, 0)
	})
}
