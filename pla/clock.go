package pla

import "time"

const (
	// A stream takes new events for streamUse, which leaves the rest of StreamLife for resending them.
	streamUse = 2 * time.Minute
	// StreamLife is how long after its start a stream of weir's own making expires.
	StreamLife = 5 * time.Minute
	// maxDrift is how far a stream's clock may run ahead of a wall clock that was
	// set back, before the stream is replaced.
	maxDrift = 5 * time.Second
)

// A StreamClock dates the packets of one stream, and never steps back. Otherwise an honest
// publisher's own packets could show it exceeding its allowance. The zero StreamClock is too old.
type StreamClock struct {
	began time.Time // with a monotonic reading
	ahead time.Duration
}

// NewStreamClock returns the clock of a stream that starts now.
func NewStreamClock(now time.Time) StreamClock { return StreamClock{began: now} }

// Time follows the monotonic clock, and the wall clock when that jumps forward.
func (c *StreamClock) Time(now time.Time) time.Time {
	steady := c.began.Round(0).Add(now.Sub(c.began))
	c.ahead = max(c.ahead, now.Round(0).Sub(steady))
	return steady.Add(c.ahead)
}

// Expiry returns the expiry for the stream's packets.
func (c *StreamClock) Expiry() time.Time { return c.began.Round(0).Add(StreamLife) }

// TooOld reports whether the stream should take no new events.
func (c *StreamClock) TooOld(now time.Time) bool {
	if c.began.IsZero() {
		return true
	}
	t := c.Time(now)
	return t.Sub(c.began.Round(0)) > streamUse || t.Sub(now.Round(0)) > maxDrift
}

// Expired reports whether the stream has begun, and its events can no longer be resent.
func (c *StreamClock) Expired(now time.Time) bool {
	return !c.began.IsZero() && c.Time(now).After(c.Expiry())
}
