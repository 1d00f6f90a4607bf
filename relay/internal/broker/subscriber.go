package broker

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

// reportEvery is how often the operator hears of one subscriber's lost events.
const reportEvery = 100 * time.Millisecond

var errOverflow = wire.Defer(wire.SlowConsumer, 0, "the subscriber's queue is full, so it loses events until it has read half of it")

// A Subscriber is a client's connection, as far as it subscribes. Its methods must be safe for
// concurrent use. Deliver, Withhold and Gap may not block, since publishers call them.
type Subscriber interface {
	// Credential says whose share of matching its subscriptions use.
	Credential() *identity.Credential
	// Deliver reports false if it has no room, in which case it must tell its client of a gap.
	// It may not keep m.
	Deliver(m *Match) bool
	// Withhold says how many events a subscription has matched, and does not take for their mark.
	Withhold(subject pla.StreamID, mark wire.Mark, events int)
	// Gap says that a subscription may have missed an unknown number of events.
	Gap(subject pla.StreamID, cause *wire.Refusal)
	// ReportLoss tells the operator of lost events, whose number is 0 if it is not known.
	ReportLoss(cause *wire.Refusal, events int)
}

// A subscription is a claim, with its type, filter and options, in a table.
type subscription struct {
	*admission.Claim
	feed   *tableFeed
	tenant *tenant
	slot   int // in its family
	place  int // in tenant.subs
	size   int // of its filter
	cost   int // of matching one event, as [filter.Filter.Cost]
	search int // what each [filter.SearchLength] of an event adds to that
	charge int // the part of cost that counts against its tenant's allowance

	wholeType bool   // is within its grant
	since     uint64 // the number of the first of its worker's packets that it gets

	mu    sync.Mutex // is held to deliver, so that nothing follows the end
	ended atomic.Bool
	// These wait for the subscription to be judged, and belong to mu.
	waiting      []waitingMatch
	waitingBytes int64
}

// lengthCost is what the length of an event adds to the cost of matching it.
func (s *subscription) lengthCost(e event.Event) int {
	return s.search * (len(e.Bytes()) / filter.SearchLength)
}

// takes tries the grant first, so that the filter's time says nothing of events outside it.
func (s *subscription) takes(e event.Event, by *filter.Signer) bool {
	return (s.wholeType || s.Scope.Allows(e, by)) && s.Filter.Match(e, by)
}

func (s *subscription) deliver(m *Match) {
	s.mu.Lock()
	defer s.mu.Unlock()
	waits := s.MustWait(m.Burst.Mark, m.Events) || len(s.waiting) > 0
	if !waits || s.ended.Load() || !s.wait(m) {
		s.handOver(m)
	}
}

// handOver needs s.mu.
func (s *subscription) handOver(m *Match) {
	switch mark := m.Burst.Mark; {
	case s.ended.Load():
	case !s.Options.Spam.Takes(mark):
		s.feed.to.Withhold(s.Subject, mark, m.Events)
	case !s.feed.to.Deliver(m):
		s.feed.countLoss(m.Events)
	}
}

func (s *subscription) gap(cause *wire.Refusal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ended.Load() {
		s.feed.to.Gap(s.Subject, cause)
	}
}

func (s *subscription) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.waiting) > 0 && !s.Cut() {
		s.feed.to.Gap(s.Subject, errUnjudged)
	}
	s.ended.Store(true)
}

// A tableFeed is one source's [Feed] to the table.
type tableFeed struct {
	table *Table
	to    Subscriber
	subs  map[*admission.Claim]*subscription
	lost  atomic.Int64 // events that the operator has yet to hear of

	// The publisher that the table was last told of, and when to remind it.
}

// Open makes a Table a [Sink].
func (t *Table) Open(source Source) Feed { return &tableFeed{table: t, to: source.Subscriber} }

func (f *tableFeed) Route(c *admission.Claim) {
	if c.Kind != pla.KindSubscription {
		return
	}
	s := &subscription{Claim: c, feed: f, size: c.Filter.Size(), cost: c.Filter.Cost() + c.Scope.Cost(), search: c.Filter.SearchCost() + c.Scope.SearchCost()}
	s.charge, s.wholeType = s.cost, c.Scope.Cost() == 0 && c.Scope.Covers(nil)
	if len(f.subs) == 0 {
		s.charge = max(0, s.cost-ConnectionAllowance)
		f.subs = map[*admission.Claim]*subscription{}
	}
	f.subs[c] = s
	f.table.add(s)
}

func (f *tableFeed) Unroute(c *admission.Claim) {
	if s := f.subs[c]; s != nil {
		delete(f.subs, c)
		f.table.remove(s)
	}
}

func (f *tableFeed) Publish(b *admission.Burst, frame *outbox.Buffer) {
	f.table.publish(b, frame)
}

func (f *tableFeed) Congested() bool { return false }

// countLoss leaves the logs and counters, whose locks all share, to another goroutine than the publisher's.
func (f *tableFeed) countLoss(events int) {
	if f.lost.Add(int64(events)) == int64(events) {
		f.table.running.Go(f.reportLosses)
	}
}

func (f *tableFeed) reportLosses() {
	for lost := f.lost.Load(); lost > 0; lost = f.lost.Add(-lost) {
		f.to.ReportLoss(errOverflow, int(lost))
		async.Sleep(f.table.open, reportEvery)
	}
}
