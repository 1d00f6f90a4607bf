package testbed

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// A Raw is one end of a connection that makes none of the SDK's checks.
type Raw struct {
	*tls.Conn
	Credit wire.Credit // as welcomed

	t     testing.TB
	id    *identity.Identity
	relay identity.ID
}

func newRaw(t testing.TB, conn net.Conn, id *identity.Identity, side func(net.Conn, *tls.Config) *tls.Conn) *Raw {
	t.Helper()
	t.Cleanup(func() { conn.Close() })
	config, err := id.TLSConfig()
	Check(t, err)
	_ = conn.SetDeadline(time.Now().Add(Patience)) // a refused connection is already closed
	return &Raw{Conn: side(conn, config), t: t, id: id}
}

// Greet connects with id's key and sends any hello. The error is the relay's
// refusal, or how the connection failed.
func (b *Bed) Greet(id *identity.Identity, from string, hello wire.Hello) (*Raw, error) {
	b.t.Helper()
	conn, err := b.Network.Dial(Context(b.t), from)
	Check(b.t, err)
	r := newRaw(b.t, conn, id, tls.Client)
	r.relay = b.Identity.Credential.ID()
	if _, err := wire.Expect[wire.Hello](r, wire.KindHello); err != nil {
		return nil, err
	}
	r.Send(wire.AppendMessage(nil, wire.KindHello, &hello))
	welcome, err := wire.Expect[wire.Welcome](r, wire.KindWelcome)
	if err != nil {
		conn.Close()
		return nil, err
	}
	r.Credit = welcome.Credit
	return r, nil
}

// HelloOf returns an honest hello.
func HelloOf(id *identity.Identity) wire.Hello {
	return wire.Hello{Time: time.Now(), Credential: id.Credential.String()}
}

// Raw connects honestly, and advertises the given types.
func (b *Bed) Raw(id *identity.Identity, types ...string) *Raw {
	b.t.Helper()
	r, err := b.Greet(id, "", HelloOf(id))
	Check(b.t, err)
	for _, eventType := range types {
		if refusal := r.Claim(pla.KindAdvertisement, eventType, ""); refusal != nil {
			b.t.Fatal(refusal)
		}
	}
	return r
}

// Accept takes the next connection, as a server with id's key.
func Accept(t testing.TB, ln net.Listener, id *identity.Identity) *Raw {
	t.Helper()
	conn, err := ln.Accept()
	Check(t, err)
	return newRaw(t, conn, id, tls.Server)
}

// AcceptRaw plays a relay: it welcomes the next client, whoever that is.
func AcceptRaw(t testing.TB, ln net.Listener, id *identity.Identity, credit wire.Credit) *Raw {
	t.Helper()
	r, hello := Accept(t, ln, id), HelloOf(id)
	r.Send(wire.AppendMessage(nil, wire.KindHello, &hello))
	_, err := wire.Expect[wire.Hello](r, wire.KindHello)
	Check(t, err)
	r.Send(wire.AppendMessage(nil, wire.KindWelcome, &wire.Welcome{KeepaliveMS: time.Hour.Milliseconds(), Credit: credit}))
	return r
}

// Send writes bytes.
func (r *Raw) Send(frames []byte) {
	r.t.Helper()
	_, err := r.Write(frames)
	Check(r.t, err)
}

// Next reads a frame, which must be of the given kind.
func (r *Raw) Next(want wire.Kind) []byte {
	r.t.Helper()
	kind, body, err := wire.ReadFrame(r, wire.MaxBody)
	if err != nil || kind != want {
		r.t.Fatalf("got a frame of kind %d, %.300q (error %v); want kind %d", kind, body, err, want)
	}
	return body
}

// Closed reads the refusal that ends the connection, and checks that it does end.
func (r *Raw) Closed() *wire.Refusal {
	r.t.Helper()
	refusal, _ := errors.AsType[*wire.Refusal](wire.ParseClose(r.Next(wire.KindClose)))
	if _, _, err := wire.ReadFrame(r, wire.MaxBody); err == nil {
		r.t.Fatal("a frame followed the close")
	}
	r.NetConn().Close()
	return refusal
}

// Header returns an honest header at the start of a new stream.
func (r *Raw) Header(eventType string) pla.Header {
	return HeaderOf(r.id, r.relay, eventType)
}

// HeaderOf is [Raw.Header] for any signer and ingress.
func HeaderOf(id *identity.Identity, ingress identity.ID, eventType string) pla.Header {
	h := pla.Header{
		Kind: pla.KindEvents, Credential: id.Credential.Hash(), Ingress: ingress, Type: eventType,
		Time: time.Now(), Expiry: time.Now().Add(5 * time.Minute),
	}
	rand.Read(h.Stream[:])
	return h
}

// Sign returns a packet of events.
func Sign(key ed25519.PrivateKey, h pla.Header, events ...event.Event) []byte {
	var leaves [][]byte
	for _, e := range events {
		leaves = append(leaves, e.Bytes())
	}
	return SignLeaves(key, h, leaves...)
}

// SignLeaves returns a packet of any bytes.
func SignLeaves(key ed25519.PrivateKey, h pla.Header, leaves ...[]byte) []byte {
	packet, err := pla.NewSigner(key).Sign(nil, h, leaves)
	if err != nil {
		panic(err)
	}
	return packet
}

// Count returns events with "n" from first up to end.
func Count(first, end int) (events []event.Event) {
	for n := first; n < end; n++ {
		events = append(events, Event(`{"n":%d}`, n))
	}
	return events
}

// Post sends a packet in a publish frame.
func (r *Raw) Post(flags byte, packet []byte) {
	r.t.Helper()
	r.Send(wire.AppendFrame(nil, wire.KindPublish, []byte{flags}, packet))
}

// Ack reads an ack.
func (r *Raw) Ack() wire.Ack {
	r.t.Helper()
	ack, err := wire.ParseAck(r.Next(wire.KindAck))
	Check(r.t, err)
	return ack
}

// Publish signs and posts events, and returns their ack.
func (r *Raw) Publish(h pla.Header, events ...event.Event) wire.Ack {
	r.t.Helper()
	r.Post(0, Sign(r.id.Key, h, events...))
	return r.Ack()
}

// Claim sets a new subscription or advertisement, and returns the refusal, if any.
func (r *Raw) Claim(kind pla.Kind, eventType, filterText string) *wire.Refusal {
	r.t.Helper()
	h := r.Header(eventType)
	h.Kind = kind
	return r.Change(h, wire.OpSet, filterText)
}

// Change sends any state packet, and returns the refusal, if any.
func (r *Raw) Change(h pla.Header, op byte, filterText string) *wire.Refusal {
	r.t.Helper()
	r.Send(wire.AppendFrame(nil, wire.KindState, SignLeaves(r.id.Key, h, append([]byte{op}, filterText...))))
	result, err := wire.ParseMessage[wire.Result](r.Next(wire.KindResult))
	Check(r.t, err)
	return result.Refusal
}
