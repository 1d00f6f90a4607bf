package floodwatch_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weir-relay/weir/cmd/weir/load"
	"github.com/weir-relay/weir/floodwatch"
	"github.com/weir-relay/weir/internal/testing/sweeps"
)

// `weir bench` must not look like abuse, whether its publishers come all at once or in turn.
func TestMadeUpLoadIsNotFlagged(t *testing.T) {
	for name, c := range map[string]struct{ publishers, first, each, apart int }{
		"together":                      {100, 64, 64, 1},
		"after one that repeats itself": {10, 3000, 300, 1_000_000},
	} {
		var trace []sweeps.Line
		for publisher := range c.publishers {
			events, err := load.Events(publisher, 128)
			if err != nil {
				t.Fatal(err)
			}
			for i := range c.each + (c.first-c.each)*(1-min(publisher, 1)) {
				at := honest[0].Time.Add(time.Duration(i*c.publishers+publisher*c.apart) * time.Millisecond)
				trace = append(trace, sweeps.Line{Time: at, Publisher: fmt.Sprint(publisher), Invite: "load", Type: "reading", Event: events[i%len(events)]})
			}
		}
		t.Run(name, func(t *testing.T) { newCourt().observe(sweeps.Merge(trace)).acquitted(t) })
	}
}

func TestNamesThatComeIntoUseAreNoSweep(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	fleet := func(name string, batch func(i int) int) []sweeps.Line {
		trace := lines("", 2100, func(i int) string {
			return fmt.Sprintf(`{"batch": "b%d", "x": %d, "y": %d, "z": %d}`, batch(i), r.IntN(1000), r.IntN(1000), r.IntN(1000))
		})
		for i := range trace {
			trace[i].Publisher, trace[i].Invite = fmt.Sprint(name, i%100), "fleet"
		}
		return trace
	}
	// Sixty names are each seen once before everyone takes them up.
	early := fleet("early-", func(i int) int { return cmp.Or(max(0, 70-i), -r.IntN(3)) })
	newCourt().observe(early).observe(fleet("late-", func(int) int { return 10 + r.IntN(60) })).acquitted(t)
}

func TestARoundOfEventsInStepWithItsPacketsIsNotFlagged(t *testing.T) {
	events, err := load.Events(0, 128)
	if err != nil {
		t.Fatal(err)
	}
	d, now := floodwatch.NewDetector(), honest[0].Time
	d.Seed(1)
	for packet := range 30_000 {
		now = now.Add(2 * time.Millisecond)
		if f := d.Judge(now, &floodwatch.Batch{Type: "reading", Publisher: "loop", Events: events}); f != nil {
			t.Fatalf("at packet %d, %+v", packet, f)
		}
		d.Learn()
	}
}

// BenchmarkAFastPublisher judges the events of `weir bench`, a packet at a time.
func BenchmarkAFastPublisher(b *testing.B) {
	events, err := load.Events(0, 128)
	if err != nil {
		b.Fatal(err)
	}
	d, now := floodwatch.NewDetector(), honest[0].Time
	batch := floodwatch.Batch{Type: "reading", Publisher: "fast", Sponsor: "fast", Named: true, Events: events}
	for b.Loop() {
		now = now.Add(200 * time.Microsecond)
		d.Judge(now, &batch)
		d.Learn()
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(events)), "ns/event")
}
