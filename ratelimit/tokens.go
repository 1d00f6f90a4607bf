package ratelimit

import (
	"math"
	"sync/atomic"
	"time"
)

// slack is the part of a token that rounding may lose, and that nobody is made to wait for.
const slack = 1e-6

// tokens is a token bucket in one word, as in the generic cell rate algorithm. What it has earned
// follows from the time, so only what it has spent is kept.
type tokens struct {
	rate  float64 // a second; 0 for no limit
	burst int
	// spent is the bits of a float64: how many tokens will have been earned once the bucket is full again.
	spent atomic.Uint64
}

// start begins with no more tokens than were left under the limit before.
func (t *tokens) start(rate float64, burst int, before level) {
	t.rate, t.burst = rate, burstOf(rate, burst)
	if before != unlimited {
		t.spent.Store(math.Float64bits(float64(t.burst) - before.left(before.spent.Load())))
	}
}

func (t *tokens) after(nanoseconds int64) level {
	if t.rate == 0 {
		return unlimited
	}
	return level{t, t.rate * float64(nanoseconds) / float64(time.Second)}
}

// A level is tokens at one moment.
type level struct {
	*tokens
	earned float64
}

// unlimited is always full, since nothing is taken from it.
var unlimited = level{tokens: &tokens{rate: math.MaxFloat64, burst: math.MaxInt32}}

// left is below zero while the bucket is in debt.
func (l level) left(spent uint64) float64 {
	return float64(l.burst) - max(0, math.Float64frombits(spent)-l.earned)
}

func (l level) available() int {
	return int(max(0, min(l.left(l.spent.Load())+slack, math.MaxInt32)))
}

func (l level) full() bool { return l.wait(l.burst) == 0 }

func (l level) used() float64 { return 1 - float64(l.available())/float64(min(l.burst, math.MaxInt32)) }

// earnedOver is what comes in over d: at least one token and at most a burst.
func (l level) earnedOver(d time.Duration) int {
	return int(max(1, min(l.rate*d.Seconds(), float64(l.burst))))
}

// wait is the time until n tokens are there, or a burst if n is more than that.
func (l level) wait(n int) time.Duration {
	if l == unlimited || n == 0 {
		return 0
	}
	return l.waitAt(l.spent.Load(), n)
}

func (l level) waitAt(spent uint64, n int) time.Duration {
	const longest = 24 * 60 * 60 // seconds; keeps a tiny rate from overflowing
	short := float64(min(n, l.burst)) - l.left(spent)
	if short < slack {
		return 0
	}
	return time.Duration(math.Ceil(min(short/l.rate, longest) * float64(time.Second)))
}

// take spends n tokens, into debt if need be, and returns the wait for them.
func (l level) take(n int) time.Duration {
	for l != unlimited && n > 0 {
		spent := l.spent.Load()
		if l.spent.CompareAndSwap(spent, math.Float64bits(max(math.Float64frombits(spent), l.earned)+float64(n))) {
			return l.waitAt(spent, n)
		}
	}
	return 0
}
