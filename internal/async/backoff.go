package async

import (
	"context"
	"math/rand/v2"
	"time"
)

// A Backoff spaces out the attempts at something that keeps failing. Its delay doubles from
// First to Max. Both must be positive.
type Backoff struct {
	First, Max time.Duration

	last time.Duration
}

// Next returns the delay before the next attempt.
func (b *Backoff) Next() time.Duration {
	b.last = min(b.Max, max(b.First, 2*b.last))
	return b.last
}

// Reset starts the delays over.
func (b *Backoff) Reset() { b.last = 0 }

// Wait sleeps for between a fifth and all of the next delay, so that callers who failed together
// do not return together. A refusal's retryAfter replaces the fixed fifth if it is longer.
// Wait reports false if ctx ends first.
func (b *Backoff) Wait(ctx context.Context, retryAfter time.Duration) bool {
	fifth := b.Next() / 5
	return Sleep(ctx, max(retryAfter, fifth)+rand.N(4*fifth))
}
