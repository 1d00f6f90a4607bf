package journal_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay"
)

const retaining = `
floodwatch.mode = "off"
[[type]]
name = "order"
retain = "24h"
`

var check = testbed.Check

// A bed is a relay with a home, a publisher, and a reader who has a home for cursors.
type bed struct {
	*testbed.Bed
	t              *testing.T
	writer, reader *identity.Identity
	readerHome     string
}

func newBed(t *testing.T, policy string) *bed {
	s := &bed{Bed: testbed.StartAtHome(t, testbed.Memory(), policy, relay.New), t: t}
	s.writer, s.reader = s.Issue("writer", testbed.Publish("*")), s.Issue("reader", testbed.Subscribe("*"), testbed.Wide)
	s.readerHome = testbed.MakeHome(t, s.reader)
	return s
}

// publish sends the events with "n" from first up to end, each in a batch of its own.
func (s *bed) publish(eventType string, first, end int) {
	s.t.Helper()
	c := s.Dial(s.writer)
	defer c.Close()
	for _, e := range testbed.Count(first, end) {
		check(s.t, c.Publish(testbed.Context(s.t), eventType, e))
	}
}

func (s *bed) dialReader() *client.Client {
	s.t.Helper()
	cfg := s.Config(nil, "")
	cfg.Home = s.readerHome
	return testbed.Dial(s.t, cfg)
}

// A reading is one run of a durable subscription.
type reading struct {
	*client.Subscription
	t      *testing.T
	client *client.Client
}

func (s *bed) follow(name, filterText string) reading {
	s.t.Helper()
	return s.followFrom(client.From{Durable: name}, "order", filterText)
}

func (s *bed) readAll(eventType string) reading {
	s.t.Helper()
	return s.followFrom(client.From{Since: time.Hour}, eventType, "")
}

func (s *bed) followFrom(from client.From, eventType, filterText string) reading {
	s.t.Helper()
	c := s.dialReader()
	sub, err := c.Follow(testbed.Context(s.t), eventType, filterText, from)
	check(s.t, err)
	s.t.Cleanup(func() { sub.Close() })
	return reading{sub, s.t, c}
}

const gap = -1

// next returns the next event's "n", or gap.
func (r reading) next() int {
	r.t.Helper()
	m, err := r.Next(testbed.Context(r.t))
	if errors.Is(err, client.ErrGap) {
		return gap
	}
	check(r.t, err)
	return int(m.Event.Get("n").Int())
}

func (r reading) expect(want ...int) reading {
	r.t.Helper()
	for i, n := range want {
		if got := r.next(); got != n {
			r.t.Fatalf("got %d after %v, want %d (%d is a gap)", got, want[:i], n, gap)
		}
	}
	return r
}

// leave acknowledges what was read.
func (r reading) leave() {
	r.t.Helper()
	check(r.t, errors.Join(r.Ack(), r.Close(), r.client.Close()))
}

// padded returns an event of 100 kB.
func padded(n int) event.Event {
	return testbed.Event(`{"n":%d,"pad":%q}`, n, strings.Repeat("x", 100_000))
}

// expectLog fails unless the log starts with the events from 0 up to end, once each.
func (s *bed) expectLog(end int) {
	s.t.Helper()
	raw, next := s.Raw(s.reader), 0
	defer raw.NetConn().Close()
	raw.ReadLog("order", func(e event.Event) bool {
		if n := e.Get("n").Int(); n != int64(next) {
			s.t.Fatalf("the log has %d where %d is due", n, next)
		}
		next++
		return next < end
	})
}
