package broker_test

import (
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

// A fixture is a table with one publisher.
type fixture struct {
	*broker.Table
	t         *testing.T
	org       *tb.Organisation
	quota     outbox.Quota
	publisher *identity.Identity
	feed      broker.Feed
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, org: tb.NewOrganisation(t)}
	f.quota.Set(64<<20, 1<<30)
	f.Table = broker.NewTable(async.NewPointer(policies.Default()), &f.quota, prometheus.NewCounter(prometheus.CounterOpts{Name: "admitted"}))
	t.Cleanup(f.Close)
	f.publisher, f.feed = f.org.Issue("publisher", tb.Publish("*")), f.Open(broker.Source{Origin: broker.FromLink})
	return f
}

// burst returns an admitted packet, and the frame that holds it.
func (f *fixture) burst(eventType string, events ...event.Event) (*admission.Burst, *outbox.Buffer) {
	id, b := f.publisher, new(admission.Burst)
	frame := outbox.BufferOf(rawclient.Sign(id.Key, rawclient.Header(id, identity.ID{}, eventType), events...))
	if !b.ParseAdmitted(frame.B, id.Credential, f.key()) {
		f.t.Error("the packet does not verify")
	}
	return b, frame
}

func (f *fixture) key() *pla.PublicKey {
	key, err := pla.NewPublicKey(f.publisher.Credential.Key())
	tb.Check(f.t, err)
	return key
}

func (f *fixture) publish(eventType string, events ...event.Event) {
	f.publishTo(f.feed, eventType, events...)
}

// publishTo spoils the frame afterwards unless the table has kept it, as the next packet would.
func (f *fixture) publishTo(feed broker.Feed, eventType string, events ...event.Event) {
	b, frame := f.burst(eventType, events...)
	feed.Publish(b, frame)
	frame.Release()
	outbox.BufferOf(make([]byte, len(b.Bytes()))).Release()
}

// A subscriber keeps the attribute "n" of what it gets, from packets that must verify.
type subscriber struct {
	broker.Feed
	f    *fixture
	cred *identity.Credential

	// If blocked is set, Deliver waits until it is closed.
	blocked chan struct{}
	takes   time.Duration // for each Deliver
	full    bool

	mu     sync.Mutex
	events map[pla.StreamID][]int
	gaps   map[pla.StreamID]*wire.Refusal
	losses []int

	withheld map[pla.StreamID]int
}

func (f *fixture) connect(options ...tb.Option) *subscriber {
	if options == nil {
		options = []tb.Option{tb.Subscribe("*")}
	}
	return f.connectAs(f.org.Issue("subscriber", options...).Credential)
}

func (f *fixture) connectAs(cred *identity.Credential) *subscriber {
	s := &subscriber{f: f, cred: cred, events: map[pla.StreamID][]int{}, gaps: map[pla.StreamID]*wire.Refusal{}, withheld: map[pla.StreamID]int{}}
	s.Feed = f.Open(broker.Source{Origin: broker.FromClient, Subscriber: s})
	return s
}

func (s *subscriber) subscribe(eventType, filterText string) *admission.Claim {
	c := &admission.Claim{Kind: pla.KindSubscription, Type: eventType}
	rand.Read(c.Subject[:])
	c.Scope, _ = s.cred.SubscribeScope(eventType)
	if filterText != "" {
		var err error
		c.Filter, err = filter.Parse(filterText)
		tb.Check(s.f.t, err)
	}
	s.Route(c)
	return c
}

func (s *subscriber) Credential() *identity.Credential { return s.cred }

func (s *subscriber) Deliver(m *broker.Match) bool {
	if s.blocked != nil {
		<-s.blocked
	}
	time.Sleep(s.takes)
	var got admission.Burst
	if !got.ParseAdmitted(m.Signed().Packet, s.f.publisher.Credential, s.f.key()) || len(got.Admitted) != m.Events {
		s.f.t.Errorf("a match of %d events does not verify, or has %d", m.Events, len(got.Admitted))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range got.Admitted {
		s.events[m.Subscription.Subject] = append(s.events[m.Subscription.Subject], int(e.Get("n").Int()))
	}
	return !s.full
}

func (s *subscriber) Withhold(subject pla.StreamID, _ wire.Mark, events int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.withheld[subject] += events
}

func (s *subscriber) Gap(subject pla.StreamID, cause *wire.Refusal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gaps[subject] = cause
}

func (s *subscriber) ReportLoss(_ *wire.Refusal, events int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.losses = append(s.losses, events)
}

func (s *subscriber) got(c *admission.Claim) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return fmt.Sprint(s.events[c.Subject])
}

func (s *subscriber) gap(c *admission.Claim) *wire.Refusal {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.gaps[c.Subject]
}

func (s *subscriber) expect(c *admission.Claim, want ...int) {
	s.f.t.Helper()
	if got := s.got(c); got != fmt.Sprint(want) {
		s.f.t.Errorf("%s %.40q got %s, want %v", c.Type, c.Filter, got, want)
	}
}

// costly returns a filter that no index helps with, and that matches what the condition does.
func costly(condition string) string {
	var patterns []string
	for i := range 32 {
		patterns = append(patterns, fmt.Sprintf("text LIKE '%%_x%d_y%%'", i))
	}
	return strings.Join(patterns, " OR ") + " OR " + condition
}
