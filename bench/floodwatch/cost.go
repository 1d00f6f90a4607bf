package main

import (
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/weir-relay/weir/bench/internal/usage"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/floodwatch"
	"github.com/weir-relay/weir/internal/testing/sweeps"
)

// A feeder shows a detector a trace's events, round and round, on a clock of its own.
type feeder struct {
	*floodwatch.Detector
	eventType string
	events    []event.Event
	next      int
	now       time.Time
}

func (f *feeder) send(publisher string, n int, after time.Duration) {
	if f.next+n > len(f.events) {
		f.next = 0
	}
	f.now = f.now.Add(after)
	f.Judge(f.now, &floodwatch.Batch{Type: f.eventType, Publisher: publisher, Events: f.events[f.next:][:n]})
	f.next += n
}

// perEvent is the time that events take on the packet path, at so many a second.
func (f *feeder) perEvent(packet, rate int) float64 {
	events, began := 0, time.Now()
	for ; time.Since(began) < time.Second/2; events += 64 * packet {
		for range 64 {
			f.send("busy", packet, time.Duration(packet)*time.Second/time.Duration(rate))
		}
	}
	return float64(time.Since(began)) / float64(events)
}

func (s *study) costs() *table {
	t := newTable("What the detector costs", "Trace", "ns an event, at 100,000 a second", "At 10 a second", "µs a model, off the packet path", "Bytes an identity and type")
	for _, tr := range s.traces {
		t.row(append([]string{tr.name}, costs(tr.lines)...)...)
	}
	return t
}

func costs(trace []sweeps.Line) []string {
	f := &feeder{Detector: floodwatch.NewDetector(), eventType: trace[0].Type, now: trace[0].Time}
	for _, l := range trace {
		f.events = append(f.events, l.Event)
	}
	f.send("busy", minLines, 0)
	began := time.Now()
	f.Learn()
	fitted := time.Since(began)
	busy, slow := f.perEvent(256, 100_000), f.perEvent(1, 10)

	const identities = 5000
	before := usage.Heap()
	for i := range identities {
		f.send(fmt.Sprintf("%052d", i), 32, 0)
	}
	size := (usage.Heap() - before) / identities
	runtime.KeepAlive(f)
	return strings.Fields(fmt.Sprintf("%.0f %.0f %d %.0f", busy, slow, fitted.Microseconds(), size))
}
