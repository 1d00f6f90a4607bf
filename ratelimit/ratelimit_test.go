package ratelimit

import (
	"math/rand/v2"
	"sync"
	"testing"
	"time"
)

var start = time.Unix(1e9, 0)

func newBucket(l Limit) *Bucket {
	b := new(Bucket)
	b.SetLimit(start, l)
	return b
}

func TestTheSlowestBucketDecides(t *testing.T) {
	budget := Budget{new(Bucket), newBucket(Limit{Events: 10}), newBucket(Limit{Bytes: 100, ByteBurst: 500})}
	if hold := budget.Charge(start, 10, 500); hold != 0 {
		t.Fatalf("a burst was held for %v", hold)
	}
	for _, c := range []struct {
		events, bytes, slowest int
		wait                   time.Duration
	}{{5, 10, 1, time.Second / 2}, {1, 200, 2, 2 * time.Second}, {1000, 0, 1, time.Second}} {
		if wait, slowest := budget.Wait(start, c.events, c.bytes); wait != c.wait || slowest != c.slowest {
			t.Errorf("%+v: got %v from bucket %d", c, wait, slowest)
		}
	}
}

func TestAnAmountAboveTheBurstIsPaidInFull(t *testing.T) {
	b := newBucket(Limit{Bytes: 100})
	Budget{b}.Charge(start, 0, 1050)
	if b.Full(start.Add(10*time.Second)) || !b.Full(start.Add(11*time.Second)) {
		t.Fatal("1,050 bytes at 100 a second were not repaid in 10.5 s")
	}
}

func TestAClockThatStepsBackEarnsNothing(t *testing.T) {
	budget, passed := Budget{newBucket(Limit{Events: 1, Burst: 10})}, 0
	for i := range 1000 {
		now := start.Add(time.Duration(i%2) * 5 * time.Second)
		if wait, _ := budget.Wait(now, 1, 0); wait == 0 {
			budget.Charge(now, 1, 0)
			passed++
		}
	}
	if passed != 11 {
		t.Fatalf("%d passed, want 11", passed)
	}
}

func TestANewLimitRefillsNothing(t *testing.T) {
	b := newBucket(Limit{Events: 1, Burst: 10})
	Budget{b}.Charge(start, 10, 0)
	b.SetLimit(start, Limit{Events: 2, Burst: 1000})
	if wait, _ := (Budget{b}).Wait(start, 1, 0); wait != time.Second/2 {
		t.Fatalf("the wait is %v", wait)
	}
}

// Senders that keep to their credit share one bucket, at random.
func TestCreditIsHonouredAndTheBudgetHolds(t *testing.T) {
	const perSecond, burst = 100, 30
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		budget, now := Budget{newBucket(Limit{Events: perSecond, Burst: burst})}, start
		type sender struct {
			meter  Meter
			credit Credit
			sent   uint64
			next   time.Time
		}
		senders := make([]sender, 1+seed%5)
		grant := func(s *sender, at time.Time) {
			s.credit = s.meter.Grant(at, budget, len(senders))
			s.next = at.Add(s.credit.Wait)
		}
		for i := range senders {
			grant(&senders[i], now)
		}
		total := 0
		for range 20000 {
			now = now.Add(time.Duration(random.IntN(2000)) * time.Microsecond)
			s := &senders[random.IntN(len(senders))]
			if now.Before(s.next) {
				continue
			}
			n := 1 + random.IntN(int(s.credit.Events-s.sent))
			if s.sent += uint64(n); !s.meter.Spend(now, n, n, 1, 1) {
				t.Fatalf("seed %d: a sender within its credit was refused", seed)
			}
			passes := now.Add(budget.Charge(now, n, n))
			if total += n; float64(total) > burst+perSecond*passes.Sub(start).Seconds()+1e-3 {
				t.Fatalf("seed %d: %d events passed within %v", seed, total, passes.Sub(start))
			}
			grant(s, now)
		}
		if float64(total) < 0.95*perSecond*now.Sub(start).Seconds() {
			t.Fatalf("seed %d: only %d events passed in %v", seed, total, now.Sub(start))
		}
	}
}

func TestCreditCannotBeExceededOrHurried(t *testing.T) {
	budget := Budget{newBucket(Limit{Events: 1, Burst: 5, Bytes: 1000})}
	granted := func() *Meter {
		m := new(Meter)
		m.Grant(start, budget, 1)
		return m
	}
	if granted().Spend(start, 6, 6, 1, 1) || granted().Spend(start, 2, 1001, 1, 1) || !granted().Spend(start, 2, 5000, 1, 4001) {
		t.Error("only the last event may overdraw, and only the bytes")
	}
	budget.Charge(start, 5, 0)
	if granted().Spend(start.Add(999*time.Millisecond), 1, 1, 1, 1) || !granted().Spend(start.Add(time.Second), 1, 1, 1, 1) {
		t.Error("credit from an empty bucket must hold after one second, and no sooner")
	}
}

func TestConcurrentChargesAllCount(t *testing.T) {
	b := newBucket(Limit{Events: 1, Burst: 10000})
	var chargers sync.WaitGroup
	for range 8 {
		chargers.Go(func() {
			for range 1000 {
				b.SetLimit(start, Limit{Events: 1, Burst: 10000})
				Budget{b}.Charge(start, 1, 0)
			}
		})
	}
	chargers.Wait()
	if left, _ := (Budget{b}).Available(start); left != 2000 {
		t.Fatalf("%d are left, want 2000", left)
	}
}

func TestASenderAtExactlyTheRateNeverWaits(t *testing.T) {
	b := newBucket(Limit{Events: 0.1, Burst: 1})
	for i := range 100000 {
		if wait := b.Take(start.Add(time.Duration(i)*10*time.Second), 1, 0); wait > 0 {
			t.Fatalf("event %d waits %v", i, wait)
		}
	}
}

func TestCreditShrinksWithTheCostOfEventsAndRecovers(t *testing.T) {
	budget := Budget{newBucket(Limit{Events: 10, Burst: 100})}
	var m Meter
	m.NoteCost(2, 20)
	if got := m.Grant(start, budget, 1).Events; got != 10 {
		t.Errorf("the credit is %d events at ten times the cost, want 10", got)
	}
	for range 12 {
		m.NoteCost(1, 1)
	}
	if got := m.Grant(start, budget, 1).Events; got != 100 {
		t.Errorf("the credit is %d events after cheap ones, want 100", got)
	}
}
