package broker_test

import (
	"fmt"
	"slices"
	"testing"

	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

// A manualLog finishes an append only when the test says so.
type manualLog struct {
	broker.Log
	pending []func(*wire.Refusal)
}

func (l *manualLog) Append(_ *admission.Burst, done func(*wire.Refusal)) {
	l.pending = append(l.pending, done)
}

func (l *manualLog) finish(failure *wire.Refusal) {
	l.pending[0](failure)
	l.pending = l.pending[1:]
}

type connection struct {
	broker.Subscriber
	acks  []uint64
	ended error
}

func (c *connection) SendAck(a wire.Ack, _ bool) { c.acks = append(c.acks, a.Next) }
func (c *connection) End(cause error)            { c.ended = cause }

func (c *connection) expect(t *testing.T, acks ...uint64) {
	t.Helper()
	if !slices.Equal(c.acks, acks) {
		t.Fatalf("got the acks %v, want %v", c.acks, acks)
	}
}

var live, retained = &admission.Burst{}, &admission.Burst{Log: "quake"}

func TestAcksWaitForTheLogAndKeepTheirOrder(t *testing.T) {
	log, conn := new(manualLog), new(connection)
	c := broker.New(log, nil).Connect(conn)
	c.Acknowledge(live, wire.Ack{Next: 1})
	c.Acknowledge(retained, wire.Ack{Next: 2})
	c.Acknowledge(live, wire.Ack{Next: 3})
	conn.expect(t, 1)
	log.finish(nil)
	log.finish(nil)
	c.Acknowledge(live, wire.Ack{Next: 4})
	conn.expect(t, 1, 2, 3, 4)
	c.Wait()
}

func TestNothingIsAcknowledgedAfterEventsThatWereNotStored(t *testing.T) {
	log, conn := new(manualLog), new(connection)
	c, diskFull := broker.New(log, nil).Connect(conn), wire.Defer(wire.Unavailable, 0, "the disk is full")
	c.Acknowledge(retained, wire.Ack{Next: 1})
	c.Acknowledge(retained, wire.Ack{Next: 2})
	log.finish(diskFull)
	log.finish(nil)
	c.Acknowledge(live, wire.Ack{Next: 3})
	log.finish(nil)
	conn.expect(t)
	if conn.ended != error(diskFull) { //nolint:errorlint // the very value
		t.Errorf("the connection was ended with %v", conn.ended)
	}
}

// A namedSink takes only what clients send, and notes each call.
type namedSink struct {
	name      string
	calls     *[]string
	congested bool
}

func (s *namedSink) Open(source broker.Source) broker.Feed {
	if source.Origin != broker.FromClient {
		return nil
	}
	return s
}

func (s *namedSink) note(call string)                         { *s.calls = append(*s.calls, s.name+" "+call) }
func (s *namedSink) Route(*admission.Claim)                   { s.note("route") }
func (s *namedSink) Unroute(*admission.Claim)                 { s.note("unroute") }
func (s *namedSink) Publish(*admission.Burst, *outbox.Buffer) { s.note("publish") }
func (s *namedSink) Congested() bool                          { return s.congested }

func TestSinksGetWhatTheyAskForInTheirOrder(t *testing.T) {
	f := newFixture(t)
	var calls []string
	b := broker.New(nil, nil, &namedSink{name: "first", calls: &calls}, f.Table, &namedSink{name: "last", calls: &calls, congested: true})
	s := f.connect()
	sub := s.subscribe("q", "")

	client, link := b.Open(broker.Source{Origin: broker.FromClient}), b.Open(broker.Source{Origin: broker.FromLink})
	ad := &admission.Claim{Kind: pla.KindAdvertisement, Type: "q"}
	client.Route(ad)
	f.publishTo(client, "q", tb.Count(0, 1)...)
	f.publishTo(link, "q", tb.Count(1, 2)...)
	client.Unroute(ad)

	s.expect(sub, 0, 1)
	if got, want := fmt.Sprint(calls), "[first route last route first publish last publish first unroute last unroute]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if !client.Congested() || link.Congested() {
		t.Error("a source is congested only if one of its own sinks is")
	}
}
