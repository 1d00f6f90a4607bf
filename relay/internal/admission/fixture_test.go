package admission_test

import (
	"bytes"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/floodwatch/ladder"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
)

var (
	relayID = identity.ID{1}
	address = netip.MustParseAddr("192.0.2.1") // only a label
)

// A fixture is a gate with no sockets, whose clock moves only when a test moves it.
type fixture struct {
	*admission.Gate
	*tb.Organisation
	t      *testing.T
	now    time.Time
	ladder *ladder.Ladder

	mu      sync.Mutex
	reports []admission.Report
}

func newFixture(t *testing.T, policy string) *fixture {
	t.Helper()
	parsed, err := policies.Parse("test", []byte(policy))
	tb.Check(t, err)
	held := async.NewPointer(parsed)
	f := &fixture{Organisation: tb.NewOrganisation(t), t: t, now: time.Now(), ladder: ladder.New(held)}
	f.Gate = admission.NewGate(admission.Setup{Policy: held, Reporter: f, Ladder: f.ladder, Lists: f, Cases: f})
	return f
}

func (f *fixture) Report(r admission.Report) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.reports = append(f.reports, r)
}

func (*fixture) Refuse(*identity.Credential) *wire.Refusal   { return nil }
func (*fixture) Advise(*identity.Credential, string, string) {}
func (*fixture) ReportVerdict(admin.Verdict)                 {}

// The fixture's review queue knows nobody, and is full.
func (*fixture) Standing(identity.ID, string) admission.Standing { return admission.Standing{} }
func (*fixture) Room(*identity.Credential, wire.Mark) int64      { return 0 }

// A client is both ends of a connection.
type client struct {
	*admission.Peer
	fixture *fixture
	id      *identity.Identity

	noRoom    *wire.Refusal
	onForward func(*admission.Burst)

	mu     sync.Mutex
	calls  []string // of the outlet, in order
	ack    wire.Ack
	result wire.Result
	held   time.Duration
}

func (c *client) Hold(d time.Duration)                         { c.held += d }
func (c *client) Ack(a wire.Ack)                               { c.ack = a; c.note("ack") }
func (c *client) Result(r wire.Result)                         { c.result = r }
func (c *client) Route(*admission.Claim)                       { c.note("route") }
func (c *client) Unroute(*admission.Claim)                     { c.note("unroute") }
func (c *client) Room(bool) *wire.Refusal                      { return c.noRoom }
func (*client) KeyedElsewhere(string) (bool, *wire.Refusal)    { return false, nil }
func (*client) RetainedElsewhere(string) (bool, *wire.Refusal) { return false, nil }
func (*client) Spent(admission.Payer, int, int)                {}

func (c *client) note(call string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls = append(c.calls, call)
}

func (c *client) Forward(b *admission.Burst) {
	c.note("forward")
	if c.onForward != nil {
		c.onForward(b)
	}
}

// dial connects an identity that the relay has first seen just now.
func (f *fixture) dial(id *identity.Identity) (_ *client, r *wire.Refusal) {
	c := &client{fixture: f, id: id}
	c.Peer, r = f.Connect(f.now, address, c)
	if r != nil {
		return nil, r
	}
	r = c.Identify(f.now, id.Credential, relayID, f.now)
	if r != nil {
		c.Close(f.now)
		return nil, r
	}
	c.Credit(f.now)
	return c, nil
}

// connect dials, and advertises some types.
func (f *fixture) connect(id *identity.Identity, types ...string) *client {
	f.t.Helper()
	c, r := f.dial(id)
	wantReason(f.t, r, "")
	for _, name := range types {
		wantReason(f.t, c.claim(pla.KindAdvertisement, name, ""), "")
	}
	c.calls = nil
	return c
}

// anyone returns a new identity that is granted every type.
func (f *fixture) anyone(options ...tb.Option) *identity.Identity {
	return f.Issue("anyone", append(options, tb.Publish("*"), tb.Subscribe("*"))...)
}

func (c *client) header(eventType string) pla.Header {
	h := rawclient.Header(c.id, relayID, eventType)
	h.Time, h.Expiry = c.fixture.now, c.fixture.now.Add(time.Minute)
	return h
}

// claim returns the rejection, or else the answer.
func (c *client) claim(kind pla.Kind, eventType, filterText string) *wire.Refusal {
	h := c.header(eventType)
	h.Kind = kind
	var packet pla.Packet
	tb.Check(c.fixture.t, packet.Parse(rawclient.SignLeaves(c.id.Key, h, append([]byte{wire.OpSet}, filterText...))))
	if r := c.Change(c.fixture.now, &packet); r != nil {
		return r
	}
	return c.result.Refusal
}

// publish returns the rejection, or else the first refusal in the ack.
func (c *client) publish(h pla.Header, events ...event.Event) *wire.Refusal {
	return c.send(rawclient.Sign(c.id.Key, h, events...))
}

func (c *client) send(packet []byte) *wire.Refusal {
	var b admission.Burst
	if err := b.Parse(packet); err != nil {
		return wire.RefusePacket(err)
	}
	if _, r := c.Publish(c.fixture.now, &b); r != nil {
		return r
	}
	if len(c.ack.Refused) > 0 {
		return c.ack.Refused[0].Refusal
	}
	return c.ack.Stop
}

// forge returns a packet that its sender's key has not signed.
func (c *client) forge(h pla.Header, events ...event.Event) []byte {
	packet := rawclient.Sign(c.id.Key, h, events...)
	last := events[len(events)-1].Bytes()
	packet[bytes.LastIndex(packet, last)+len(last)-1] ^= 1
	return packet
}

func (c *client) wantCalls(want ...string) {
	c.fixture.t.Helper()
	if !slices.Equal(c.calls, want) {
		c.fixture.t.Errorf("the outlet got %v, want %v", c.calls, want)
	}
	c.calls = nil
}

// wantReason takes "" for no refusal.
func wantReason(t *testing.T, r *wire.Refusal, want wire.Reason) {
	t.Helper()
	if r == nil && want != "" || r != nil && r.Reason != want {
		t.Fatalf("got the refusal %v, want %q", r, want)
	}
}

func (*fixture) RefuseSigned(*identity.Credential, time.Time) *wire.Refusal { return nil }
