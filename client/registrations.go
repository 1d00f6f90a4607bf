package client

import (
	"context"
	crand "crypto/rand"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

const (
	// A subscription ends with its connection, so its signed expiry is far off.
	subscriptionLife = 10 * 365 * 24 * time.Hour
	// An advertisement is renewed when it is used in the second half of its life.
	advertisementLife = 10 * time.Minute
	// maxUnanswered bounds the signatures wasted when the relay throttles changes.
	maxUnanswered = 64
)

// A registration is a subscription or an advertisement, which the relay is asked to hold
// on each connection. Its state belongs to registrations.mu.
type registration struct {
	kind      pla.Kind
	subject   pla.StreamID
	eventType string
	text      string
	spam      wire.Spam // of a subscription
	inbox     *inbox    // of a subscription
	fetcher   *fetcher  // of a stored subscription
	group     *Group    // of a member of one, which has neither inbox nor fetcher
	implied   bool      // an advertisement that publishing made

	seq     uint64
	pending bool // queued, or sent and not answered
	asked   time.Time
	held    time.Time // when what the relay holds was signed; zero if it holds nothing
	settled bool      // it has been held or refused at least once
	err     error     // why it is over
}

// registrations keeps what the relay holds for this client in step with what the client wants.
type registrations struct {
	wake   chan struct{}
	notify func(*Refusal)

	mu         sync.Mutex
	bySubject  map[pla.StreamID]*registration
	ads        map[string][]*registration // by type
	queue      []*registration            // to be set, or withdrawn if they are over
	fetching   []*registration            // that have a fetch to send
	groups     []*Group                   // that a relay has held
	hintWants  []byte                     // frames that go before the next ping
	credential *identity.Credential       // under which the advertisements were signed
	unanswered int
	notBefore  time.Time
	catchingUp bool // after a reconnection or a temporary refusal
	changed    async.Broadcast
	err        error // why the client is over
}

func newRegistrations(wake chan struct{}, notify func(*Refusal)) *registrations {
	return &registrations{wake: wake, notify: notify, bySubject: map[pla.StreamID]*registration{}, ads: map[string][]*registration{}}
}

// open asks the relay to hold reg, and waits for the answer.
func (rs *registrations) open(ctx context.Context, reg *registration, interrupted func(context.Context) error) error {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.err != nil {
		return rs.err
	}
	if reg.kind == pla.KindAdvertisement {
		rs.dropImplied(reg.eventType)
	}
	rs.add(reg)
	for !reg.settled && ctx.Err() == nil {
		changed := rs.changed.Next()
		rs.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		rs.mu.Lock()
	}
	if !reg.settled {
		rs.withdraw(reg, interrupted(ctx))
	}
	if reg.err != nil {
		rs.forgetAd(reg)
	}
	return reg.err
}

func (rs *registrations) add(reg *registration) {
	crand.Read(reg.subject[:])
	rs.bySubject[reg.subject] = reg
	if reg.kind == pla.KindAdvertisement {
		rs.ads[reg.eventType] = append(rs.ads[reg.eventType], reg)
	}
	rs.ask(reg)
}

func (rs *registrations) ask(reg *registration) {
	if !reg.pending {
		reg.pending = true
		rs.queue = append(rs.queue, reg)
		async.Wake(rs.wake)
	}
}

func (rs *registrations) close(reg *registration) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.withdraw(reg, ErrClosed)
}

func (rs *registrations) withdraw(reg *registration, why error) {
	if reg.err != nil {
		return
	}
	rs.finish(reg, why)
	if reg.seq > 0 && !slices.Contains(rs.queue, reg) {
		rs.queue = append(rs.queue, reg)
		async.Wake(rs.wake)
	}
}

// finish ends a registration here. An advertisement stays listed, to say why its events fail.
func (rs *registrations) finish(reg *registration, why error) {
	reg.err, reg.settled = why, true
	delete(rs.bySubject, reg.subject)
	reg.inbox.end(why)
	reg.group.end(why)
	rs.changed.Notify()
}

