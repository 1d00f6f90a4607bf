package session

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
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

func (ss *storedSubscriptions) add(s *session, c *admission.Claim) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if ss.followers == nil {
		ss.followers = map[pla.StreamID]*follower{}
	}
	ss.followers[c.Subject] = &follower{session: s, claim: c, granted: make(chan struct{}, 1)}
}

func (ss *storedSubscriptions) remove(c *admission.Claim) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if f := ss.followers[c.Subject]; f.stop != nil {
		f.stop()
	}
	delete(ss.followers, c.Subject)
}

func (ss *storedSubscriptions) follows(subject pla.StreamID) bool {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return ss.followers[subject] != nil
}

func (s *session) fetch(body []byte) (reject *wire.Refusal) {
	m, err := wire.ParseMessage[wire.Fetch](body)
	if err != nil || m.From != nil && len(m.From.Positions) > wire.MaxPositions {
		return wire.Unexpected(wire.KindFetch)
	}
	ss := &s.stored
	ss.mu.Lock()
	defer ss.mu.Unlock()
	f := ss.followers[m.Subject]
	if f == nil { // it has just ended
		return nil
	}
	f.credit.Add(min(int64(max(0, m.Bytes)), maxCredit-f.credit.Load()))
	async.Wake(f.granted)
	if f.stop == nil && m.From != nil {
		var ctx context.Context
		ctx, f.stop = context.WithCancel(context.Background())
		share, release := s.relay.Subscriptions.Share(s.Credential().ID())
		ss.running.Go(func() {
			defer release()
			if err := s.relay.Durable.Follow(ctx, f.claim, share, *m.From, f); err != nil {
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

func (f *follower) ReadsMarks() bool { return f.session.readsMarks }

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
