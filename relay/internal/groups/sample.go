package groups

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/durable"
)

// A member's filter is judged by the samples of its own process, through which the group's events
// need not have passed. So until it is judged, that process reads the logs as a stored subscription would.

// sampleWait is how long a member's first job waits for a sample.
const sampleWait = 5 * time.Second

// unfinished returns a cursor that is before all of the group's jobs. It needs the group's lock.
func (g *group) unfinished() *wire.Cursor {
	from := maps.Clone(g.cursor)
	for j := range g.open {
		if from.passed(j.at) {
			from[j.at.Log] = j.at
		}
	}
	cursor := from.cursor(g.since)
	return &cursor
}

// sample returns once the member is judged, or all that is stored is too little for that.
// It then reads on for as long as that is needed, or until stop.
func (m *Member) sample(ctx context.Context, from wire.Cursor) (stop func()) {
	setup, c, subscriber := &m.service.setup, m.claim, m.worker.Credential()
	if !setup.Gate.Judge(c) {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	s := &sampler{read: make(chan struct{}, 1), caughtUp: make(chan struct{}, 1)}
	var running sync.WaitGroup
	running.Go(func() {
		defer cancel()
		share, release := setup.Subscriptions.Share(subscriber.ID())
		defer release()
		// The member's own claim counts what it is sent, which these events are not.
		claim := &admission.Claim{Kind: c.Kind, Type: c.Type, Filter: c.Filter, Scope: c.Scope, Options: c.Options}
		claim.Options.Stored, claim.Options.MQTT = true, m.topic != ""
		_ = setup.Durable.Follow(ctx, durable.Request{Subscriber: subscriber, Claim: claim, Share: share, From: from, Sink: s, Sample: true}) // the group's own reader reports a failure
	})
	running.Go(func() {
		defer cancel()
		for ctx.Err() == nil && setup.Gate.Judge(c) && !c.Cut() {
			select {
			case <-s.read:
			case <-ctx.Done():
			}
		}
	})
	select {
	case <-s.caughtUp:
	case <-ctx.Done():
	case <-time.After(sampleWait):
	}
	setup.Gate.Judge(c)
	return func() {
		cancel()
		running.Wait()
	}
}

// A sampler is a [durable.Sink] that only tells how far the reading is.
type sampler struct{ read, caughtUp chan struct{} }

func (s *sampler) Pass(wire.Position)                                           { async.Wake(s.read) }
func (s *sampler) CaughtUp()                                                    { async.Wake(s.caughtUp) }
func (*sampler) Deliver(wire.Position, *identity.Credential, []byte, wire.Mark) {}
func (*sampler) Gap(*wire.Refusal, int)                                         {}
func (*sampler) Ended()                                                         {}
func (*sampler) Ready() bool                                                    { return true }
func (*sampler) Await(ctx context.Context) bool                                 { return ctx.Err() == nil }
