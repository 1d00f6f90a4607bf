package session

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/durable"
	"github.com/weir-relay/weir/relay/internal/groups"
)

// maxCredit bounds what a subscriber can have asked for and not yet been sent.
const maxCredit = 64 << 20

var errNotRetained = wire.Defer(wire.Unavailable, 0, "a type that this client follows is no longer retained")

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
	member  *groups.Member // if it has joined a group, in place of fetching

	// A delivery waits for the frame after it, so that a batch's last one shares a write with its end.
	waiting   []byte
	publisher *identity.Credential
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
		request := durable.Request{Subscriber: s.Credential(), Claim: f.claim, Share: share, From: *m.From, Until: m.Until, Current: m.Current, Sink: f}
		request.Survey = s.startProbe(f.claim, m.Until == 0 || m.Until > time.Now().UnixNano())
		if request.Survey != nil {
			request.SurveyUntil = s.relay.Durable.Stamp(time.Now()) // later events come to the probe
		}
		ss.running.Go(func() {
			defer release()
			err := s.relay.Durable.Follow(ctx, request)
			if errors.Is(err, durable.ErrNotRetained) {
				s.End(errNotRetained) // the client connects again, and is then refused this subscription alone
			} else if err != nil {
				s.relay.Monitor.Log.Error("cannot read stored events", "error", err)
				s.End(durable.ErrUnreadable)
			}
		})
	}
	return nil
}

// These make a follower a durable.Sink.

func (f *follower) Deliver(at wire.Position, publisher *identity.Credential, packet []byte, mark wire.Mark) {
	f.flush()
	if !f.session.readsMarks {
		mark = 0
		if mayMisreadStored(f.claim.Filter, packet) {
			f.Gap(errMisread, 0)
		}
	}
	f.waiting, f.publisher = make([]byte, 0, len(packet)+wire.StoredOverhead), publisher
	f.add(wire.Stored{Position: at, Packet: packet, Mark: mark})
}

func (f *follower) Pass(at wire.Position) {
	f.add(wire.Stored{Position: at})
	f.flush()
}

func (f *follower) Gap(cause *wire.Refusal, events int) {
	f.waiting = wire.AppendMessage(f.waiting, wire.KindGap, &wire.Gap{Subject: f.claim.Subject, Events: events, Cause: *cause})
	f.flush()
}

func (f *follower) CaughtUp() { f.signal(wire.KindCaughtUp) }

func (f *follower) Ended() { f.signal(wire.KindEnded) }

func (f *follower) signal(kind wire.Kind) {
	f.waiting = wire.AppendFrame(f.waiting, kind, f.claim.Subject[:])
	f.flush()
}

func (f *follower) add(frame wire.Stored) {
	frame.Subject = f.claim.Subject
	f.waiting = frame.Append(f.waiting)
	f.credit.Add(-int64(wire.StoredOverhead + len(frame.Packet)))
}

func (f *follower) flush() {
	if f.waiting != nil {
		f.session.Out.Queue(f.waiting, f.publisher)
		f.waiting, f.publisher = nil, nil
	}
}

func (f *follower) Ready() bool { return f.credit.Load() > 0 && f.session.Out.HasRoom() }

func (f *follower) Await(ctx context.Context) bool {
	for ctx.Err() == nil && !f.Ready() {
		var retry <-chan time.Time
		if f.credit.Load() > 0 {
			retry = time.After(2 * time.Millisecond)
		}
		select {
		case <-ctx.Done():
		case <-f.granted:
		case <-retry:
		}
	}
	return ctx.Err() == nil
}
