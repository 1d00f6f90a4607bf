package durable

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/journal"
)

// discoverEvery is how often a subscription looks for new logs at other relays.
const discoverEvery = 500 * time.Millisecond

var (
	errElsewhere  = wire.Refuse(wire.NotGranted, "the cursor has read a log that this relay neither keeps nor is linked to, and what has entered that since does not come from here")
	errCursorFull = wire.Refuse(wire.TooLarge, "a cursor has room for %d logs, and further ones are not read; start anew with another name and --since, or subscribe to a narrower type", wire.MaxPositions)
)

// A Sink takes a subscription's frames, in order and without loss. It has one caller at a time.
type Sink interface {
	// Send queues a frame, after publisher's credential if that is not nil. It counts for size bytes.
	Send(frame []byte, publisher *identity.Credential, size int)
	// Await returns once the subscriber has asked for more and can take it, or false when ctx ends.
	Await(ctx context.Context) bool
	// ReadsMarks reports whether frames may have marks.
	ReadsMarks() bool
}

// A subscription is the readers of one subscription, one for each log.
type subscription struct {
	claim *admission.Claim
	mu    sync.Mutex // is held to use the sink
	sink  Sink
}

// Follow sends a stored subscription its events from a cursor on, out of this relay's logs
// and those of the mesh, until ctx ends or the store fails. Costly matching is charged to share.
func (j *Service) Follow(ctx context.Context, c *admission.Claim, share *broker.Share, from wire.Cursor, sink Sink) error {
	wanted := entryFilter{
		service: j, eventType: c.Type, cost: c.Filter.Cost() + c.Scope.Cost(), search: c.Filter.SearchCost() + c.Scope.SearchCost(), share: share,
		wanted: func(e event.Event, by *filter.Signer) bool { return c.Scope.Allows(e, by) && c.Filter.Match(e, by) },
	}
	f, started := &subscription{claim: c, sink: sink}, map[wire.LogID]bool{}
	unjudged := j.setup.Gate.Judge(c)
	group, ctx := errgroup.WithContext(ctx)
	placed := map[wire.LogID]bool{} // in the subscriber's cursor, now or once they are read
	for _, p := range from.Positions {
		placed[p.Log] = true
	}
	crowded := sync.OnceFunc(func() { f.lockedGap(errCursorFull) })
	start := func(id wire.LogID, s source) {
		if started[id] {
			return
		}
		r := &reader{subscription: f, source: s, filter: wanted, at: from.In(id), taken: takenSpanOf(&from, id), withheld: map[wire.Mark]int{}}
		ids := []wire.LogID{id}
		if c.Options.Spam == wire.SpamAll || r.taken.from.Event > 0 {
			ids = append(ids, r.taken.from.Log, r.taken.to.Log)
		}
		unplaced := slices.DeleteFunc(slices.Clone(ids), func(id wire.LogID) bool { return placed[id] })
		if len(placed)+len(unplaced) > wire.MaxPositions {
			crowded()
			return
		}
		for _, id := range ids {
			started[id], placed[id] = true, true
		}
		group.Go(func() error { return r.run(ctx) })
	}
	group.Go(func() error {
		for first := true; ; first = false {
			if !j.retains(c.Type) && !j.setup.Mesh.Linked() {
				return fmt.Errorf("the policy no longer retains %s", c.Type)
			}
			for _, l := range j.logsOf(c.Type) {
				start(cursorLogID(j.setup.Mesh.ID(), l.ID), &localSource{journal.Reader{Log: l}})
			}
			for _, remote := range j.setup.Mesh.RemoteLogs() {
				if event.Related(remote.Type, c.Type) {
					start(cursorLogID(remote.Relay, remote.Log), j.newRemoteSource(remote, c, unjudged))
				}
			}
			if first && !j.setup.Mesh.Linked() && slices.ContainsFunc(from.Positions, func(p wire.Position) bool { return !started[p.Log] }) {
				f.lockedGap(errElsewhere)
			}
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(discoverEvery):
			}
		}
	})
	return group.Wait()
}

// lockedGap is gap for a caller that does not hold f.mu.
func (f *subscription) lockedGap(cause *wire.Refusal) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.gap(cause)
}

func (f *subscription) gap(cause *wire.Refusal) {
	f.sink.Send(wire.AppendMessage(nil, wire.KindGap, &wire.Gap{Subject: f.claim.Subject, Cause: *cause}), nil, 0)
}

func (j *Service) retains(eventType string) bool {
	return slices.ContainsFunc(j.setup.Journal.Logs(), func(l *journal.Log) bool { return event.Includes(l.Type, eventType) })
}
