package mqtt

import (
	"context"
	"crypto/rand"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/conn"
	"github.com/weir-relay/weir/relay/internal/devices"
	"github.com/weir-relay/weir/relay/internal/recording"
)

// requestWork is the least that a request is taken to cost, if no budget pays for it.
const requestWork = 20 * time.Microsecond

// An owner is whom a device acts for: a client, or a will whose client has gone.
type owner interface {
	broker.Connection
	// signing comes before messages are signed under some numbers.
	signing(run []request, stream pla.StreamID, first uint64) *wire.Refusal
	// decided is told of the messages that an ack answers, before the SendAck that says that they are stored.
	decided(run []request)
	// routed comes before a subscription's first delivery, and cut after the last of one that the gate has ended.
	routed(*admission.Claim)
	cut(subject pla.StreamID, why *wire.Refusal)
}

// A device is an identity whose key the relay holds, at the gate. One goroutine at a time may use it.
type device struct {
	*broker.Client
	server *Server
	owner  owner
	peer   *admission.Peer
	tap    *recording.Tap
	// patience ends the waits for a budget.
	patience context.Context

	signer  *pla.Signer
	session [6]byte // see [pla.MQTT]
	changes uint64  // numbers its state packets
	pending atomic.Pointer[change]
	sending
}

// A change is a state packet that the gate is judging.
type change struct {
	subject pla.StreamID
	refusal *wire.Refusal
}

// connect has the gate judge an address. Unless it refuses, the device must be closed.
func (d *device) connect(now time.Time, addr netip.Addr, to owner, gate admission.Connector) (r *wire.Refusal) {
	d.owner, d.Client = to, d.server.Broker.Connect(to)
	d.peer, r = gate(now, addr, outlet{d})
	if r == nil {
		d.tap = d.server.Recorder.Connect(now, d.peer.Addr())
	}
	return r
}

func (d *device) identify(ctx context.Context, login *devices.Login) *wire.Refusal {
	now, trust := time.Now(), d.server.Authority.Trust()
	d.tap.Identify(now, login.Credential, login.FirstSeen, trust)
	if r := d.peer.Identify(now, login.Credential, trust.Self.ID(), login.FirstSeen); r != nil {
		return r
	}
	d.signer, d.ingress = pla.NewSigner(login.Key), trust.Self.ID()
	d.grant(now, d.peer.Credit(now))
	return d.checkListing(ctx, false)
}

func (d *device) checkListing(ctx context.Context, live bool) *wire.Refusal {
	return conn.CheckListing(ctx, d.server.Lists, d.peer, d.tap, d.server.Log, live)
}

// close ends the device's claims, and waits for its messages to be stored.
func (d *device) close() {
	d.tap.Close(time.Now())
	d.peer.Close(time.Now())
	d.Wait()
}

func (d *device) Credential() *identity.Credential { return d.peer.Credential() }

// report tells the operator of what is refused or lost here, and not at the gate.
func (d *device) report(r *wire.Refusal, eventType string, events int) {
	d.server.Reporter.Report(admission.Report{Refusal: r, Addr: d.peer.Addr(), Credential: d.peer.Credential(), Type: eventType, Events: events})
}

// chargeWork waits out the debt for work that has admitted nothing.
func (d *device) chargeWork(work time.Duration) {
	if wait := d.peer.ChargeWork(time.Now(), work+requestWork); wait > 0 {
		async.Sleep(d.patience, wait)
	}
}

func newSubject() (subject pla.StreamID) {
	rand.Read(subject[:])
	return subject
}

// change sets or withdraws a subscription or an advertisement. It waits while the identity does so too often.
func (d *device) change(kind pla.Kind, eventType string, subject pla.StreamID, life time.Duration, op byte, filter string) *wire.Refusal {
	for {
		now := time.Now()
		d.changes++
		h := pla.Header{Kind: kind, Credential: d.Credential().Hash(), Ingress: d.ingress, Type: eventType, Stream: subject, First: d.changes, Time: now, Expiry: now.Add(life)}
		var packet pla.Packet
		raw, err := d.signer.Sign(nil, h, [][]byte{append([]byte{op}, filter...)})
		if err == nil {
			err = packet.Parse(raw)
		}
		if err != nil {
			return wire.RefusePacket(err)
		}
		d.tap.Claim(now, &packet)
		c := &change{subject: subject}
		d.pending.Store(c)
		if reject := d.peer.Change(now, &packet); reject != nil {
			return reject
		}
		d.chargeWork(time.Since(now))
		if r := c.refusal; r == nil || r.Reason != wire.Rate || !async.Sleep(d.patience, r.Retry()) {
			return r
		}
	}
}

// An outlet is a device as an [admission.Outlet].
type outlet struct{ *device }

func (o outlet) Hold(d time.Duration) { async.Sleep(o.patience, d) }

func (o outlet) Ack(a wire.Ack) { o.acknowledge(a) }

func (o outlet) Result(r wire.Result) {
	if r.Refusal != nil {
		o.tap.Ended(r.Subject)
	}
	if c := o.pending.Load(); c != nil && c.subject == r.Subject && o.pending.CompareAndSwap(c, nil) {
		c.refusal = r.Refusal
	} else {
		o.owner.cut(r.Subject, r.Refusal)
	}
}

func (o outlet) Forward(b *admission.Burst) { o.Publish(b, o.frame) }

func (o outlet) Route(c *admission.Claim) {
	if c.Kind == pla.KindSubscription {
		o.owner.routed(c)
	}
	o.Client.Route(c)
}

func (o outlet) RetainedElsewhere(eventType string) (bool, *wire.Refusal) {
	return o.server.Durable.RetainedElsewhere(eventType)
}

func (o outlet) KeyedElsewhere(eventType string) (bool, *wire.Refusal) {
	return o.server.Durable.KeyedElsewhere(eventType)
}
