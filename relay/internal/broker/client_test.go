package broker_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/weir-relay/weir/event"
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

func (*manualLog) StampHeld(*admission.Burst) {}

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

// manualHolds stores held events only when the test says so.
type manualHolds struct{ manualLog }

func (*manualHolds) Keep(b *admission.Burst) bool { return b.Mark.Held() }

func (h *manualHolds) Await(b *admission.Burst, done func(*wire.Refusal)) { h.Append(b, done) }

// acknowledge answers a burst whose one event, with the number next-1, is admitted.
func acknowledge(c *broker.Client, next uint64, log string, mark wire.Mark) {
	b := &admission.Burst{Log: log, Admitted: make([]event.Event, 1)}
	b.First, b.Mark = next-1, mark
	c.Acknowledge(b, wire.Ack{Next: next})
}

const live, retained, heldSweep = "", "quake", wire.MarkSweep | wire.MarkHeld

func TestAcksWaitForTheStoreAndKeepTheirOrder(t *testing.T) {
	log, holds, conn := new(manualLog), new(manualHolds), new(connection)
	c := broker.New(log, holds, nil).Connect(conn)
	acknowledge(c, 1, live, 0)
	acknowledge(c, 2, live, heldSweep)
	acknowledge(c, 3, retained, 0)
	acknowledge(c, 4, live, wire.MarkSweep)
	acknowledge(c, 5, retained, heldSweep)
	log.finish(nil)
	conn.expect(t, 1)
	holds.finish(nil)
	log.finish(nil)
	conn.expect(t, 1, 2, 3, 4)
	holds.finish(nil)
	acknowledge(c, 6, live, 0)
	conn.expect(t, 1, 2, 3, 4, 5, 6)
	c.Wait()
}

func TestAResendWaitsForWhatIsHeld(t *testing.T) {
	holds, conn := new(manualHolds), new(connection)
	c := broker.New(nil, holds, nil).Connect(conn)
	c.Acknowledge(new(admission.Burst), wire.Ack{Next: 1})
	conn.expect(t)
	holds.finish(nil)
	conn.expect(t, 1)
}

func TestNothingIsAcknowledgedAfterEventsThatWereNotStored(t *testing.T) {
	log, conn := new(manualLog), new(connection)
	c, diskFull := broker.New(log, new(manualHolds), nil).Connect(conn), wire.Defer(wire.Unavailable, 0, "the disk is full")
	acknowledge(c, 1, retained, 0)
	acknowledge(c, 2, retained, 0)
	log.finish(diskFull)
	log.finish(nil)
	acknowledge(c, 3, live, 0)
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
	b := broker.New(nil, nil, nil, &namedSink{name: "first", calls: &calls}, f.Table, &namedSink{name: "last", calls: &calls, congested: true})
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
