package durable

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/hint"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
)

// reviewSpacing keeps frequent changes, which another relay can cause, from taking a subscription's time.
const reviewSpacing = 20 * time.Millisecond

// ErrNotRetained ends a subscription that has read all that was stored of a type which is no longer retained.
var ErrNotRetained = errors.New("the type is no longer retained")

// ErrUnreadable is what a subscriber is told when the store fails.
var ErrUnreadable = wire.Defer(wire.Unavailable, time.Second, "the relay cannot read its stored events; its log says why")

// A Sink takes what a subscription is sent, in order and without loss. Only Await may wait.
// Ready and Await may be called at any time, but Await by one caller at a time, as are the others.
type Sink interface {
	// Deliver sends a packet whose leaf 0 is at a position. It may not keep the packet.
	Deliver(at wire.Position, publisher *identity.Credential, packet []byte, mark wire.Mark)
	// Pass says that all before a position has been sent. A delivery may wait for the next one.
	Pass(wire.Position)
	Gap(cause *wire.Refusal, events int)
	// CaughtUp says that all has been sent that was within reach when the subscription began.
	CaughtUp()
	// Ended says that all has been sent that is within reach, up to the request's Until.
	Ended()
	// Ready reports whether the subscriber has asked for more, and can take it.
	Ready() bool
	// Await returns once it is ready, or false when ctx ends.
	Await(ctx context.Context) bool
}

// A Request is a stored subscription that has been admitted.
type Request struct {
	Subscriber *identity.Credential
	Claim      *admission.Claim
	Share      *broker.Share // pays for costly matching
	From       wire.Cursor
	Until      int64        // the last stamp to read, or 0
	Current    wire.Current // asks for the current values first, if the claim is for those
	Sink       Sink
	// Sample has other relays' logs sampled for the gate, although this claim does not wait to be judged.
	Sample bool
	// Survey, if set, is shown the events within the grant that are stamped up to SurveyUntil.
	Survey      *hint.Survey
	SurveyUntil int64
}

// A subscription is what the readers of one request share.
type subscription struct {
	service      *Service
	subscriber   *identity.Credential
	claim        *admission.Claim
	logType      string   // that of the claim, or the name of its values' log
	logTypes     []string // the same, and for MQTT the claim's part of the QoS logs
	share        *broker.Share
	survey       *hint.Survey
	surveyUntil  int64
	cost, search int   // of matching, as [broker.Costly] takes them
	until        int64 // the last stamp to read, or endless
	turn         chan struct{}
	coverFilters func() []string
	unjudged     atomic.Bool // the gate has had too little traffic to go by
	samples      bool        // it stays unjudged, for the sake of another claim

	ctx      context.Context
	fail     context.CancelCauseFunc
	running  sync.WaitGroup
	wake     chan struct{} // a reader has reached its goal
	awaiting sync.Mutex

	mu    sync.Mutex // is held to send
	sink  Sink
	ended bool
}

func (s *Service) newSubscription(ctx context.Context, r Request) (_ *subscription, release func()) {
	c := r.Claim
	sub := &subscription{
		service: s, subscriber: r.Subscriber, claim: c, share: r.Share, survey: r.Survey, surveyUntil: r.SurveyUntil, sink: r.Sink, wake: make(chan struct{}, 1),
		until: cmp.Or(r.Until, endless), cost: c.Filter.Cost() + c.Scope.Cost(), search: c.Filter.SearchCost() + c.Scope.SearchCost(),
		coverFilters: sync.OnceValue(func() []string { return coverFilters(s.setup.Policy.Load(), c) }),
	}
	sub.ctx, sub.fail = context.WithCancelCause(ctx)
	sub.turn, release = s.queue(queueKey{holder: r.Subscriber.ID()}, 1)
	return sub, release
}

func (sub *subscription) chooseLogs() {
	switch c := sub.claim; {
	case !c.Options.Current:
		sub.logType = c.Type
	case sub.service.setup.Values.For(c.Type) == nil && sub.service.retainedTable(c.Type) != nil:
		sub.logType = policies.OfRetained.Log(c.Type)
	default:
		sub.logType = policies.ValuesLog(c.Type)
	}
	sub.logTypes = []string{sub.logType}
	if sub.claim.Options.MQTT {
		sub.logTypes = append(sub.logTypes, policies.OfQoS.Log(sub.claim.Type))
	}
}

// Follow sends a stored subscription its events, out of this relay's logs and those of the mesh,
// until ctx ends. It fails if the store does, or with [ErrNotRetained] unless it is for MQTT.
func (s *Service) Follow(ctx context.Context, r Request) error {
	c := r.Claim
	sub, release := s.newSubscription(ctx, r)
	defer release()
	sub.chooseLogs()
	sub.samples = r.Sample
	sub.unjudged.Store(r.Sample || s.setup.Gate.Judge(c))
	s.subscriptions.Add(1)
	defer func() {
		if s.subscriptions.Add(-1) <= 1 {
			s.cache.clear()
		}
	}()
	logs := newLogSet(sub, r.From)
	defer logs.close()
	if c.Options.Current && r.Current != "" {
		err := logs.sendValues(r.Current == wire.CurrentOnly)
		if ctx.Err() != nil {
			return nil
		} else if err != nil || r.Current == wire.CurrentOnly {
			return err
		}
	}
	for again := true; again; again = async.Sleep(sub.ctx, reviewSpacing) {
		changed := s.changed.Next()
		due := async.At(logs.review(time.Now()))
		select {
		case <-sub.ctx.Done():
		case <-changed:
		case <-sub.wake:
		case <-due:
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(sub.ctx)
}

// locked calls send with the sink to itself, unless the subscription has ended.
func (sub *subscription) locked(send func()) {
	sub.mu.Lock()
	defer sub.mu.Unlock()
	if !sub.ended {
		send()
	}
}

func (sub *subscription) awaitRoom(ctx context.Context) bool {
	sub.awaiting.Lock()
	defer sub.awaiting.Unlock()
	return sub.sink.Await(ctx)
}

// end returns once nothing more is sent, and no reader has a goroutine.
func (sub *subscription) end() {
	sub.locked(func() { sub.ended = true })
	sub.fail(nil)
	sub.running.Wait()
}
