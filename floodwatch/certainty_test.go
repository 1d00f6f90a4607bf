package floodwatch

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
)

func observeLevel(traffic *Traffic, level float64) (changed bool) {
	e, _ := event.New(map[string]event.Value{"level": event.Float(level)})
	return traffic.Observe(start, "river", &filter.Signer{ID: "gauge", Name: "gauge"}, []event.Event{e})
}

// refusedAt returns after how many of one gauge's readings a new filter is refused, or 0.
func refusedAt(t *testing.T, text string, readings int, next func() float64) int {
	var (
		traffic Traffic
		u       Union[int]
		policy  = policies.Default()
	)
	u.Add("river", 0, parseFilter(t, text))
	for n := 1; n <= readings; n++ {
		claim := Claim{Kind: pla.KindSubscription, Type: "river", Policy: policy, Traffic: &traffic, Schemas: noSchemas{}}
		if observeLevel(&traffic, next()) && u.CheckBlackHole(claim).Mode == policies.Enforce {
			return n
		}
	}
	return 0
}

func TestAYoungFeedCondemnsNoFilterByChance(t *testing.T) {
	for seed := range uint64(30) {
		chance := rand.New(rand.NewPCG(seed, 0))
		if n := refusedAt(t, "level < 0.88", 999, chance.Float64); n != 0 {
			t.Errorf("a filter for 88%% was refused after %d events", n)
		}
		if n := refusedAt(t, "level > -99", 999, chance.Float64); n < 100 || n > 200 {
			t.Errorf("a filter for all was refused after %d events", n)
		}
	}
}

func TestAYoungFeedCondemnsOnlyFiltersThatWaitForNothing(t *testing.T) {
	for text, want := range map[string]int{
		"level > -99": CondemnEvents, "level <> 7": CondemnEvents, "level BETWEEN -5 AND 20": CondemnEvents,
		"level >= 0": matureEvents, "level > 4": matureEvents, "level < 7": matureEvents,
		"level NOT BETWEEN 4 AND 4.8": matureEvents, "$publisher = 'gauge'": matureEvents,
	} {
		level := 5.0
		if n := refusedAt(t, text, 2000, func() float64 { level += 0.0001; return level }); n != want {
			t.Errorf("%s was refused after %d events, want %d", text, n, want)
		}
	}
}

func TestAPartnersDigestIsMeasuredInOurNames(t *testing.T) {
	var ingress, here Traffic
	for n := range 1024 {
		observeLevel(&ingress, float64(n%4))
	}
	if err := here.Merge(start, "a", "river", PrefixNames(ingress.Digest("river"), "coastguard/")); err != nil {
		t.Fatal(err)
	}
	wantShare(t, &here, "river", "$publisher = 'gauge'", 0)
	wantShare(t, &here, "river", "$publisher = 'coastguard/gauge'", 1)
}

func TestADigestStandsForTheTraffic(t *testing.T) {
	var ingress, here Traffic
	for n := range 1024 {
		observeLevel(&ingress, float64(n%4))
	}
	if err := here.Merge(start, "a", "river", ingress.Digest("river")); err != nil {
		t.Fatal(err)
	}
	wantShare(t, &here, "river", "level >= 1", 0.75)
	if here.Digest("river") != nil {
		t.Error("a digest is passed on")
	}

	// Whatever a relay claims, it weighs as one publisher.
	const lie = `{"type":"river","seen":9000000000000000000,"publishers":[["x","","",""]],"events":[{"by":0,"weight":1e30,"event":{"level":9}}]}`
	if err := here.Merge(start, "liar", "river", []byte(lie)); err != nil {
		t.Fatal(err)
	}
	wantShare(t, &here, "river", "level = 9", 0.5)
	for _, change := range [][2]string{{`"river"`, `"tide"`}, {`"by":0`, `"by":1`}, {`"by"`, `"type":"tide","by"`}, {"1e30", "0"}, {"1e30", "1e300"}, {":9000", ":-9000"}, {"}]}", ""}} {
		if here.Merge(start, "liar", "river", []byte(strings.Replace(lie, change[0], change[1], 1))) == nil {
			t.Errorf("took a digest with %s", change[1])
		}
	}
	for n := range 100 {
		_ = here.Merge(start, fmt.Sprint(n), "river", []byte(lie))
	}
	if s := here.recent("river"); len(s.points) != maxSources || s.seen < 0 {
		t.Errorf("kept %d events for %d", len(s.points), s.seen)
	}
}
