package async

import (
	"context"
	"time"
)

// A Pace replays times with their first spacing, divided by Speed. The zero Pace never waits.
type Pace struct {
	Speed        float64
	first, began time.Time
}

// Wait returns when t is due, or false if ctx ends first. Each wait is reckoned from the
// first, so that delays do not add up.
func (p *Pace) Wait(ctx context.Context, t time.Time) bool {
	if p.Speed <= 0 {
		return true
	}
	if p.began.IsZero() {
		p.first, p.began = t, time.Now()
	}
	const longest = 1 << 62
	wait := time.Duration(min(max(0, float64(t.Sub(p.first))/p.Speed), longest)) - time.Since(p.began)
	return wait <= 0 || Sleep(ctx, wait)
}
