package relay_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

const (
	retainingChat = `type = [{name = "chat", retain = "24h", retain_size = "8MiB"}]`
	heldSweep     = wire.MarkSweep | wire.MarkHeld
)

// A markBed is a relay whose events get their marks from the test.
type markBed struct {
	*tb.Bed
	t              *testing.T
	relay          *relay.Relay
	writer, reader *identity.Identity
	stream         pla.Header
}

func newMarkBed(t *testing.T, policy string, nats relay.NATS) *markBed {
	b := &markBed{t: t}
	b.Bed = tb.StartAtHome(t, tb.Memory(), policy, b.opener(nats))
	b.writer, b.reader = b.Issue("writer", tb.Publish("chat")), b.Issue("reader", tb.Subscribe("chat"), tb.Wide)
	b.stream = rawclient.Header(b.writer, b.Identity.Credential.ID(), "chat")
	return b
}

func (b *markBed) opener(nats relay.NATS) func(relay.Config) (*relay.Relay, error) {
	return func(cfg relay.Config) (_ *relay.Relay, err error) {
		cfg.NATS = nats
		b.relay, err = relay.New(cfg)
		return b.relay, err
	}
}

func inMarkBed(t *testing.T, policy string, test func(*markBed)) {
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Hour) }) // for the timers that NATS leaves behind
		test(newMarkBed(t, policy, relay.NATS{}))
	})
}

// A markedPacket is a burst with its frame.
type markedPacket struct {
	admission.Burst
	frame *outbox.Buffer
}

// send admits the events of one stream whose numbers, and "n", are from first up to end.
func (b *markBed) send(mark wire.Mark, first, end int) *markedPacket {
	b.t.Helper()
	return b.sendEvents(mark, first, tb.Count(first, end)...)
}

func (b *markBed) sendEvents(mark wire.Mark, first int, events ...event.Event) *markedPacket {
	b.t.Helper()
	h := b.stream
	h.First = uint64(first)
	p := &markedPacket{frame: outbox.BufferOf(rawclient.Sign(b.writer.Key, h, events...))}
	key, err := pla.NewPublicKey(b.writer.Credential.Key())
	tb.Check(b.t, err)
	p.ParseAdmitted(p.frame.B, b.writer.Credential, key)
	p.Log, p.Mark = "chat", mark
	if r := b.relay.Admit(broker.FromClient, &p.Burst, p.frame); r != nil {
		b.t.Fatal(r)
	}
	return p
}

func (b *markBed) release(p *markedPacket) {
	b.t.Helper()
	p.Mark = wire.MarkReleased
	if r := b.relay.Admit(broker.FromReview, &p.Burst, p.frame); r != nil {
		b.t.Fatal(r)
	}
}

// A markReader is a subscription that drops no duplicates.
type markReader struct {
	*tb.Raw
	t      *testing.T
	stamp  int64        // from its result
	cursor *wire.Cursor // if it is stored
	id     pla.StreamID
}

func (b *markBed) subscribe(marks bool, op byte, choice wire.Spam, filterText string) *markReader {
	b.t.Helper()
	hello := rawclient.Hello(b.reader)
	hello.Marks = marks
	raw, err := b.Greet(b.reader, "", hello)
	tb.Check(b.t, err)
	h := raw.Header("chat")
	h.Kind = pla.KindSubscription
	raw.Send(wire.AppendFrame(nil, wire.KindState, rawclient.SignLeaves(b.reader.Key, h, append([]byte{op + byte(choice)}, filterText...))))
	result, err := wire.ParseMessage[wire.Result](raw.Next(wire.KindResult))
	if err != nil || result.Refusal != nil {
		b.t.Fatal(result, err)
	}
	return &markReader{Raw: raw, t: b.t, stamp: result.Stamp, id: h.Stream}
}

// follow reads the log from a cursor, which it moves as a client would. One without a Since starts now.
func (b *markBed) follow(marks bool, choice wire.Spam, cursor *wire.Cursor) *markReader {
	b.t.Helper()
	r := b.subscribe(marks, wire.OpFollow, choice, "")
	if r.cursor = cursor; cursor.Since == 0 {
		cursor.Since = r.stamp
	}
	r.Send(wire.AppendMessage(nil, wire.KindFetch, &wire.Fetch{Subject: r.id, From: cursor, Bytes: 1 << 20}))
	return r
}

// run is one run of a durable subscriber.
func (b *markBed) run(choice wire.Spam, cursor *wire.Cursor, want string) {
	b.t.Helper()
	r := b.follow(true, choice, cursor)
	r.expect(want)
	r.NetConn().Close()
}

func wholeLog() *wire.Cursor { return &wire.Cursor{Since: 1} }

// next describes the next events or gap, as in "1,2:sweep" or "held×2".
func (r *markReader) next() string {
	r.t.Helper()
	for {
		kind, body, err := wire.ReadFrame(r, wire.MaxBody)
		tb.Check(r.t, err)
		switch kind, mark, body := wire.CutMark(kind, body); kind {
		case wire.KindGap:
			gap, err := wire.ParseMessage[wire.Gap](body)
			tb.Check(r.t, err)
			return fmt.Sprintf("%s×%d", gap.Cause.Reason, gap.Events)
		case wire.KindDeliver:
			return r.describe(body[16:], mark)
		case wire.KindStored:
			stored, err := wire.ParseStored(body)
			tb.Check(r.t, err)
			if len(stored.Packet) > 0 {
				stored.Event += pla.MaxLeaves
			}
			if r.cursor.Advance(stored.Position) && len(stored.Packet) > 0 {
				return r.describe(stored.Packet, mark)
			}
		}
	}
}

func (r *markReader) describe(packet []byte, mark wire.Mark) string {
	var p pla.Packet
	tb.Check(r.t, p.Parse(packet))
	var numbers []string
	for _, leaf := range p.Leaves {
		e, err := event.Decode(leaf.Data)
		tb.Check(r.t, err)
		numbers = append(numbers, fmt.Sprint(e.Get("n").Int()))
	}
	switch text := strings.Join(numbers, ","); {
	case mark.Held():
		return text + ":held"
	case mark.Released():
		return text + ":released"
	case mark != 0:
		return text + ":" + mark.Suspect()
	default:
		return text
	}
}

func (r *markReader) expect(want string) {
	r.t.Helper()
	for i, word := range strings.Fields(want) {
		if got := r.next(); got != word {
			r.t.Fatalf("got %s in place %d of %q", got, i, want)
		}
	}
}
