package testbed

import (
	"crypto/tls"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/rawclient"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// A Raw is a raw connection on which any error ends the test.
type Raw struct {
	*rawclient.Conn
	t testing.TB
}

// manage closes a socket with the test, and bounds its life by [Timeout].
func manage(t testing.TB, socket net.Conn) {
	t.Cleanup(func() { socket.Close() })
	_ = socket.SetDeadline(time.Now().Add(Timeout)) // a refused connection is already closed
}

func greet(t testing.TB, socket net.Conn, id *identity.Identity, hello wire.Hello) (*Raw, error) {
	manage(t, socket)
	conn, err := rawclient.Open(socket, id)
	if err == nil {
		err = conn.Greet(hello)
	}
	if err != nil {
		socket.Close()
		return nil, err
	}
	return &Raw{conn, t}, nil
}

// Greet connects with id's key and sends any hello. The error is the relay's
// refusal, or how the connection failed.
func (b *Bed) Greet(id *identity.Identity, from string, hello wire.Hello) (*Raw, error) {
	b.t.Helper()
	socket, err := b.Network.Dial(Context(b.t), from)
	Check(b.t, err)
	return greet(b.t, socket, id, hello)
}

// Raw connects honestly, and advertises the given types.
func (b *Bed) Raw(id *identity.Identity, types ...string) *Raw {
	b.t.Helper()
	r, err := b.Greet(id, "", rawclient.Hello(id))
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
	socket, err := ln.Accept()
	Check(t, err)
	manage(t, socket)
	config, err := id.TLSConfig()
	Check(t, err)
	return &Raw{&rawclient.Conn{Conn: tls.Server(socket, config), Identity: id}, t}
}

// AcceptRaw plays a relay: it welcomes the next client, whoever that is.
func AcceptRaw(t testing.TB, ln net.Listener, id *identity.Identity, welcome wire.Welcome) *Raw {
	t.Helper()
	r, hello := Accept(t, ln, id), rawclient.Hello(id)
	r.Send(wire.AppendMessage(nil, wire.KindHello, &hello))
	_, err := wire.Expect[wire.Hello](r, wire.KindHello)
	Check(t, err)
	welcome.KeepaliveMS = time.Hour.Milliseconds()
	r.Send(wire.AppendMessage(nil, wire.KindWelcome, &welcome))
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
	body, err := r.ReadFrame(want)
	Check(r.t, err)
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
	ack, err := r.ReadAck()
	Check(r.t, err)
	return ack
}

// Publish signs and posts events, and returns their ack.
func (r *Raw) Publish(h pla.Header, events ...event.Event) wire.Ack {
	r.t.Helper()
	r.Post(0, rawclient.Sign(r.Identity.Key, h, events...))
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
	refusal, err := r.SetState(h, op, filterText)
	Check(r.t, err)
	return refusal
}

// DialRaw connects honestly to a relay that runs in another process.
func DialRaw(t testing.TB, address string, id *identity.Identity) *Raw {
	t.Helper()
	socket, err := net.Dial("tcp", address)
	Check(t, err)
	r, err := greet(t, socket, id, rawclient.Hello(id))
	Check(t, err)
	r.SkipOthers = true
	return r
}

// ReadLog passes a type's stored events to more, from the first, until that returns false.
// Unlike the SDK it drops no duplicates. A gap fails the test.
func (r *Raw) ReadLog(eventType string, more func(event.Event) bool) {
	r.t.Helper()
	const window = 4 << 20
	h := r.Header(eventType)
	h.Kind = pla.KindSubscription
	r.SkipOthers = true // revocations may come before the result
	if refusal := r.Change(h, wire.OpFollow, ""); refusal != nil {
		r.t.Fatal(refusal)
	}
	r.Send(wire.AppendMessage(nil, wire.KindFetch, &wire.Fetch{Subject: h.Stream, From: new(wire.Cursor), Bytes: window}))
	for owed := 0; ; {
		kind, body, err := wire.ReadFrame(r, wire.MaxBody)
		if err != nil || kind == wire.KindGap || kind == wire.KindClose {
			r.t.Fatalf("got a frame of kind %d, %.300q (error %v); want stored events", kind, body, err)
		}
		if kind != wire.KindStored {
			continue
		}
		stored, err := wire.ParseStored(body)
		Check(r.t, err)
		var p pla.Packet
		if len(stored.Packet) > 0 {
			Check(r.t, p.Parse(stored.Packet))
		}
		for _, leaf := range p.Leaves {
			e, err := event.Decode(leaf.Data)
			Check(r.t, err)
			if !more(e) {
				return
			}
		}
		owed += wire.StoredOverhead + len(stored.Packet)
		if owed > window/2 {
			r.Send(wire.AppendMessage(nil, wire.KindFetch, &wire.Fetch{Subject: h.Stream, Bytes: owed}))
			owed = 0
		}
	}
}
