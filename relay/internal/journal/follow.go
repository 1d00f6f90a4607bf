package journal

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
)

// surveyEvery is how often a subscription looks for new logs at other relays.
const surveyEvery = 500 * time.Millisecond

var (
	errElsewhere = wire.Refuse(wire.NotGranted, "the cursor has read a log that this relay neither keeps nor is linked to, and what has entered that since does not come from here")
	errCrowded   = wire.Refuse(wire.TooLarge, "a cursor has room for %d logs, and further ones are not read; start anew with another name and --since, or subscribe to a narrower type", wire.MaxPositions)
)

// A Sink takes a subscription's frames, in order and without loss. It has one caller at a time.
type Sink interface {
	// Send queues a frame, after publisher's credential if that is not nil. It counts for size bytes.
	Send(frame []byte, publisher *identity.Credential, size int)
	// Await returns once the subscriber has asked for more and can take it, or false when ctx ends.
	Await(ctx context.Context) bool
}

// A following is the readers of one subscription, one for each log.
type following struct {
	claim *admission.Claim
	mu    sync.Mutex // is held to use the sink
	sink  Sink
}

// Follow sends a stored subscription its events from a cursor on, out of this relay's logs
// and those of the mesh, until ctx ends or the store fails.
func (j *Journal) Follow(ctx context.Context, c *admission.Claim, from wire.Cursor, sink Sink) error {
	f, started := &following{claim: c, sink: sink}, map[wire.LogID]bool{}
	group, ctx := errgroup.WithContext(ctx)
	placed := map[wire.LogID]bool{} // in the subscriber's cursor, now or once they are read
	for _, p := range from.Positions {
		placed[p.Log] = true
	}
	crowded := sync.OnceFunc(func() { f.tell(errCrowded) })
	start := func(id wire.LogID, s source) {
		switch {
		case started[id]:
		case !placed[id] && len(placed) >= wire.MaxPositions:
			crowded()
		default:
			started[id], placed[id] = true, true
			r := &reader{following: f, journal: j, source: s, at: from.In(id)}
			group.Go(func() error { return r.run(ctx) })
		}
	}
	group.Go(func() error {
		for first := true; ; first = false {
			own := j.logs.Load()
			if !own.retains(c.Type) && !j.setup.Mesh.Linked() {
				return fmt.Errorf("the policy no longer retains %s", c.Type)
			}
			for _, l := range own.of(c.Type) {
				start(qualify(j.setup.Mesh.ID(), l.id), &local{log: l})
			}
			for _, a := range j.setup.Mesh.RemoteLogs() {
				if event.Related(a.Type, c.Type) {
					start(qualify(a.Relay, a.Log), &remote{journal: j, archive: a, claim: c})
				}
			}
			if first && !j.setup.Mesh.Linked() && slices.ContainsFunc(from.Positions, func(p wire.Position) bool { return !started[p.Log] }) {
				f.tell(errElsewhere)
			}
			select {
			case <-ctx.Done():
				return nil
			case <-own.changed:
			case <-time.After(surveyEvery):
			}
		}
	})
	return group.Wait()
}

// tell is gap for one who does not hold f.mu.
func (f *following) tell(cause *wire.Refusal) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.gap(cause)
}

func (f *following) gap(cause *wire.Refusal) {
	f.sink.Send(wire.AppendMessage(nil, wire.KindGap, &wire.Gap{Subject: f.claim.Subject, Cause: *cause}), nil, 0)
}

func (ls *logs) retains(eventType string) bool {
	return slices.ContainsFunc(ls.current, func(l *typeLog) bool { return event.Includes(l.name, eventType) })
}
