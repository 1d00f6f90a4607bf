package testbed

import (
	"net"
	"testing"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/rawclient"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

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
