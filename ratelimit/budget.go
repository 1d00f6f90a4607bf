package ratelimit

import (
	"math"
	"time"
)

// A Budget is a set of nested buckets, all of which pay for the same traffic:
// say an identity's, its issuer's and its address prefix's.
type Budget []*Bucket

// Burst returns the most events that every bucket can hold.
func (b Budget) Burst() int {
	burst := math.MaxInt32
	for _, bucket := range b {
		if l := bucket.Limit(); l.Events > 0 {
			burst = min(burst, burstOf(l.Events, l.Burst))
		}
	}
	return burst
}

// Available returns the events and bytes that every bucket holds now.
func (b Budget) Available(now time.Time) (events, bytes int) {
	available, _ := b.holdings(now, 0, amount{math.MaxInt32, math.MaxInt32})
	return available.events, available.bytes
}

// Within returns how many events every bucket can have paid for after d.
func (b Budget) Within(now time.Time, d time.Duration) int {
	events := float64(math.MaxInt32)
	for _, bucket := range b {
		l, _ := bucket.at(now)
		events = min(events, l.left(l.spent.Load())+slack+l.rate*d.Seconds())
	}
	return int(max(0, events))
}

// Wait returns how long it takes until every bucket can pay, and the position
// of the bucket that takes longest. It spends nothing. An amount above a burst
// can be paid once that bucket is full.
func (b Budget) Wait(now time.Time, events, bytes int) (wait time.Duration, slowest int) {
	for i, bucket := range b {
		eventLevel, byteLevel := bucket.at(now)
		if w := max(eventLevel.wait(events), byteLevel.wait(bytes)); w > wait {
			wait, slowest = w, i
		}
	}
	return wait, slowest
}

// Charge spends from every bucket, into debt if need be, and returns how long
// the traffic must be held back. Debt makes later callers queue behind earlier
// ones, so that connections which share a budget take turns.
func (b Budget) Charge(now time.Time, events, bytes int) (hold time.Duration) {
	for _, bucket := range b {
		eventLevel, byteLevel := bucket.at(now)
		hold = max(hold, eventLevel.take(events), byteLevel.take(bytes))
	}
	return hold
}

// An amount counts events and bytes.
type amount struct{ events, bytes int }

func (a amount) atMost(events, bytes int) amount {
	return amount{min(a.events, events), min(a.bytes, bytes)}
}

// holdings returns what every bucket holds now, and what each earns over d.
func (b Budget) holdings(now time.Time, d time.Duration, most amount) (available, earned amount) {
	available, earned = most, most
	for _, bucket := range b {
		eventLevel, byteLevel := bucket.at(now)
		available = available.atMost(eventLevel.available(), byteLevel.available())
		earned = earned.atMost(eventLevel.earnedOver(d), byteLevel.earnedOver(d))
	}
	return available, earned
}
