package testbed

import (
	"crypto/tls"
	"net"
	"testing"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// DialRaw connects honestly to a relay that runs in another process.
func DialRaw(t testing.TB, address string, id *identity.Identity) *Raw {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	Check(t, err)
	r, ours := newRaw(t, conn, id, tls.Client), HelloOf(id)
	theirs, err := wire.Expect[wire.Hello](r, wire.KindHello)
	Check(t, err)
	cred, err := id.Roots.Verify(theirs.Credential)
	Check(t, err)
	r.relay = cred.ID()
	r.Send(wire.AppendMessage(nil, wire.KindHello, &ours))
	_, err = wire.Expect[wire.Welcome](r, wire.KindWelcome)
	Check(t, err)
	return r
}

// follow sets a stored subscription to all of a type, and returns its subject.
func (r *Raw) follow(eventType string) pla.StreamID {
	r.t.Helper()
	h := r.Header(eventType)
	h.Kind = pla.KindSubscription
	r.Send(wire.AppendFrame(nil, wire.KindState, SignLeaves(r.id.Key, h, []byte{wire.OpFollow})))
	result, err := wire.ParseMessage[wire.Result](r.skipTo(wire.KindResult))
	if Check(r.t, err); result.Refusal != nil {
		r.t.Fatal(result.Refusal)
	}
	return h.Stream
}

// skipTo returns the next frame of a kind. A gap or a close before it fails the test.
func (r *Raw) skipTo(want wire.Kind) []byte {
	r.t.Helper()
	for {
		kind, body, err := wire.ReadFrame(r, wire.MaxBody)
		if err != nil || kind == wire.KindGap || kind == wire.KindClose {
			r.t.Fatalf("got a frame of kind %d, %.300q (error %v); want kind %d", kind, body, err, want)
		}
		if kind == want {
			return body
		}
	}
}

// fetch asks for stored events. from is nil for all but a subscription's first fetch.
func (r *Raw) fetch(subject pla.StreamID, from *wire.Cursor, bytes int) {
	r.t.Helper()
	r.Send(wire.AppendMessage(nil, wire.KindFetch, &wire.Fetch{Subject: subject, From: from, Bytes: bytes}))
}

// ReadLog passes a type's stored events to more, from the first, until that returns false.
// Unlike the SDK it drops no duplicates. A gap fails the test.
func (r *Raw) ReadLog(eventType string, more func(event.Event) bool) {
	r.t.Helper()
	const window = 4 << 20
	subject, owed := r.follow(eventType), 0
	r.fetch(subject, new(wire.Cursor), window)
	for {
		stored, err := wire.ParseStored(r.skipTo(wire.KindStored))
		Check(r.t, err)
		var p pla.Packet
		if len(stored.Packet) > 0 {
			Check(r.t, p.Parse(stored.Packet))
		}
		for _, leaf := range p.Leaves {
			e, err := event.Decode(leaf.Data)
			if Check(r.t, err); !more(e) {
				return
			}
		}
		if owed += wire.StoredOverhead + len(stored.Packet); owed > window/2 {
			r.fetch(subject, nil, owed)
			owed = 0
		}
	}
}
