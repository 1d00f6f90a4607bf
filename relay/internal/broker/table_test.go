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
