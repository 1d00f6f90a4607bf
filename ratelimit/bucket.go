// Package ratelimit keeps nested budgets of events and bytes, and turns them
// into credit for senders. Every call takes the time, so the same code serves
// live and recorded traffic.
package ratelimit

import (
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// A Limit is a rate per second and a burst, for events and for bytes. A zero
// rate is no limit, and a zero burst is one second's worth.
type Limit struct {
	Events    float64
	Burst     int
	Bytes     float64
	ByteBurst int
}

// A Bucket is one budget. It is safe for concurrent use. The zero Bucket has no
// limit.
type Bucket struct {
	mu            sync.Mutex
	events, bytes tokens
	// latest keeps the limiters' clock from stepping back, which would earn them
	// the same interval twice.
	latest time.Time
}

// SetLimit changes the limit and keeps what has been spent. A bucket that had no
// limit starts full.
func (b *Bucket) SetLimit(now time.Time, l Limit) {
	now = b.lock(now)
	defer b.mu.Unlock()
	b.events.set(now, l.Events, l.Burst)
	b.bytes.set(now, l.Bytes, l.ByteBurst)
}

// Full reports whether nothing is spent, so that forgetting the bucket would
// forgive nothing.
func (b *Bucket) Full(now time.Time) bool {
	now = b.lock(now)
	defer b.mu.Unlock()
	return b.events.full(now) && b.bytes.full(now)
}

func (b *Bucket) lock(now time.Time) time.Time {
	b.mu.Lock()
	if now.After(b.latest) {
		b.latest = now
	}
	return b.latest
}

// tokens is a token bucket that has no limit when its limiter is nil.
type tokens struct{ limiter *rate.Limiter }

func (t *tokens) set(now time.Time, perSecond float64, burst int) {
	if burst == 0 {
		burst = int(math.Ceil(min(perSecond, math.MaxInt32)))
	}
	switch {
	case perSecond == 0:
		t.limiter = nil
	case t.limiter == nil:
		t.limiter = rate.NewLimiter(rate.Limit(perSecond), burst)
	default:
		t.limiter.SetLimitAt(now, rate.Limit(perSecond))
		t.limiter.SetBurstAt(now, burst)
	}
}

func (t tokens) burst() int {
	if t.limiter == nil {
		return math.MaxInt32
	}
	return t.limiter.Burst()
}

func (t tokens) available(now time.Time) int {
	if t.limiter == nil {
		return math.MaxInt32
	}
	return int(max(0, min(t.limiter.TokensAt(now), math.MaxInt32)))
}

func (t tokens) full(now time.Time) bool {
	return t.limiter == nil || t.limiter.TokensAt(now) >= float64(t.burst())
}

// earned is what comes in over d: at least one token and at most a burst.
func (t tokens) earned(d time.Duration) int {
	if t.limiter == nil {
		return math.MaxInt32
	}
	return int(max(1, min(float64(t.limiter.Limit())*d.Seconds(), float64(t.burst()))))
}

// wait is the time until n tokens are there, or a burst if n is more than that.
func (t tokens) wait(now time.Time, n int) time.Duration {
	if t.limiter == nil || n == 0 {
		return 0
	}
	const longest = 24 * 60 * 60 // seconds; keeps a tiny rate from overflowing
	short := float64(min(n, t.burst())) - t.limiter.TokensAt(now)
	return time.Duration(math.Ceil(max(0, min(short/float64(t.limiter.Limit()), longest)) * float64(time.Second)))
}

// take spends n tokens, into debt if need be. A limiter refuses more than its
// burst in one piece.
func (t tokens) take(now time.Time, n int) {
	for ; t.limiter != nil && n > 0; n -= t.burst() {
		t.limiter.ReserveN(now, min(n, t.burst()))
	}
}
