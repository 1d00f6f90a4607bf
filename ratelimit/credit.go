package ratelimit

import (
	"math"
	"time"
)

// window is the most credit that a connection holds, whatever its budget.
var window = amount{events: 16384, bytes: 8 << 20}

// quantum is the least credit worth granting, as time at the sustained rate.
// Any less would make a paced sender sign each event alone.
const quantum = 20 * time.Millisecond

// A Credit lets a sender go on, after Wait, until it has sent Events events or
// Bytes bytes since it connected. Its last event may overdraw the bytes.
type Credit struct {
	Events, Bytes uint64
	Wait          time.Duration
}

// A Meter keeps one connection's credit. Credit sets nothing aside, so an idle
// connection holds up nobody and a new one gains nothing; the [Budget] still
// decides when traffic passes. A Meter is not safe for concurrent use.
type Meter struct {
	events, bytes uint64 // sent
	limit         Credit
	notBefore     time.Time
	extra         float64 // what an event has lately cost beyond itself
}

// NoteCost tells what the latest events cost together. Credit shrinks at once to what the budget
// can pay for at that price, and recovers by halves, since costly events may come between cheap ones.
func (m *Meter) NoteCost(events, cost int) {
	m.extra = max(m.extra/2, float64(cost-events)/float64(events))
}

// Costly reports whether events have lately counted as two or more.
func (m *Meter) Costly() bool { return m.extra >= 1 }

// Spend counts a packet, and reports whether the credit covered it. Its last part, which cannot be
// divided and has lastEvents and lastBytes, need only start within the credit.
func (m *Meter) Spend(now time.Time, events, bytes, lastEvents, lastBytes int) bool {
	m.events += uint64(events)
	m.bytes += uint64(bytes)
	return m.events-uint64(lastEvents) < m.limit.Events && m.bytes-uint64(lastBytes) < m.limit.Bytes && !now.Before(m.notBefore)
}

// Grant extends the credit from a budget that sharers connections draw on.
// Credit once granted is never taken back.
func (m *Meter) Grant(now time.Time, b Budget, sharers int) Credit {
	sharers = max(1, sharers)
	price := 1 + m.extra
	share := func(events int) int { return min(window.events, int(math.Round(float64(events/sharers)/price))) }
	more, least := b.holdings(now, quantum, amount{math.MaxInt32, window.bytes * sharers})
	more = amount{share(more.events), more.bytes / sharers}
	// Only a sender with no credit left has nothing on its way that a wait would condemn.
	if m.events >= m.limit.Events || m.bytes >= m.limit.Bytes {
		more = amount{max(more.events, share(least.events), 1), max(more.bytes, least.bytes/sharers, 1)}
		wait, _ := b.Wait(now, more.events, more.bytes)
		m.notBefore = now.Add(wait)
	}
	m.limit = Credit{
		Events: max(m.limit.Events, m.events+uint64(more.events)),
		Bytes:  max(m.limit.Bytes, m.bytes+uint64(more.bytes)),
		Wait:   max(0, m.notBefore.Sub(now)),
	}
	return m.limit
}
