package floodwatch

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
)

type noSchemas struct{}

func (noSchemas) Declared(string) *event.Schema { return nil }

func parseFilter(t *testing.T, text string) *filter.Filter {
	f, err := filter.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// finding returns why the subscriptions to a type are a black hole, or "".
func finding(u *Union[int], policy *policies.Policy, traffic *Traffic, eventType string) string {
	r := u.CheckBlackHole(Claim{Kind: pla.KindSubscription, Type: eventType, Policy: policy, Traffic: traffic, Schemas: noSchemas{}}).Refusal
	if r == nil {
		return ""
	}
	return r.Message
}

func TestWhatAUnionRemembersChangesNoFinding(t *testing.T) {
	var (
		traffic  Traffic
		u        Union[int]
		r        = rand.New(rand.NewPCG(1, 2))
		policy   = policies.Default()
		types    = []string{"*", "alert", "alert.fire", "alert.flood", "other"}
		standing = map[int]typedFilter{}
		found    = map[string]int{}
	)
	policy.BlackHole.MaxShare = 0.5
	traffic.Seed(1)
	for step := range 600 {
		if step%3 == 0 {
			low := r.IntN(90)
			send(t, &traffic, time.Duration(step)*time.Hour, types[2+r.IntN(2)], fmt.Sprint(r.IntN(4)), 100, low, low+10)
		}
		n := r.IntN(100)
		text := [...]string{fmt.Sprintf("n BETWEEN %d AND %d", n, n+r.IntN(20)), fmt.Sprint("m > ", n), fmt.Sprint("m < ", n-60)}[r.IntN(3)]
		added := typedFilter{types[r.IntN(len(types))], parseFilter(t, text)}
		standing[step] = added
		u.Add(added.eventType, step, added.filter)

		var fresh Union[int]
		for key, s := range standing {
			fresh.Add(s.eventType, key, s.filter)
		}
		got, want := finding(&u, policy, &traffic, added.eventType), finding(&fresh, policy, &traffic, added.eventType)
		if got != want {
			t.Fatalf("step %d: got %q, want %q", step, got, want)
		}
		for _, what := range []string{"every event", "recent traffic"} {
			found[what] += strings.Count(got, what)
		}
		// Some findings are only observed, and most filters end sooner or later.
		ending := []int{step - 20 - r.IntN(20), step - 40}
		if got != "" && r.IntN(4) > 0 {
			ending = append(ending, step)
		}
		for _, key := range ending {
			if s, ok := standing[key]; ok {
				u.Remove(s.eventType, key)
				delete(standing, key)
			}
		}
	}
	if found["every event"] < 10 || found["recent traffic"] < 10 || found["every event"]+found["recent traffic"] > 500 {
		t.Errorf("the findings, %v, leave some case untried", found)
	}
}

func TestAFilterIsJudgedWithoutGoingOverTheOthers(t *testing.T) {
	var traffic Traffic
	for _, publisher := range []string{"a", "b", "c"} {
		send(t, &traffic, 0, "quake", publisher, 400, -100, 0)
	}
	policy := policies.Default()
	for _, shape := range []string{
		"n = #", "n BETWEEN #.25 AND #.5", "n > 1# OR n < -1000#", "site = 's#' AND (n > # OR urgent)", "x > # AND y < #",
		"site LIKE 's#/%'", "site LIKE '%#%'", "at BETWEEN TIMESTAMP '2026-01-01T00:00:00.#1Z' AND TIMESTAMP '2026-01-01T00:00:00.#2Z'",
	} {
		var u Union[int]
		var gap *filter.Gap
		var share *shareMemo
		for i := range 200 {
			u.Add("quake", i, parseFilter(t, strings.ReplaceAll(shape, "#", fmt.Sprint(i))))
			if why := finding(&u, policy, &traffic, "quake"); why != "" {
				t.Fatal(why)
			}
			if i == fewFilters {
				gap, share = u.gaps["quake"].gap, u.shares[shareKey{eventType: "quake"}]
			}
		}
		if gap == nil || u.gaps["quake"].gap != gap || u.shares[shareKey{eventType: "quake"}] != share {
			t.Errorf("%s: the union was measured from the start again", shape)
		}
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // some memory takes two cycles to be freed
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestWhatAUnionRemembersIsBounded(t *testing.T) {
	manyAttributes := func(step int) string {
		var terms []string
		for i := range 200 {
			terms = append(terms, fmt.Sprintf("a%d_%d > 0", step, i))
		}
		return strings.Join(terms, " AND ")
	}
	// The last case leaves names that are freed late, and would hide the growth in a later case.
	for _, c := range []struct {
		name  string
		stays bool
		nth   func(step int) (eventType, text string)
	}{
		{"ever new long texts", false, func(step int) (string, string) {
			return "quake", fmt.Sprintf("a%d = '%s'", step, strings.Repeat("x", 30_000))
		}},
		{"subtypes of a type with many attributes", true, func(step int) (string, string) { return fmt.Sprint("quake.s", step), "n = 1" }},
		{"ever new attributes", false, func(step int) (string, string) { return "quake", manyAttributes(step) }},
	} {
		var u Union[int]
		for i := range fewFilters {
			u.Add("quake", -1-i, parseFilter(t, manyAttributes(1000+i)))
		}
		before, policy := liveHeap(), policies.Default()
		for step := range 1000 {
			eventType, text := c.nth(step)
			u.Add(eventType, step, parseFilter(t, text))
			if why := finding(&u, policy, new(Traffic), eventType); why != "" {
				t.Fatal(why)
			}
			if !c.stays {
				u.Remove(eventType, step)
			}
		}
		if grown := liveHeap() - before; grown > 12<<20 {
			t.Errorf("%s: the union has grown by %d MiB", c.name, grown>>20)
		}
		runtime.KeepAlive(&u)
	}
}

func TestACacheKeepsWhatIsInUse(t *testing.T) {
	var c cache[int, int]
	for key := range 100 {
		c.obtain(0, 4, func() *int { return new(key) })
		c.obtain(key, 4, func() *int { return new(key) })
	}
	if *c.peek(0) != 0 || c.peek(99) == nil || c.peek(96) != nil || len(c.queue) != 4 {
		t.Errorf("it holds %d values, and has started the one in use at step %d", len(c.queue), *c.peek(0))
	}
	c.remove(func(key int, _ *int) bool { return key == 0 })
	if c.peek(0) != nil || len(c.queue) != 3 {
		t.Error("a value outlasts its removal")
	}
}
