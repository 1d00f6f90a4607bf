package session

import (
	"context"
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

// storedSubscriptions are those of a session that read the logs.
type storedSubscriptions struct {
	running sync.WaitGroup

	mu        sync.Mutex
	followers map[pla.StreamID]*follower
}

// A follower serves one stored subscription, as fast as its subscriber fetches.
type follower struct {
	session *session
	claim   *admission.Claim
	stop    context.CancelFunc // nil until the first fetch
	credit  atomic.Int64
	granted chan struct{}
}

func (d *storedSubscriptions) add(s *session, c *admission.Claim) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.followers == nil {
		d.followers = map[pla.StreamID]*follower{}
	}
	d.followers[c.Subject] = &follower{session: s, claim: c, granted: make(chan struct{}, 1)}
}

func (d *storedSubscriptions) remove(c *admission.Claim) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if f := d.followers[c.Subject]; f.stop != nil {
		f.stop()
	}
	delete(d.followers, c.Subject)
}

func (d *storedSubscriptions) follows(subject pla.StreamID) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.followers[subject] != nil
}

func (s *session) fetch(body []byte) (reject *wire.Refusal) {
	m, err := wire.ParseMessage[wire.Fetch](body)
	if err != nil || m.From != nil && len(m.From.Positions) > wire.MaxPositions {
		return wire.Unexpected(wire.KindFetch)
	}
	d := &s.stored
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
		share, release := s.relay.Subscriptions.Share(s.Credential().ID())
		d.running.Go(func() {
			defer release()
			if err := s.relay.Journal.Follow(ctx, f.claim, share, *m.From, f); err != nil {
				s.relay.Monitor.Log.Error("cannot read stored events", "error", err)
				s.End(errUnreadable)
			}
		})
	}
	return nil
}

func (f *follower) Send(frame []byte, publisher *identity.Credential, size int) {
	f.credit.Add(-int64(size))
	f.session.Out.Queue(frame, publisher)
}

func (f *follower) Await(ctx context.Context) bool {
	for {
		var retry <-chan time.Time
		if f.credit.Load() > 0 {
			if f.session.Out.HasRoom() {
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
