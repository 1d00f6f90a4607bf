package floodwatch

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
)

var start = time.Unix(1e9, 0)

func matcher(t *testing.T, text string) func(*point) bool {
	f := parseFilter(t, text)
	return func(p *point) bool { return f.Match(p.event, &p.by) }
}

// send has a publisher send count events whose "n" rises from low up to high.
func send(t *testing.T, traffic *Traffic, at time.Duration, eventType, publisher string, count, low, high int) {
	events := make([]event.Event, count)
	for i := range events {
		var err error
		if events[i], err = event.New(map[string]event.Value{"n": event.Int(int64(low + i*(high-low)/count))}); err != nil {
			t.Fatal(err)
		}
	}
	traffic.Observe(start.Add(at), eventType, &filter.Signer{ID: publisher, Name: publisher}, events)
}

// wantShare allows more than five standard errors of a sample.
func wantShare(t *testing.T, traffic *Traffic, eventType, text string, want float64) {
	t.Helper()
	if got := traffic.recent(eventType).share(matcher(t, text)); math.Abs(got-want) > 0.07 {
		t.Errorf("%s: got %.3f, want %.3f", text, got, want)
	}
}

func TestSharesFollowTheTrafficWhateverItsOrder(t *testing.T) {
	var traffic Traffic
	send(t, &traffic, 0, "alert.fire", "a", 30000, 0, 100)
	send(t, &traffic, 0, "alert.fire", "b", 30000, 0, 100)
	send(t, &traffic, 0, "alert.flood", "c", 30000, 100, 200)
	send(t, &traffic, 0, "alert.flood", "d", 10000, 200, 300)
	wantShare(t, &traffic, "alert", "n < 50", 0.3)
	wantShare(t, &traffic, "alert", "n >= 200", 0.1)
	wantShare(t, &traffic, "alert", "$publisher = 'c'", 0.3)
	wantShare(t, &traffic, "alert.fire", "n < 50", 0.5)
}

func TestASeedFixesTheSample(t *testing.T) {
	share := func(seed uint64) float64 {
		var traffic Traffic
		traffic.Seed(seed)
		// Enough publishers to share cells, and enough events to trim them.
		for i := range 400 {
			send(t, &traffic, time.Duration(i)*50*time.Millisecond, "quake", fmt.Sprint(i%200), 20+i%7, i, 1000)
		}
		return traffic.recent("quake").share(matcher(t, "n < 500"))
	}
	if first, again, other := share(1), share(1), share(2); first != again || first == other {
		t.Errorf("one seed gave %v and %v, and another %v", first, again, other)
	}
}

func TestNoPublisherDominates(t *testing.T) {
	var traffic Traffic
	for _, name := range []string{"a", "b", "c"} {
		send(t, &traffic, 0, "quake", name, 400, 0, 100)
	}
	send(t, &traffic, 0, "quake", "loud", 100000, 1000, 1001)
	wantShare(t, &traffic, "quake", "n = 1000", 0.4)
	send(t, &traffic, 0, "quake", "louder", 200000, 1000, 1001)
	wantShare(t, &traffic, "quake", "n = 1000", 0.8)
}

func TestNoBurstDominatesButALastingChangeShows(t *testing.T) {
	var traffic Traffic
	round := func(n, count, value int) {
		for _, name := range []string{"a", "b", "c"} {
			send(t, &traffic, time.Duration(n)*3*time.Hour, "quake", name, count, value, value+1)
		}
	}
	for n := range 9 {
		round(n, 400, 0)
	}
	round(9, 50000, 1)
	wantShare(t, &traffic, "quake", "n = 1", 0.1)
	for n := range maxPeriods {
		round(10+n, 400, 1)
	}
	wantShare(t, &traffic, "quake", "n = 1", 1)
}

func TestTheSampleIsBounded(t *testing.T) {
	var traffic Traffic
	large, _ := event.New(map[string]event.Value{"text": event.String(strings.Repeat("x", 20000))})
	for n := range 20000 {
		by := &filter.Signer{ID: fmt.Sprint("publisher", n)}
		traffic.Observe(start.Add(time.Duration(n)*time.Minute), "quake", by, []event.Event{large})
	}
	cost := 0
	for _, p := range traffic.recent("quake").points {
		cost += p.cost()
	}
	if cost == 0 || cost > 3<<20 {
		t.Errorf("the sample holds %d bytes", cost)
	}

	for n := range 1000 {
		send(t, &traffic, 0, fmt.Sprint("junk", n), "inventor", 1, 0, 1)
	}
	if n := len(traffic.Types("*")); n != 1+maxStarted {
		t.Errorf("one publisher got %d types sampled", n-1)
	}
}

func TestDomainShares(t *testing.T) {
	schema := &event.Schema{Attributes: []event.Attribute{
		{Name: "level", Type: event.TypeInt, Min: event.Int(1), Max: event.Int(10)},
		{Name: "geo.lat", Type: event.TypeFloat, Min: event.Int(-90), Max: event.Int(90)},
		{Name: "site", Type: event.TypeString, Values: []event.Value{event.String("a"), event.String("b")}},
		{Name: "urgent", Type: event.TypeBool},
		{Name: "size", Type: event.TypeFloat, Min: event.Int(0)},
	}}
	domain := newDomain(schema)
	for text, want := range map[string]float64{
		"level = 10": 0.1, "level <= 5 OR level >= 6": 1, "geo.lat > 45": 0.25, "urgent": 0.5,
		"site = 'a' AND geo.lat > 0": 0.25, "size > 100": 0, "size IS NULL": 0, "other IS NULL": 1,
		"level > 0 AND $publisher IS NOT NULL": 1, "$publisher = 'net'": 0,
	} {
		if got := domain.share(matcher(t, text)); math.Abs(got-want) > 0.02 {
			t.Errorf("%s: got %.3f, want %.3f", text, got, want)
		}
	}
}

func TestOnlyWhatBeganSinceIsForgotten(t *testing.T) {
	var traffic Traffic
	began, one := time.Unix(1000, 0), make([]event.Event, 1)
	traffic.Observe(began, "quake", &filter.Signer{ID: "a"}, one)
	if traffic.Forget("quake", began.Add(time.Second)); len(traffic.Types("quake")) != 1 {
		t.Error("an older sample is forgotten")
	}
	if traffic.Forget("quake", began); len(traffic.Types("quake")) != 0 {
		t.Error("the sample is kept")
	}
}
