package relay_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
)

// saturate publishes as fast as it is let for d, connecting anew after each life,
// and returns how many events were acknowledged.
func saturate(t *testing.T, cfg client.Config, d, life time.Duration, text string) (acknowledged int) {
	for end := time.Now().Add(d); time.Now().Before(end); {
		ctx, cancel := context.WithTimeout(t.Context(), min(life, time.Until(end)))
		c, err := client.Dial(ctx, cfg)
		if err != nil {
			cancel()
			t.Error(err)
			return 0
		}
		var receipts []client.Receipt
		for range 2000 {
			r, _ := c.Send(ctx, "quake", tb.Event(`{"text":%q}`, text))
			receipts = append(receipts, r)
		}
		<-ctx.Done()
		cancel()
		_ = c.Shutdown(ctx) // what is still queued fails
		for _, r := range receipts {
			if r.Wait(ctx) == nil {
				acknowledged++
			}
		}
	}
	return acknowledged
}

// saturateAll runs saturate for 30 seconds with each configuration at once.
func saturateAll(t *testing.T, life time.Duration, configs ...client.Config) []int {
	counts := make([]int, len(configs))
	var all sync.WaitGroup
	for i, cfg := range configs {
		all.Go(func() { counts[i] = saturate(t, cfg, 30*time.Second, life, "") })
	}
	all.Wait()
	return counts
}

// wantRate checks a count against 10 a second since began, plus one burst of 10.
func wantRate(t *testing.T, count int, began time.Time) {
	t.Helper()
	if most := 10 + int(10*time.Since(began).Seconds()); count > most || count < 280 {
		t.Fatalf("%d events were admitted in %v; want 280 to %d", count, time.Since(began), most)
	}
}

func TestOneBudgetOverFiveConnectionsThatReconnect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "")
		cfg, began := b.Config(b.Issue("net", tb.Publish("quake"), tb.Rate(10, 10)), ""), time.Now()
		counts := saturateAll(t, 3*time.Second, cfg, cfg, cfg, cfg, cfg)
		wantRate(t, b.Metric("weir_admitted_events_total"), began)
		for _, n := range counts {
			if n < 25 {
				t.Fatalf("the connections got %v; one was starved", counts)
			}
		}
	})
}

func TestBudgetsNest(t *testing.T) {
	for name, setUp := range map[string]func(*testing.T) (one, two, outsider client.Config){
		"issuer": func(t *testing.T) (one, two, outsider client.Config) {
			b := tb.Start(t, tb.Memory(), "")
			team := b.Below(b.Issue("team", tb.Role(identity.RoleIssuer), tb.Publish("quake"), tb.Rate(10, 10)))
			config := func(site *tb.Organisation) client.Config { return b.Config(site.Issue("net", tb.Publish("quake")), "") }
			return config(team), config(team), config(b.Organisation)
		},
		"prefix": func(t *testing.T) (one, two, outsider client.Config) {
			b := tb.Start(t, tb.Memory(), "[ratelimit.prefix]\nevents = 10")
			config := func(from string) client.Config { return b.Config(b.Issue("net", tb.Publish("quake")), from) }
			return config("2001:db8:1:1::1"), config("2001:db8:1:2::1"), config("127.0.0.1")
		},
		"type": func(t *testing.T) (one, two, outsider client.Config) {
			b := tb.Start(t, tb.Memory(), "[[type]]\nname = \"quake\"\n[type.ratelimit]\nevents = 10")
			one = b.Config(b.Issue("net", tb.Publish("quake")), "")
			return one, one, b.Config(b.Issue("admin", tb.Publish("quake"), tb.Role(identity.RoleAdmin)), "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				one, two, outsider := setUp(t)
				began := time.Now()
				counts := saturateAll(t, time.Hour, one, two, outsider)
				if wantRate(t, counts[0]+counts[1], began); counts[2] != 2000 {
					t.Fatalf("someone outside the budget got %d of 2000 through", counts[2])
				}
			})
		})
	}
}

func TestALimitedTypeDoesNotSlowTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "[[type]]\nname = \"bulk\"\n[type.ratelimit]\nevents = 10\nburst = 300")
		sub, pub := b.Watch("bulk"), b.Dial(b.Issue("net", tb.Publish("*"), tb.Rate(5000, 0)))
		for _, e := range tb.Count(0, 600) {
			_, err := pub.Send(t.Context(), "bulk", e)
			tb.Check(t, err)
		}
		for range 31 {
			time.Sleep(time.Second)
			began := time.Now()
			if tb.Check(t, pub.Publish(t.Context(), "alert", tb.Count(0, 1)[0])); time.Since(began) != 0 {
				t.Fatalf("an alert waited %v behind another type", time.Since(began))
			}
		}
		if resent := b.Metric(`weir_refused_events_total{mode="enforce",reason="rate"}`); b.Metric("weir_admitted_events_total") != 631 || resent > 1500 {
			t.Fatalf("%d events were admitted, and %d signed in vain", b.Metric("weir_admitted_events_total"), resent)
		}
		tb.ExpectCount(t, sub, 0, 600)
	})
}

func TestBytesAreBudgetedToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "[ratelimit.identity]\nbytes = 10000")
		n := saturate(t, b.Config(b.Issue("net", tb.Publish("quake")), ""), 30*time.Second, time.Hour, strings.Repeat("x", 991))
		if n < 290 || n > 312 {
			t.Fatalf("%d events of 1000 bytes were admitted in 30 s, want about 310", n)
		}
	})
}

func TestAClientHeldAtItsLimitStaysConnectedAndLosesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		policy string
		rate   float64
	}{
		"by its credential": {"", 0.2},
		"by the policy":     {"[ratelimit.identity]\nevents = 0.2", 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := tb.Start(t, tb.Memory(), "[connections]\nkeepalive = \"1s\"\n"+c.policy)
				sub, cfg := b.Watch("quake"), b.Config(b.Issue("net", tb.Publish("quake"), tb.Rate(c.rate, 0)), "")
				cfg.Notify = func(err error) {
					if err != nil && !errors.Is(err, client.ErrRate) {
						t.Errorf("the client had to wait out %v", err)
					}
				}
				// Twenty minutes see several streams and advertisements come and go.
				pub, began := tb.Dial(t, cfg), time.Now()
				for _, e := range tb.Count(0, 241) {
					_, err := pub.Send(t.Context(), "quake", e)
					tb.Check(t, err)
				}
				tb.Check(t, pub.Flush(t.Context()))
				if took := time.Since(began); took < 20*time.Minute || took > 21*time.Minute || b.Refusals(policies.Enforce, "rate") != 0 {
					t.Fatalf("it took %v, with %d refusals", took, b.Refusals(policies.Enforce, "rate"))
				}
				tb.ExpectCount(t, sub, 0, 241)
			})
		})
	}
}

func TestSubscriptionChurnIsThrottled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "[ratelimit]\nchanges = 5\nchanges_burst = 10")
		id := b.Issue("churner", tb.Subscribe("quake"))
		c, began := b.Dial(id), time.Now()
		for n := range 110 {
			sub, err := c.Subscribe(t.Context(), "quake", fmt.Sprint("n = ", n))
			tb.Check(t, err)
			sub.Close()
		}
		wantRefusal(t, b.Raw(id).Claim(pla.KindSubscription, "quake", "n = 1"), wire.Rate, "too often")
		synctest.Wait()
		if took := time.Since(began); took < 20*time.Second || b.Metric("weir_subscriptions") != 0 {
			t.Fatalf("110 changes took %v and left %d subscriptions", took, b.Metric("weir_subscriptions"))
		}
	})
}

func TestReloadDropsNoConnectionAndRefillsNoBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "[ratelimit.identity]\nevents = 0.01\nburst = 5")
		id := b.Issue("net", tb.Publish("flight"))
		sub, r := b.Watch("flight"), b.Raw(id, "flight")
		wantAnswers(t, r.Publish(r.Header("flight"), tb.Count(0, 4)...), 0, "", "", "", "")
		b.Reload("[ratelimit.identity]\nevents = 0.02\nburst = 50\n" + flightSchema)
		wantAnswers(t, r.Publish(r.Header("flight"), tb.Event(`{"origin":"SFO"}`)), 0, wire.Schema)
		if credit := b.Raw(id).Credit; credit.Events != 1 || credit.Wait() != 50*time.Second {
			t.Fatalf("after the reload a new connection got %+v, want one event in 50 s", credit)
		}
		tb.ExpectCount(t, sub, 0, 4)
	})
}

func TestLeavingRefillsNoBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "")
		id := b.Issue("net", tb.Publish("quake"), tb.Rate(0.001, 3))
		r := b.Raw(id, "quake")
		wantAnswers(t, r.Publish(r.Header("quake"), tb.Count(0, 3)...), 0, "", "", "")
		r.NetConn().Close()
		time.Sleep(1500 * time.Second)
		if credit := b.Raw(id).Credit; credit.Events != 1 {
			t.Fatalf("after 1.5 events' worth of absence the credit is %+v", credit)
		}
	})
}

func TestSpamCannotFloodTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "")
		r := b.Raw(b.Issue("spammer", tb.Publish("quake")))
		for range 500 {
			r.Publish(r.Header("quake"), tb.Count(0, 1)...)
		}
		time.Sleep(time.Second)
		r.Publish(r.Header("quake"), tb.Count(0, 1)...)
		log := b.Log()
		if strings.Count(log, "\n") != 11 || !strings.Contains(log, "suppressed=490") || b.Refusals(policies.Enforce, "not-granted") != 501 {
			t.Fatalf("the log:\n%s", log)
		}
	})
}

func TestFramesThatNoBudgetPaysForAreSlowed(t *testing.T) {
	tb.Long(t)
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "")
		r, began := b.Raw(b.Issue("pest")), time.Now()
		junk := wire.AppendFrame(nil, 0x80, make([]byte, 500<<10))
		for i := 0; time.Since(began) == 0; i++ {
			if r.Send(junk); i > 10000 {
				t.Fatal("5 GB of frames were read without a pause")
			}
		}
	})
}
