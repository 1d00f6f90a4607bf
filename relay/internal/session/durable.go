package session

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/chore"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
)

// maxCredit bounds what a subscriber can have asked for and not yet been sent.
const maxCredit = 64 << 20

var errUnreadable = wire.Defer(wire.Unavailable, time.Second, "the relay cannot read its stored events; its log says why")

// durable is a session's share in the journal.
type durable struct {
	acks    atomic.Int32 // that wait for the disk
	failed  bool         // one could not be sent; it belongs to the journal's writer
	running sync.WaitGroup

	mu        sync.Mutex
	followers map[pla.StreamID]*follower
}

// ackWhenStored sends an ack after the events of its burst, and of all before, are on disk.
func (s *session) ackWhenStored(b *admission.Burst, frame []byte) {
	d := &s.durable
	frame = slices.Clone(frame)
	d.acks.Add(1)
	d.running.Add(1)
	s.server.Journal.Append(b, func(failure *wire.Refusal) {
		defer d.running.Done()
		// After a failure the count never falls to 0, so no later ack goes out of turn.
		if d.failed = d.failed || failure != nil; !d.failed {
			s.out.Control(frame)
			d.acks.Add(-1)
		} else if failure != nil {
			s.End(failure) // the client sends the events again, on another connection
		}
	})
}

// A follower serves one stored subscription, as fast as its subscriber fetches.
type follower struct {
	session *session
	claim   *admission.Claim
	stop    context.CancelFunc // nil until the first fetch
	credit  atomic.Int64
	granted chan struct{}
}

func (d *durable) add(s *session, c *admission.Claim) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.followers == nil {
		d.followers = map[pla.StreamID]*follower{}
	}
	d.followers[c.Subject] = &follower{session: s, claim: c, granted: make(chan struct{}, 1)}
}

func (d *durable) remove(c *admission.Claim) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if f := d.followers[c.Subject]; f.stop != nil {
		f.stop()
	}
	delete(d.followers, c.Subject)
}

func (d *durable) follows(subject pla.StreamID) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.followers[subject] != nil
}

func (s *session) fetch(body []byte) (reject *wire.Refusal) {
	m, err := wire.ParseMessage[wire.Fetch](body)
	if err != nil || m.From != nil && len(m.From.Positions) > wire.MaxPositions {
		return wire.Unexpected(wire.KindFetch)
	}
	d := &s.durable
	d.mu.Lock()
	defer d.mu.Unlock()
	f := d.followers[m.Subject]
	if f == nil { // it has just ended
		return nil
	}
	f.credit.Add(min(int64(max(0, m.Bytes)), maxCredit-f.credit.Load()))
	chore.Nudge(f.granted)
	if f.stop == nil && m.From != nil {
		var ctx context.Context
		ctx, f.stop = context.WithCancel(context.Background())
		d.running.Go(func() {
			if err := s.server.Journal.Follow(ctx, f.claim, *m.From, f); err != nil {
				s.server.Monitor.Log.Error("cannot read stored events", "error", err)
				s.End(errUnreadable)
			}
		})
	}
	return nil
}

func (f *follower) Send(frame []byte, publisher *identity.Credential, size int) {
	f.credit.Add(-int64(size))
	f.session.out.Queue(frame, publisher)
}

func (f *follower) Await(ctx context.Context) bool {
	for {
		var retry <-chan time.Time
		if f.credit.Load() > 0 {
			if f.session.out.HasRoom() {
				return ctx.Err() == nil
			}
			retry = time.After(2 * time.Millisecond)
		}
		select {
		case <-ctx.Done():
			return false
		case <-f.granted:
		case <-retry:
		}
	}
}
