package broker_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/event"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
)

func TestASubscriptionGetsItsTypeWithinItsFilterAndGrant(t *testing.T) {
	f := newFixture(t)
	s, narrow := f.connect(), f.connect(tb.Subscribe("quake: n < 2"))
	family, sub, every := s.subscribe("quake", "n > 0"), s.subscribe("quake.felt", ""), s.subscribe("*", "n = 2 OR n = 5")
	other, granted := s.subscribe("quakes", ""), narrow.subscribe("quake", "n > 0")
	f.publish("quake", tb.Count(0, 3)...)
	f.publish("quake.felt.far", tb.Count(3, 5)...)
	f.publish("rain", tb.Count(5, 7)...)
	s.expect(family, 1, 2, 3, 4)
	s.expect(sub, 3, 4)
	s.expect(every, 2, 5)
	s.expect(other)
	narrow.expect(granted, 1)
	if got := f.Publisher(f.publisher.Credential.Hash()); got != f.publisher.Credential {
		t.Errorf("the publisher's credential is %v", got)
	}
}

func TestAGapReachesTheTypesAboveAndBelow(t *testing.T) {
	f := newFixture(t)
	s, cause := f.connect(), wire.Defer(wire.Unavailable, 0, "a link was lost")
	claims := map[string]*admission.Claim{}
	for _, name := range []string{"*", "quake", "quake.felt", "quake.felt.far", "quake.other", "rain"} {
		claims[name] = s.subscribe(name, "")
	}
	f.Gap("quake.felt", cause)
	for name, c := range claims {
		if want := name != "quake.other" && name != "rain"; (s.gap(c) == cause) != want {
			t.Errorf("%s has the gap %v", name, s.gap(c))
		}
	}
}

// Cheap and costly filters come and go, so tenants move between the shared index and their workers.
func TestEverySubscriptionGetsExactlyWhatMatchedWhileItStood(t *testing.T) {
	for seed := range uint64(8) {
		synctest.Test(t, func(t *testing.T) {
			f, random := newFixture(t), rand.New(rand.NewPCG(seed, 0))
			first := f.connect()
			subscribers := []*subscriber{first, f.connectAs(first.cred), f.connect(), f.connect()}
			type expectation struct {
				by    *subscriber
				claim *admission.Claim
				want  []int
			}
			var standing []*expectation
			end := func(i int) {
				synctest.Wait()
				e := standing[i]
				e.by.Unroute(e.claim)
				t.Cleanup(func() { e.by.expect(e.claim, e.want...) })
				standing = slices.Delete(standing, i, i+1)
			}
			types := []string{"a", "a.b", "c", "*"}
			for n := 0; n < 2000; {
				switch op := random.IntN(10); {
				case op < 4:
					text := fmt.Sprint("k > ", random.IntN(10))
					if random.IntN(12) == 0 {
						text = costly(text)
					}
					s := subscribers[random.IntN(len(subscribers))]
					standing = append(standing, &expectation{by: s, claim: s.subscribe(types[random.IntN(4)], text)})
				case op < 7 && len(standing) > 0:
					end(random.IntN(len(standing)))
				default:
					name, events := types[random.IntN(3)], make([]event.Event, 1+random.IntN(70))
					for i := range events {
						events[i] = tb.Event(`{"n":%d,"k":%d,"text":"calm"}`, n, random.IntN(10))
						for _, e := range standing {
							if (e.claim.Type == "*" || strings.HasPrefix(name, e.claim.Type)) && e.claim.Filter.Match(events[i], nil) {
								e.want = append(e.want, n)
							}
						}
						n++
					}
					f.publish(name, events...)
				}
			}
			for len(standing) > 0 {
				end(0)
			}
			if synctest.Wait(); f.Len() != 0 || f.Wants("a") || f.quota.Used() != 0 {
				t.Errorf("%d subscriptions and %d bytes are left", f.Len(), f.quota.Used())
			}
		})
	}
}

// Each case blocks the tenant's deliveries. If they ran on the publisher's goroutine, the test would deadlock.
func TestNobodyWaitsForATenantWhoseFiltersCostTooMuch(t *testing.T) {
	for name, c := range map[string]struct {
		filters int
		filter  string
		text    string
	}{
		"one costly filter":         {1, costly("n >= 0"), "calm"},
		"many cheap ones":           {500, "n >= 0", "calm"},
		"a pattern in a long event": {1, "text LIKE '%a_a%'", strings.Repeat("a", 100<<10)},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t)
				quiet, greedy := f.connect(), f.connect()
				greedy.blocked = make(chan struct{})
				var claims []*admission.Claim
				for range c.filters {
					claims = append(claims, greedy.subscribe("q", c.filter))
				}
				same, other := quiet.subscribe("q", "n >= 0"), quiet.subscribe("other", "")
				for n := range 3 {
					f.publish("q", tb.Event(`{"n":%d,"text":%q}`, n, c.text))
					f.publish("other", tb.Count(n, n+1)...)
					synctest.Wait()
					f.connect().subscribe("q", "n = -1")
				}
				quiet.expect(same, 0, 1, 2)
				quiet.expect(other, 0, 1, 2)

				close(greedy.blocked)
				synctest.Wait()
				for _, claim := range claims {
					greedy.expect(claim, 0, 1, 2)
				}
			})
		})
	}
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
				time.Sleep(2 * time.Second)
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

func TestLossesAreReportedAtOnceAndThenTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		stalled := f.connect()
		stalled.full = true
		stalled.subscribe("q", "")
		for n := range 10 {
			f.publish("q", tb.Count(2*n, 2*n+2)...)
			synctest.Wait()
		}
		time.Sleep(time.Second)
		f.Close()
		if !slices.Equal(stalled.losses, []int{2, 18}) {
			t.Errorf("the operator heard of %v", stalled.losses)
		}
	})
}

func TestEachPublishersOrderHoldsBesideChurn(t *testing.T) {
	const publishers, each = 4, 100
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		steady, greedy := f.connect(), f.connect()
		var running sync.WaitGroup
		for p := range publishers {
			own := fmt.Sprint("p = ", p)
			cheap, dear := steady.subscribe("q", own), greedy.subscribe("q", costly(own))
			var want []int
			running.Go(func() {
				feed := f.Open(broker.Source{Origin: broker.FromLink})
				for n := range each {
					f.publishTo(feed, "q", tb.Event(`{"p":%d,"n":%d}`, p, n))
					want = append(want, n)
				}
			})
			t.Cleanup(func() {
				steady.expect(cheap, want...)
				greedy.expect(dear, want...)
			})
		}
		for _, s := range []*subscriber{f.connect(), f.connectAs(greedy.cred)} {
			running.Go(func() {
				for range each {
					s.Unroute(s.subscribe("q", "n >= 0"))
				}
			})
		}
		running.Wait()
		f.Drain()
	})
}
