package session

import (
	"context"
	"errors"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/groups"
)

// join makes a stored subscription that has not begun a member of a group.
func (s *session) join(body []byte) (reject *wire.Refusal) {
	m, err := wire.ParseMessage[wire.Join](body)
	if err != nil {
		return s.unexpected(wire.KindJoin)
	}
	ss := &s.stored
	ss.mu.Lock()
	defer ss.mu.Unlock()
	f := ss.followers[m.Subject]
	if f == nil || f.stop != nil { // it has just ended, or has begun
		return nil
	}
	if f.claim.Options.Current {
		return s.unexpected(wire.KindJoin)
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	f.stop = func() { cancel(s.whyLeft()) }
	member := s.relay.Groups.NewMember(worker{s}, f.claim, m)
	f.member = member
	ss.running.Go(func() { member.Run(ctx) })
	return nil
}

// whyLeft returns nil if the worker has withdrawn, or the relay has ended its connection.
func (s *session) whyLeft() error {
	if _, refused := errors.AsType[*wire.Refusal](s.Cause()); refused || s.Cause() == nil {
		return nil
	}
	return groups.ErrDied
}

// progress reports whether a job has paid for the frame.
func (s *session) progress(body []byte) (paid bool, reject *wire.Refusal) {
	m, err := wire.ParseMessage[wire.Progress](body)
	if err != nil || len(m.Outcomes) > wire.MaxOutcomes {
		return false, s.unexpected(wire.KindProgress)
	}
	var member *groups.Member
	s.stored.mu.Lock()
	if f := s.stored.followers[m.Subject]; f != nil {
		member = f.member
	}
	s.stored.mu.Unlock()
	return member != nil && member.Report(m), nil
}

func (s *session) unexpected(kind wire.Kind) *wire.Refusal {
	reject := wire.Unexpected(kind)
	s.peer.Report(reject)
	return reject
}

// A worker is a session as a [groups.Worker].
type worker struct{ *session }

func (w worker) Job(job *wire.Job, publisher *identity.Credential) {
	w.Out.Queue(job.Append(nil), publisher)
}

func (w worker) News(news *wire.News) { w.Out.Queue(wire.AppendMessage(nil, wire.KindNews, news), nil) }

func (w worker) Await(ctx context.Context) bool {
	for ctx.Err() == nil && !w.Out.HasRoom() {
		async.Sleep(ctx, 2*time.Millisecond)
	}
	return ctx.Err() == nil
}
