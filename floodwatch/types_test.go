package floodwatch

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
)

// bothTables shows the same traffic to a detector and to the samples.
type bothTables struct {
	*testing.T
	detector *Detector
	traffic  Traffic
	now      time.Time
}

func newBothTables(t *testing.T) *bothTables {
	return &bothTables{T: t, detector: NewDetector(), now: start}
}

func (b *bothTables) send(eventType, publisher string, count int) {
	e, _ := event.New(map[string]event.Value{"x": event.Int(1)})
	events := slices.Repeat([]event.Event{e}, count)
	b.detector.Judge(b.now, &Batch{Type: eventType, Publisher: publisher, Events: events, Trusted: true})
	b.traffic.Observe(b.now, eventType, &filter.Signer{ID: publisher}, events)
}

// junk has some publishers send events to each of many names.
func (b *bothTables) junk(format string, names, publishers, each int) {
	for n := range names {
		b.send(fmt.Sprintf(format, n), fmt.Sprint("spammer", n%publishers), each)
	}
}

func (b *bothTables) wantWatched(name string, want bool) {
	b.Helper()
	for table, types := range map[string][]string{"detector": b.detector.Types(), "samples": b.traffic.Types("*")} {
		if slices.Contains(types, name) != want || len(types) > maxTypes {
			b.Errorf("%s in the %s: want %v, among %d types", name, table, want, len(types))
		}
	}
}

func TestNoFamilyTakesTheTable(t *testing.T) {
	b := newBothTables(t)
	b.junk("chat.s%d", 1000, 100, 40)
	b.send("quake", "station", 1)
	b.wantWatched("quake", true)

	b.send("chat.late", "someone", 1)
	b.wantWatched("chat.late", false)
	b.wantWatched("chat", true)
	b.send("chat.late", "someone", 100)
	b.wantWatched("chat.late", true)
}

func TestRealTrafficTakesAPlaceFromJunk(t *testing.T) {
	for _, publishers := range []int{4, 256} {
		for _, each := range []int{1, 50} {
			b := newBothTables(t)
			for range 10 {
				b.now = b.now.Add(12 * time.Hour)
				b.junk("junk%d", 256, publishers, each)
			}
			for range 5 * each {
				b.send("quake", "station", 1)
			}
			b.wantWatched("quake", true)
			b.junk("junk%d", 256, publishers, each)
			b.wantWatched("quake", true)
		}
	}
}

func TestNewNamesFlushNoRealType(t *testing.T) {
	b := newBothTables(t)
	b.send("quake", "station", 40)
	b.send("chat.room", "spammer0", 40)
	b.now = b.now.Add(72 * time.Hour)
	for _, format := range []string{"chat.s%d", "junk%d", "quake.s%d"} {
		b.junk(format, 400, 4, 50)
		b.junk(format+"b", 400, 400, 100)
	}
	b.junk("once%d", 3*maxWaiting, 400, 1)
	b.wantWatched("quake", true)
	b.wantWatched("chat.room", true)
	if n := b.traffic.samples.waiting; n > maxWaiting {
		t.Errorf("%d names wait", n)
	}
}

func TestAnUnwatchedTypeIsNamedOnce(t *testing.T) {
	b := newBothTables(t)
	b.junk("junk%d", 256, 256, 200)
	b.send("junk0.sub", "station", 50)
	b.send("passing", "station", 1)
	for _, want := range []string{"", "quake", ""} {
		if fromDetector, fromSamples := b.detector.Unwatched(), b.traffic.Unwatched(); fromDetector != want || fromSamples != want {
			t.Errorf("got %q and %q, want %q", fromDetector, fromSamples, want)
		}
		b.send("quake", "station", 50)
	}
}
