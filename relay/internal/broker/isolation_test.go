package broker_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
)

// deadEnds returns filters that lead an event with a0 to a9 down many paths of an index, and to none of themselves.
func deadEnds() (filters []string) {
	for a := range 10 {
		for b := range a {
			for c := range b {
				for z := range 5 {
					filters = append(filters, fmt.Sprintf("a%d = 1 AND a%d = 1 AND a%d = 1 AND z = %d", a, b, c, z))
				}
			}
		}
	}
	return filters
}

func longList(values int) string {
	var list strings.Builder
	for i := range values {
		fmt.Fprint(&list, i, ",")
	}
	return "z IN (" + list.String() + "-1)"
}

// Each case blocks the tenant's deliveries. If they ran on the publisher's goroutine, the test would deadlock.
func TestNobodyWaitsForATenantWhoseFiltersCostTooMuch(t *testing.T) {
	const attributes = `"a0":1,"a1":1,"a2":1,"a3":1,"a4":1,"a5":1,"a6":1,"a7":1,"a8":1,"a9":1`
	long := strings.Repeat("a", 100<<10)
	for name, c := range map[string]struct {
		matching, others []string
		grant, text      string
	}{
		"one costly filter":         {matching: []string{costly("n >= 0")}},
		"many cheap ones":           {matching: slices.Repeat([]string{"n >= 0"}, 500)},
		"a pattern in a long event": {matching: []string{"text LIKE '%a_a%'"}, text: long},
		"a pattern in a grant":      {matching: []string{""}, grant: ": text LIKE '%a_a%'", text: long},
		"dead ends in the index":    {matching: []string{""}, others: deadEnds()},
		"too much to index":         {matching: []string{""}, others: slices.Repeat([]string{longList(500)}, 200)},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t)
				quiet, greedy := f.connect(), f.connect(tb.Subscribe("q"+c.grant))
				greedy.blocked = make(chan struct{})
				var claims []*admission.Claim
				for _, text := range slices.Concat(c.matching, c.others) {
					claims = append(claims, greedy.subscribe("q", text))
				}
				same, other := quiet.subscribe("q", "n >= 0"), quiet.subscribe("other", "")
				for n := range 3 {
					f.publish("q", tb.Event(`{"n":%d,"text":%q,%s}`, n, c.text, attributes))
					f.publish("other", tb.Count(n, n+1)...)
					synctest.Wait()
					f.connect().subscribe("q", "n = -1")
				}
				quiet.expect(same, 0, 1, 2)
				quiet.expect(other, 0, 1, 2)

				close(greedy.blocked)
				synctest.Wait()
				for _, claim := range claims[:len(c.matching)] {
					greedy.expect(claim, 0, 1, 2)
				}
			})
		})
	}
}

func TestATenantIsolatedInTheMiddleOfAPacketGetsEachEventOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		quiet, greedy := f.connect(), f.connect()
		const sample = "n IN (0, 49, 70, 99, 100)"
		other, first := quiet.subscribe("q", sample), greedy.subscribe("q", sample)
		for range 500 {
			greedy.subscribe("q", "n BETWEEN 50 AND 80")
		}
		greedy.blocked = make(chan struct{})
		f.publish("q", tb.Count(0, 100)...)
		f.publish("q", tb.Count(100, 101)...)
		close(greedy.blocked)
		synctest.Wait()
		quiet.expect(other, 0, 49, 70, 99, 100)
		greedy.expect(first, 0, 49, 70, 99, 100)
	})
}

func TestPastItsShareATenantGetsAGapThatNamesTheCauseAndThenGoesOn(t *testing.T) {
	for name, fallBehind := range map[string]func(*fixture){
		"too late": func(f *fixture) {
			f.publish("q", tb.Count(1, 2)...)
			time.Sleep(6 * time.Second)
		},
		"too much": func(f *fixture) {
			f.quota.Set(1, 1<<30)
			f.publish("q", tb.Count(1, 2)...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t)
				greedy := f.connect()
				greedy.blocked = make(chan struct{})
				c := greedy.subscribe("q", costly("n >= 0"))
				f.publish("q", tb.Count(0, 1)...)
				synctest.Wait()
				fallBehind(f)
				close(greedy.blocked)
				time.Sleep(time.Minute)
				if gap := greedy.gap(c); gap == nil || gap.Reason != wire.SlowConsumer || !strings.Contains(gap.Message, "subscribers.matching") {
					t.Fatalf("the gap is %v", gap)
				}
				f.publish("q", tb.Count(2, 3)...)
				synctest.Wait()
				greedy.expect(c, 0, 2)
				if len(greedy.losses) != 1 || f.quota.Used() != 0 {
					t.Errorf("the operator heard of %v, and %d bytes are queued", greedy.losses, f.quota.Used())
				}
			})
		})
	}
}

