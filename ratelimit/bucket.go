// Package ratelimit keeps nested budgets of events and bytes, and turns them
// into credit for senders. Every call takes the time, so the same code serves
// live and recorded traffic. Nothing here takes a lock.
package ratelimit

import (
	"math"
	"sync/atomic"
	"time"
)

// A Limit is a rate per second and a burst, for events and for bytes. A zero
// rate is no limit, and a zero burst is one second's worth.
type Limit struct {
	Events    float64
	Burst     int
	Bytes     float64
	ByteBurst int
}

// Narrow returns the limit that respects both l and other.
func (l Limit) Narrow(other Limit) Limit {
	l.Events, l.Burst = narrower(l.Events, l.Burst, other.Events, other.Burst)
	l.Bytes, l.ByteBurst = narrower(l.Bytes, l.ByteBurst, other.Bytes, other.ByteBurst)
	return l
}

func narrower(rateA float64, burstA int, rateB float64, burstB int) (float64, int) {
	switch {
	case rateA == 0:
		return rateB, burstB
	case rateB == 0:
		return rateA, burstA
	default:
		return min(rateA, rateB), min(burstOf(rateA, burstA), burstOf(rateB, burstB))
	}
}

func burstOf(rate float64, stated int) int {
	if stated > 0 {
		return stated
	}
	return int(math.Ceil(min(rate, math.MaxInt32)))
}

// A Bucket is one budget. It is safe for concurrent use. The zero Bucket has no
// limit.
type Bucket struct{ state atomic.Pointer[bucketState] }

// A bucketState is a bucket under one limit.
type bucketState struct {
	limit Limit
	since time.Time
	// latest keeps the clock from stepping back, for callers that come out of order.
	latest        atomic.Int64 // in nanoseconds after since
	events, bytes tokens
}

// SetLimit changes the limit and keeps what has been spent, but for a charge made
// at that very moment. A bucket that had no limit starts full.
func (b *Bucket) SetLimit(now time.Time, l Limit) {
	for {
		old := b.state.Load()
		if old != nil && old.limit == l {
			return
		}
		s := &bucketState{limit: l, since: now}
		events, bytes := b.at(now)
		if old != nil && old.limited() {
			s.since = old.since.Add(time.Duration(old.latest.Load()))
		}
		s.events.start(l.Events, l.Burst, events)
		s.bytes.start(l.Bytes, l.ByteBurst, bytes)
		if b.state.CompareAndSwap(old, s) {
			return
		}
	}
}

func (s *bucketState) limited() bool { return s.limit.Events > 0 || s.limit.Bytes > 0 }

// Limit returns the limit last set.
func (b *Bucket) Limit() Limit {
	if s := b.state.Load(); s != nil {
		return s.limit
	}
	return Limit{}
}

// Take spends from the bucket if it can pay now, and else returns how long it takes until it can.
func (b *Bucket) Take(now time.Time, events, bytes int) (wait time.Duration) {
	wait, _ = Budget{b}.Wait(now, events, bytes)
	if wait == 0 {
		Budget{b}.Charge(now, events, bytes)
	}
	return wait
}

// Full reports whether nothing is spent, so that forgetting the bucket would
// forgive nothing.
func (b *Bucket) Full(now time.Time) bool {
	events, bytes := b.at(now)
	return events.full() && bytes.full()
}

// Spent returns the part of the burst that is used, of events or else of bytes, from 0 to 1.
func (b *Bucket) Spent(now time.Time) float64 {
	events, bytes := b.at(now)
	return max(events.used(), bytes.used())
}

// at reads the bucket. It writes nothing if there is no limit, so any number of cores can share it.
func (b *Bucket) at(now time.Time) (events, bytes level) {
	s := b.state.Load()
	if s == nil || !s.limited() {
		return unlimited, unlimited
	}
	passed, latest := int64(now.Sub(s.since)), s.latest.Load()
	for passed > latest && !s.latest.CompareAndSwap(latest, passed) {
		latest = s.latest.Load()
	}
	passed = max(passed, latest)
	return s.events.after(passed), s.bytes.after(passed)
}
