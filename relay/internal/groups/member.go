package groups

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
)

const (
	firstRetry, maxRetry = 50 * time.Millisecond, time.Second
	// patience is how long a group may be out of reach before its member is told.
	patience = 2 * time.Second
	// freeReports is how many of a member's reports each job pays for.
	freeReports = 3
)

// ErrDied is the cause with which to end [Member.Run] when the worker has gone without a word.
// The jobs that it holds have then failed.
var ErrDied = errors.New("the worker has gone")

// A Worker is a member's connection, in any protocol. One goroutine calls its methods, of which only Await may wait.
type Worker interface {
	Credential() *identity.Credential
	Job(job *wire.Job, publisher *identity.Credential)
	News(*wire.News)
	// Await returns once the worker has room for more, or false when ctx ends.
	Await(ctx context.Context) bool
}

// A Member joins a worker to its group's home, again whenever the way there breaks.
type Member struct {
	service *Service
	worker  Worker
	claim   *admission.Claim
	join    wire.Join
	text    string                 // of the worker's filter
	topic   string                 // the filter of a shared subscription
	key     atomic.Pointer[string] // of its group, once that is known
	filter  string                 // the worker's, or the group's words for the same
	round   atomic.Pointer[round]  // nil between rounds
	free    atomic.Int64
}

type round struct {
	number uint64
	line   *line
}

// NewMember is for a stored subscription that has been admitted.
func (s *Service) NewMember(w Worker, claim *admission.Claim, join *wire.Join) *Member {
	return &Member{service: s, worker: w, claim: claim, join: *join, text: claim.Text(), filter: claim.Text()}
}

// Report passes on what the worker says, unless that is of an earlier round. It never waits, and
// reports whether a job has paid for the work.
func (m *Member) Report(p *wire.Progress) (paid bool) {
	if r := m.round.Load(); r != nil && r.number == p.Round {
		r.line.send(&message{Progress: p})
	}
	return m.free.Load() > 0 && m.free.Add(-1) >= 0
}

// Run serves the worker until ctx ends, or it has been refused for good.
func (m *Member) Run(ctx context.Context) {
	m.service.setup.Gate.Judge(m.claim)
	backoff, since, told := async.Backoff{First: firstRetry, Max: maxRetry}, time.Now(), false
	for doubt := false; ; {
		joined, r := m.serveRound(ctx, doubt)
		if ctx.Err() != nil {
			return
		}
		if joined && r != errUnknownPublisher {
			backoff.Reset()
			since, told = time.Now(), false
		}
		if !r.Temporary || !told && time.Since(since) >= patience {
			m.worker.News(&wire.News{Subject: m.claim.Subject, Refusal: r})
			told = true
		}
		if !r.Temporary || !backoff.Wait(ctx, r.Retry()) {
			return
		}
		doubt = !joined
	}
}

// serveRound returns why the round is over, or did not begin.
func (m *Member) serveRound(ctx context.Context, doubt bool) (joined bool, _ *wire.Refusal) {
	s, caller := m.service, m.worker.Credential()
	if r := m.join.Check(); r != nil {
		return false, r
	}
	ref, _ := refer(caller, m.join.Name) // the name has been checked
	if ref.Key != "" {
		m.key.Store(&ref.Key)
	}
	join := m.join
	q := request{Caller: caller.String(), Group: ref, Join: &join, Type: m.claim.Type, Filter: m.filter, Topic: m.topic, Spam: m.claim.Options.Spam, Doubt: doubt}
	e, r := s.locate(ctx, q)
	if r != nil {
		return false, r
	}
	l := s.dial(route{e.Home, m.claim.Type})
	if l == nil {
		return false, errHomeAway(e)
	}
	stopSampling := func() {}
	defer func() {
		stopSampling()
		m.round.Store(nil)
		l.close(errors.Is(context.Cause(ctx), ErrDied))
	}()
	q.Method, q.Group.Key, q.Filter = methodJoin, e.Key, digest(q.Filter)
	q.Topic = topicDigest(q.Topic)
	l.send(&message{Request: &q})
	for next := l.next(ctx); next != nil && m.worker.Await(ctx); next = l.next(ctx) {
		switch {
		case next.Reply != nil && next.Reply.Filter != m.filter && sameFilter(next.Reply.Filter, m.text):
			m.filter = next.Reply.Filter
			return joined, errReworded
		case next.Reply != nil && next.Reply.Refusal != nil:
			return joined, next.Reply.Refusal
		case next.Reply != nil && !joined:
			joined = true
			m.key.Store(&e.Key)
			stopSampling = m.sample(ctx, *cmp.Or(next.Reply.From, new(wire.Cursor)))
			if m.claim.Cut() {
				<-ctx.Done() // its connection ends the subscription, and says why
				return joined, errMoved
			}
			m.beginRound(l)
		case next.Job != nil:
			if !m.passOn(ctx, next.Job) {
				return joined, errUnknownPublisher
			}
		case next.News != nil:
			next.News.Subject = m.claim.Subject
			m.worker.News(next.News)
		}
	}
	return joined, errHomeAway(e)
}

var errReworded = wire.Defer(wire.Unavailable, 0, "the group has the same filter in other words, and the relay is joining it with those")

func sameFilter(a, b string) bool {
	if a == "" || b == "" {
		return false
	}
	f, errA := filter.Parse(a)
	g, errB := filter.Parse(b)
	return errA == nil && errB == nil && f.Covers(g) && g.Covers(f)
}

var errUnknownPublisher = wire.Defer(wire.Unavailable, time.Second, "this relay does not trust the publisher of a job that the group's home does; see `weir trust list` at both")

func (m *Member) beginRound(l *line) {
	m.join.Attempts, m.join.Members = 0, nil // or joining again would undo a later change
	r := &round{m.service.serial.Add(1), l}
	m.round.Store(r)
	m.worker.News(&wire.News{Subject: m.claim.Subject, Round: r.number})
}

// passOn has a job wait while the member's filter is judged, as any stored event does.
func (m *Member) passOn(ctx context.Context, h *handout) bool {
	if h.publisher == nil {
		h.publisher = m.service.setup.Authority.Verify(h.Chain)
	}
	if m.claim.MustWait(h.Job.Mark, 1) {
		m.claim.AwaitJudgement(ctx)
	}
	if h.publisher == nil || m.claim.Cut() || ctx.Err() != nil {
		return false
	}
	m.free.Add(freeReports)
	h.Job.Subject = m.claim.Subject
	m.worker.Job(&h.Job, h.publisher)
	return true
}

// locate asks this relay's server where a group is.
func (s *Service) locate(ctx context.Context, q request) (*entry, *wire.Refusal) {
	q.Method = methodLocate
	a := cmp.Or(s.ask(ctx, s.controlRoute(s.setup.Mesh.ID()), &q), &reply{Refusal: errNoServer})
	if a.Refusal != nil || len(a.Entries) != 1 {
		return nil, cmp.Or(a.Refusal, q.Group.unknown())
	}
	return &a.Entries[0], nil
}