// The stream takes a whole core, which is more than the share, but little for each event.
func TestAnIsolatedTenantKeepsItsAllowance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const packets, each = 20, 1000
		f := newFixture(t)
		s := f.connect()
		s.takes = each * time.Microsecond
		c := s.subscribe("q", "n = 0")
		s.subscribe("q", longList(5000))
		for range packets {
			f.publish("q", tb.Count(0, each)...)
			time.Sleep(s.takes)
		}
		synctest.Wait()
		s.expect(c, make([]int, packets)...)
	})
}

func TestSubscribingAgainEscapesNoDebt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		greedy := f.connect()
		greedy.takes = 200 * time.Millisecond
		c := greedy.subscribe("q", costly("n >= 0"))
		f.publish("q", tb.Count(0, 1)...)
		time.Sleep(greedy.takes + time.Millisecond)
		greedy.Unroute(c)

		c = greedy.subscribe("q", costly("n >= 0"))
		f.publish("q", tb.Count(1, 2)...)
		time.Sleep(2 * greedy.takes)
		greedy.expect(c)
		time.Sleep(time.Minute)
		greedy.expect(c, 1)
	})
}

func TestABusyWorkerKeepsNoSubscriptionThatHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		greedy := f.connect()
		greedy.blocked = make(chan struct{})
		defer close(greedy.blocked)
		greedy.subscribe("q", costly("n >= 0"))
		f.publish("q", tb.Count(0, 1)...)
		synctest.Wait()

		c := greedy.subscribe("q", longList(5000))
		greedy.Unroute(c)
		ended := weak.Make(c)
		runtime.GC()
		if ended.Value() != nil {
			t.Error("the subscription is still in memory")
		}
	})
}

// The client may be replacing its filter, and so still hold the subject.
func TestASubscriptionThatEndsWhilePacketsWaitGetsAGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		s := f.connect()
		s.takes = 200 * time.Millisecond
		early, late := s.subscribe("q", costly("n = 1")), s.subscribe("q", costly("n = 0"))
		f.publish("q", tb.Count(0, 1)...)
		f.publish("q", tb.Count(1, 2)...)
		synctest.Wait()
		s.Unroute(early)
		time.Sleep(time.Minute)
		s.Unroute(late)
		s.expect(early)
		if s.gap(early) == nil || s.gap(late) != nil {
			t.Errorf("the gaps are %v and %v", s.gap(early), s.gap(late))
		}
	})
}

func TestAShutdownMatchesWhatWaitsForATenantsShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		s := f.connect()
		s.takes = 200 * time.Millisecond
		c := s.subscribe("q", costly("n >= 0"))
		for n := range 3 {
			f.publish("q", tb.Count(n, n+1)...)
		}
		f.Drain()
		s.expect(c, 0, 1, 2)
	})
}

func TestEndingAStoredSubscriptionEscapesNoDebt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const work, rounds = 200 * time.Millisecond, 5
		f, began := newFixture(t), time.Now()
		for range rounds {
			ctx, end := context.WithCancel(t.Context())
			share, release := f.Share(f.publisher.Credential.ID())
			share.Each(ctx, 1, func(int) { time.Sleep(work); end() })
			end()
			release()
		}
		if took := time.Since(began); took < 2*rounds*work {
			t.Errorf("%v of work took only %v", rounds*work, took)
		}
	})
}

func TestThePartsOfOnePacketDoNotFillACostlyTenantsQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		s := f.connect()
		s.blocked = make(chan struct{})
		c := s.subscribe("q", costly("n IN (0, 1022, 1023)"))
		b, frame := f.burst("q", tb.Count(0, pla.MaxLeaves)...)
		defer frame.Release()
		b.SetOpinions(slices.Repeat([]admission.Opinion{{}, {Mark: wire.MarkSweep}}, pla.MaxLeaves/2))
		for part := range b.Parts {
			f.feed.Publish(part, frame)
		}
		close(s.blocked)
		time.Sleep(time.Second)
		s.expect(c, 0, 1022, 1023)
	})
}

func TestAPartPaysForItsPacketUnlessAnEarlierOneWasKept(t *testing.T) {
	b, frame := newFixture(t).burst("q", tb.Count(0, 100)...)
	defer frame.Release()
	b.SetOpinions([]admission.Opinion{{}, {Mark: wire.MarkSweep}})
	var pays []bool
	for part := range b.Parts {
		if part.Positions[0] > 0 {
			kept := part.Clone()
			pays = append(pays, kept.CloneSize(frame.B) == b.CloneSize(frame.B))
		}
	}
	if !slices.Equal(pays, []bool{true, false}) {
		t.Errorf("got %v", pays)
	}
}
