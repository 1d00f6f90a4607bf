package mesh_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
)

// populate starts the relays in a random order, with a subscriber for each and six publishers.
func (w *world) populate() (readers []*reader, writers []*writer) {
	for range w.relays {
		readers = append(readers, w.subscribeAtRandom())
	}
	for i := range 6 {
		writers = append(writers, w.advertise(pick(w, w.relays), types[i%len(types)]))
	}
	for _, r := range w.relays {
		w.after(w.upTo(time.Second), func() { w.start(r) })
	}
	return readers, writers
}

// stream has each writer publish a few events, four times a second.
func (w *world) stream(writers []*writer, d time.Duration) (events []*posted) {
	for end := w.now.Add(d); w.now.Before(end); w.run(250 * time.Millisecond) {
		for _, p := range writers {
			events = append(events, w.publish(p, 1+w.IntN(4))...)
		}
	}
	return events
}

func (w *world) expectAll(what string, events []*posted) {
	w.t.Helper()
	if due, missed, _ := w.missing(events, nil); due == 0 || missed > 0 {
		w.t.Errorf("%s: %d of %d deliveries are missing", what, missed, due)
	}
}

// logControl reports what was sent since the last call, other than events and their credentials.
func (w *world) logControl(phase string, over time.Duration) {
	total := -w.traffic[wire.KindDeliver] - w.traffic[wire.KindCredential]
	for _, bytes := range w.traffic {
		total += bytes
	}
	each := float64(total) / float64(2*len(w.cables))
	w.t.Logf("%-10s %7.0f bytes of control each way on a link in %v, or %.0f a second", phase, each, over, each/over.Seconds())
	clear(w.traffic)
}

// disturb cuts or mends a link, restarts a relay, or replaces a subscriber.
func (w *world) disturb(readers []*reader) {
	switch kind := w.IntN(6); kind {
	case 0:
		c := pick(w, w.cables)
		c.cut = true
		if w.rewire(); w.IntN(4) > 0 {
			w.after(w.upTo(2*time.Second), func() { c.cut = false; w.rewire() })
		}
	case 1:
		if r := pick(w, w.relays); r.node != nil {
			w.stop(r)
			w.after(w.upTo(2*time.Second), func() { w.start(r) })
		}
	default:
		i := w.IntN(len(readers))
		w.unsubscribe(readers[i])
		readers[i] = w.subscribeAtRandom()
	}
}

func simulate(t *testing.T, seed uint64, relays int) {
	w := newWorld(t, seed, relays)
	readers, writers := w.populate()
	w.run(5 * time.Second)
	w.logControl("start", 5*time.Second)

	events := w.stream(writers, 3*time.Second)
	w.run(time.Second)
	w.expectAll("at first", events)
	w.logControl("publishing", 4*time.Second)

	// A reader fails the test at any duplicate, also while routes move.
	for range 60 {
		w.after(w.upTo(8*time.Second), func() { w.disturb(readers) })
	}
	w.stream(writers, 10*time.Second)
	w.logControl("turmoil", 10*time.Second)

	w.run(3 * time.Second)
	events = w.stream(writers, 2*time.Second)
	w.run(time.Second)
	w.expectAll("after the turmoil", events)

	// With no wait between, the newest subscriber is owed a one-shot publisher's event.
	for _, eventType := range slices.Concat(types, []string{"novel"}) {
		readers = append(readers, w.subscribe(pick(w, w.relays), eventType, "x >= 0"))
		p := w.advertise(pick(w, w.relays), eventType)
		events = w.publish(p, 1)
		w.leave(p)
		w.run(5 * time.Second)
		w.expectAll("one shot of "+eventType, events)
	}

	for _, s := range readers {
		w.unsubscribe(s)
	}
	w.run(70 * time.Second)
	for _, r := range w.relays {
		if routes := r.node.Routes(); len(routes) > 0 || r.node.HasWaiting() {
			t.Fatalf("with no subscriber left, %s holds packets or has the routes %v", r.Credential.Name(), routes)
		}
	}
	clear(w.traffic)
	w.run(5 * time.Minute)
	w.logControl("idle", 5*time.Minute)
}

const defaultLargest = 60

var largest = flag.Int("relays", defaultLargest, "the size of the largest mesh in TestSimulation, and of the only one in TestJoining")

func TestSimulation(t *testing.T) {
	seeds := map[int]uint64{20: 2, *largest: 1}
	if testing.Short() {
		seeds = map[int]uint64{8: 1}
	}
	for relays, n := range seeds {
		for seed := range n {
			t.Run(fmt.Sprintf("%d relays, seed %d", relays, seed), func(t *testing.T) {
				t.Parallel()
				simulate(t, seed, relays)
			})
		}
	}
}

// busiest returns the relay that forwards most, among those with no clients.
func (w *world) busiest() (busiest *relay) {
	for _, r := range w.relays {
		if len(r.writers) == 0 && (busiest == nil || r.forwarded > busiest.forwarded) {
			busiest = r
		}
	}
	for _, s := range slices.Clone(busiest.readers) {
		w.unsubscribe(s)
	}
	return busiest
}

func TestHealing(t *testing.T) {
	testbed.Long(t)
	for _, c := range []struct {
		name   string
		harm   func(*world, *relay)
		within time.Duration
	}{
		{"dies", (*world).stop, 3 * time.Second},
		{"drops everything", func(_ *world, r *relay) { r.dropping = 1 }, 10 * time.Second},
		{"drops a tenth", func(_ *world, r *relay) { r.dropping = 0.1 }, time.Minute},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			var slowest time.Duration
			for seed := range uint64(4) {
				w := newWorld(t, seed, 10)
				_, writers := w.populate()
				w.run(5 * time.Second)
				w.stream(writers, time.Second)
				culprit, began := w.busiest(), w.now
				c.harm(w, culprit)
				events := w.stream(writers, c.within+5*time.Second)
				w.run(3 * time.Second)
				_, missed, last := w.missing(events, culprit)
				if slowest = max(slowest, last.Sub(began)); last.Sub(began) > c.within || missed == 0 && culprit.dropping > 0 {
					t.Errorf("seed %d: %d deliveries were lost, the last %v after the fault began", seed, missed, last.Sub(began))
				}
				w.expectGaps(events, culprit)
			}
			t.Logf("nothing is lost after %v", slowest)
		})
	}
}

// expectGaps fails if a reader has lost events and been told of no gap.
func (w *world) expectGaps(events []*posted, avoid *relay) {
	for _, p := range events {
		for r := range w.reachable(p.by.relay, avoid) {
			for _, s := range r.readers {
				if s.wants(p) && !s.got[p] && s.gaps == 0 {
					w.t.Fatalf("a subscriber at %s lost %v with no notice", r.Credential.Name(), p.event)
				}
			}
		}
	}
}
