package client

import (
	"math"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
)

// minSaved is how much allowance, as time, to save up before signing a backlog.
const minSaved = 20 * time.Millisecond

// A pacer says when and how much may be signed. The credential's own allowance
// holds for every signature, resends too, whatever credit a relay offers: signed
// packets that exceed it would be evidence against their signer.
type pacer struct {
	allowance identity.Allowance
	since     time.Time // when the allowance last changed
	// Only the sender touches these, since a limiter counts a stretch of time twice
	// if it is shown an earlier time after a later one.
	events, bytes *rate.Limiter // nil if there is no limit

	credit                wire.Credit
	sentEvents, sentBytes uint64 // on this connection
	notBefore             time.Time
}

var errSlowed = refusalOf(wire.Defer(wire.Rate, 0, "publishing is slowed to what the credential and the relay allow; the operator can raise that"))

// follow takes the allowance of the credential that the next packet will name. A
// relay can switch a client back and forth between its credentials, so a new
// allowance gives only what it has earned since it can last have been in use.
func (p *pacer) follow(now time.Time, a identity.Allowance) {
	if a != p.allowance {
		p.events, p.bytes = newLimiter(a.Events, a.Burst, p.since), newLimiter(a.Bytes, a.ByteBurst, p.since)
		p.allowance, p.since = a, now
	}
}

// newLimiter returns one that was empty at the given time, or is full if that is
// zero. A rate of 0 gives no limiter.
func newLimiter(perSecond float64, burst int, empty time.Time) *rate.Limiter {
	if perSecond == 0 {
		return nil
	}
	l := rate.NewLimiter(rate.Limit(perSecond), max(1, burst))
	if !empty.IsZero() {
		l.ReserveN(empty, l.Burst())
	}
	return l
}

func (p *pacer) restart(now time.Time, credit wire.Credit) {
	p.sentEvents, p.sentBytes, p.notBefore = 0, 0, time.Time{}
	p.grant(now, credit)
}

func (p *pacer) grant(now time.Time, credit wire.Credit) {
	p.credit = credit
	if credit.WaitUS > 0 {
		p.notBefore = now.Add(credit.Wait())
	}
}

// allow returns how many of the waiting events may be signed now, and the size at
// which to stop adding more. If none may, due is when to ask again; zero means at
// the next ack.
func (p *pacer) allow(now time.Time, waiting int) (events, room int, due time.Time) {
	if p.sentEvents >= p.credit.Events || p.sentBytes >= p.credit.Bytes {
		return 0, 0, time.Time{}
	}
	events = int(min(uint64(waiting), p.credit.Events-p.sentEvents))
	room = int(min(batchBytes, p.credit.Bytes-p.sentBytes))
	events, eventWait := available(p.events, now, events)
	room, byteWait := available(p.bytes, now, room)
	wait := max(eventWait, byteWait, p.notBefore.Sub(now))
	if wait <= 0 {
		return events, room, time.Time{}
	}
	return 0, 0, now.Add(wait)
}

// allowAll is allow for events that are signed together or not at all, and are no more than the
// allowance's burst. They need only start within the credit.
func (p *pacer) allowAll(now time.Time, events, bytes int) (allowed int, due time.Time) {
	if p.sentEvents >= p.credit.Events || p.sentBytes >= p.credit.Bytes {
		return 0, time.Time{}
	}
	wait := max(waitFor(p.events, now, float64(events)), waitFor(p.bytes, now, float64(bytes)), p.notBefore.Sub(now))
	if wait > 0 {
		return 0, now.Add(wait)
	}
	return events, time.Time{}
}

// waitFor returns how long it takes until the limiter has so many tokens, or is full.
func waitFor(l *rate.Limiter, now time.Time, tokens float64) time.Duration {
	if l == nil {
		return 0
	}
	short := max(0, min(tokens, float64(l.Burst()))-l.TokensAt(now))
	return time.Duration(math.Ceil(min(short/float64(l.Limit()), 3600) * float64(time.Second)))
}

// available returns how much of want the limiter has, or the wait for a worthwhile part.
func available(l *rate.Limiter, now time.Time, want int) (int, time.Duration) {
	if l == nil {
		return want, 0
	}
	perSecond, tokens := float64(l.Limit()), l.TokensAt(now)
	least := max(1, min(float64(want), float64(l.Burst()), math.Floor(perSecond*minSaved.Seconds())))
	if tokens < least {
		return 0, waitFor(l, now, least)
	}
	return int(min(float64(want), tokens)), 0
}

func (p *pacer) spend(now time.Time, events, bytes int) {
	p.sentEvents += uint64(events)
	p.sentBytes += uint64(bytes)
	if p.events != nil {
		p.events.ReserveN(now, events)
	}
	// One event can be larger than the burst, which is the most that a limiter lends at once.
	for ; p.bytes != nil && bytes > 0; bytes -= p.bytes.Burst() {
		p.bytes.ReserveN(now, min(bytes, p.bytes.Burst()))
	}
}