// send signs the registrations that are due, and returns when to call it again.
func (rs *registrations) send(now time.Time, s *sender) (due time.Time) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	s.out = rs.appendFetches(s.out)
	rs.appendGroupFrames(s)
	if rs.credential != s.credential {
		rs.credential = s.credential
		rs.signAdsAgain(now)
	}
	if len(rs.queue) > 0 && now.Before(rs.notBefore) {
		return rs.notBefore
	}
	for len(rs.queue) > 0 && rs.unanswered < maxUnanswered {
		reg := rs.queue[0]
		rs.queue[0], rs.queue = nil, rs.queue[1:]
		if reg.err == nil && reg.readsValues() && !s.current {
			rs.finish(reg, errNoCurrent)
			rs.noteIfCaughtUp()
			continue
		}
		body, life := append([]byte{wire.OpSet}, reg.text...), subscriptionLife
		switch {
		case reg.err != nil:
			body = []byte{wire.OpWithdraw}
		case reg.readsValues():
			body[0] = wire.OpCurrent
		case reg.fetcher != nil || reg.group != nil:
			body[0] = wire.OpFollow
		}
		if reg.err == nil && s.marks {
			body[0] += byte(reg.spam)
		}
		if reg.kind == pla.KindAdvertisement {
			life = advertisementLife
		}
		reg.seq++
		reg.asked = now
		rs.unanswered++
		s.leaves = append(s.leaves[:0], body)
		s.sign(wire.KindState, nil, pla.Header{Kind: reg.kind, Type: reg.eventType, Stream: reg.subject, First: reg.seq, Time: now, Expiry: now.Add(life)})
	}
	return time.Time{}
}

func (rs *registrations) answered(now time.Time, result *wire.Result) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.unanswered = max(0, rs.unanswered-1)
	async.Wake(rs.wake)
	defer rs.noteIfCaughtUp()
	reg := rs.bySubject[result.Subject]
	if reg == nil || reg.seq != result.Seq {
		return
	}
	reg.pending = false
	if result.Refusal == nil && !result.CatchingUp && reg.fetcher != nil && reg.fetcher.until != 0 {
		rs.withdraw(reg, refuse(wire.Invalid, "this relay is too old to end a read at a time; upgrade it, or leave the end out"))
		return
	}
	if result.Refusal == nil {
		reg.held, reg.settled = reg.asked, true
		if reg.fetcher != nil {
			rs.held(reg, result.Stamp)
		}
		if reg.group != nil {
			rs.holdGroup(reg.group)
		}
		if !result.CatchingUp {
			reg.inbox.endBacklog()
		}
		rs.changed.Notify()
		return
	}
	reg.inbox.fallBehind()
	reg.group.endRound()
	r := refusalOf(result.Refusal)
	if reg.settled && r.Reason == string(wire.TooLarge) {
		// The relay may not yet have noticed the end of the connection that held it.
		r.Temporary, r.retry = true, 2*time.Second
	}
	if !r.Temporary && !delayed(r, reg.asked, now) {
		rs.finish(reg, r)
		return
	}
	rs.notBefore, rs.catchingUp = now.Add(retryAfter(r)), true
	rs.ask(reg)
	rs.notify(r)
}

func (rs *registrations) noteIfCaughtUp() {
	if rs.catchingUp && len(rs.queue)+rs.unanswered == 0 {
		rs.catchingUp = false
		rs.notify(nil)
	}
}

// delayed reports whether a packet went stale on its way, not by a wrong clock.
func delayed(r *Refusal, sent, now time.Time) bool {
	return r.Reason == string(wire.Stale) && now.Round(0).Sub(sent) > pla.IngressTolerance/3
}

// retryAfter adds jitter, so that those who share a budget take turns.
func retryAfter(r *Refusal) time.Duration {
	least := max(r.retry, 10*time.Millisecond)
	return least + rand.N(least/2)
}

// inbox returns that of a live subscription, or nil.
func (rs *registrations) inbox(subject pla.StreamID) *inbox {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if reg := rs.bySubject[subject]; reg != nil {
		return reg.inbox
	}
	return nil
}

func (rs *registrations) reportGap(gap *wire.Gap) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if reg := rs.bySubject[gap.Subject]; reg != nil && reg.inbox != nil {
		comesLater := reg.fetcher != nil && gap.Cause.Reason == wire.Unavailable && gap.Cause.Temporary
		reg.inbox.addGap(Gap{Events: max(0, gap.Events), Cause: refusalOf(&gap.Cause), Delayed: comesLater})
	}
}

func (rs *registrations) connected() {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.queue, rs.unanswered, rs.notBefore = nil, 0, time.Time{}
	for _, reg := range rs.bySubject {
		// Advertisements wait until they are needed.
		reg.pending = false
		if reg.inbox != nil || reg.group != nil || !reg.settled {
			rs.ask(reg)
		}
	}
	rs.catchingUp = len(rs.queue) > 0
	if !rs.catchingUp {
		rs.notify(nil)
	}
}

func (rs *registrations) disconnected(cause *Refusal) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, reg := range rs.bySubject {
		if !reg.held.IsZero() {
			reg.held = time.Time{}
			reg.inbox.fallBehind()
			reg.group.endRound()
			if reg.inbox != nil && reg.fetcher == nil {
				reg.inbox.addGap(Gap{Cause: cause})
			}
		}
	}
}

func (rs *registrations) end(why error) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.err = why
	for _, reg := range rs.bySubject {
		rs.finish(reg, why)
	}
}
