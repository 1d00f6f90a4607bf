package client

import (
	"context"
	crand "crypto/rand"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/internal/chore"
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

// A claim is a subscription or an advertisement, which the relay is asked to hold
// on each connection. Its state belongs to claims.mu.
type claim struct {
	kind      pla.Kind
	subject   pla.StreamID
	eventType string
	text      string
	inbox     *inbox   // of a subscription
	fetcher   *fetcher // of a stored subscription
	implied   bool     // an advertisement that publishing made

	seq     uint64
	asking  bool // queued, or sent and not answered
	asked   time.Time
	held    time.Time // when what the relay holds was signed; zero if it holds nothing
	settled bool      // it has been held or refused at least once
	err     error     // why it is over
}

// claims keeps the relay's idea of this client's claims in step with the client's.
type claims struct {
	wake   chan struct{}
	notify func(*Refusal)

	mu         sync.Mutex
	bySubject  map[pla.StreamID]*claim
	ads        map[string][]*claim // by type
	queue      []*claim            // to be set, or withdrawn if they are over
	fetching   []*claim            // that have a fetch to send
	unanswered int
	notBefore  time.Time
	catchingUp bool // after a reconnection or a temporary refusal
	changed    broadcast
	err        error // why the client is over
}

func newClaims(wake chan struct{}, notify func(*Refusal)) *claims {
	return &claims{wake: wake, notify: notify, bySubject: map[pla.StreamID]*claim{}, ads: map[string][]*claim{}}
}

// open asks the relay to hold c, and waits for the answer.
func (cs *claims) open(ctx context.Context, c *claim, interrupted func(context.Context) error) error {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.err != nil {
		return cs.err
	}
	if c.kind == pla.KindAdvertisement {
		cs.dropImplied(c.eventType)
	}
	cs.add(c)
	for !c.settled && ctx.Err() == nil {
		changed := cs.changed.next()
		cs.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		cs.mu.Lock()
	}
	if !c.settled {
		cs.withdraw(c, interrupted(ctx))
	}
	if c.err != nil {
		cs.forgetAd(c)
	}
	return c.err
}

func (cs *claims) add(c *claim) {
	crand.Read(c.subject[:])
	cs.bySubject[c.subject] = c
	if c.kind == pla.KindAdvertisement {
		cs.ads[c.eventType] = append(cs.ads[c.eventType], c)
	}
	cs.ask(c)
}

func (cs *claims) ask(c *claim) {
	if !c.asking {
		c.asking = true
		cs.queue = append(cs.queue, c)
		chore.Nudge(cs.wake)
	}
}

func (cs *claims) close(c *claim) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.withdraw(c, ErrClosed)
}

func (cs *claims) withdraw(c *claim, why error) {
	if c.err != nil {
		return
	}
	cs.finish(c, why)
	if c.seq > 0 && !slices.Contains(cs.queue, c) {
		cs.queue = append(cs.queue, c)
		chore.Nudge(cs.wake)
	}
}

// finish ends a claim here. An advertisement stays listed, to say why its events fail.
func (cs *claims) finish(c *claim, why error) {
	c.err, c.settled = why, true
	delete(cs.bySubject, c.subject)
	c.inbox.end(why)
	cs.changed.raise()
}

// send signs the claims that are due, and returns when to call it again.
func (cs *claims) send(now time.Time, s *sender) (due time.Time) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	s.out = cs.appendFetches(s.out)
	if len(cs.queue) > 0 && now.Before(cs.notBefore) {
		return cs.notBefore
	}
	for len(cs.queue) > 0 && cs.unanswered < maxUnanswered {
		c := cs.queue[0]
		cs.queue[0], cs.queue = nil, cs.queue[1:]
		body, life := append([]byte{wire.OpSet}, c.text...), subscriptionLife
		if c.err != nil {
			body = []byte{wire.OpWithdraw}
		} else if c.fetcher != nil {
			body[0] = wire.OpFollow
		}
		if c.kind == pla.KindAdvertisement {
			life = advertisementLife
		}
		c.seq++
		c.asked = now
		cs.unanswered++
		s.leaves = append(s.leaves[:0], body)
		s.sign(wire.KindState, nil, pla.Header{Kind: c.kind, Type: c.eventType, Stream: c.subject, First: c.seq, Time: now, Expiry: now.Add(life)})
	}
	return time.Time{}
}

func (cs *claims) answered(now time.Time, result *wire.Result) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.unanswered = max(0, cs.unanswered-1)
	chore.Nudge(cs.wake)
	defer func() {
		if cs.catchingUp && len(cs.queue)+cs.unanswered == 0 {
			cs.catchingUp = false
			cs.notify(nil)
		}
	}()
	c := cs.bySubject[result.Subject]
	if c == nil || c.seq != result.Seq {
		return
	}
	c.asking = false
	if result.Refusal == nil {
		c.held, c.settled = c.asked, true
		if c.fetcher != nil {
			cs.held(c, result.Stamp)
		}
		cs.changed.raise()
		return
	}
	r := refusalOf(result.Refusal)
	if c.settled && r.Reason == string(wire.TooLarge) {
		// The relay may not yet have noticed the end of the connection that held it.
		r.Temporary, r.retry = true, 2*time.Second
	}
	if !r.Temporary && !delayed(r, c.asked, now) {
		cs.finish(c, r)
		return
	}
	cs.notBefore, cs.catchingUp = now.Add(retryAfter(r)), true
	cs.ask(c)
	cs.notify(r)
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
func (cs *claims) inbox(subject pla.StreamID) *inbox {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if c := cs.bySubject[subject]; c != nil {
		return c.inbox
	}
	return nil
}

func (cs *claims) connected() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.queue, cs.unanswered, cs.notBefore = nil, 0, time.Time{}
	for _, c := range cs.bySubject {
		// Advertisements wait until they are needed.
		c.asking = false
		if c.inbox != nil || !c.settled {
			cs.ask(c)
		}
	}
	cs.catchingUp = len(cs.queue) > 0
	if !cs.catchingUp {
		cs.notify(nil)
	}
}

func (cs *claims) disconnected(cause *Refusal) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for _, c := range cs.bySubject {
		if !c.held.IsZero() {
			c.held = time.Time{}
			if c.fetcher == nil {
				c.inbox.addGap(0, cause)
			}
		}
	}
}

func (cs *claims) end(why error) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.err = why
	for _, c := range cs.bySubject {
		cs.finish(c, why)
	}
}
