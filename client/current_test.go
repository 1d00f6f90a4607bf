package client_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// A valueServer plays a relay that serves the current values of one publisher.
type valueServer struct {
	*hostile
	publisher *identity.Identity
	stream    pla.Header
	running   sync.WaitGroup
}

func newValueServer(t *testing.T) *valueServer {
	v := &valueServer{hostile: newHostile(t)}
	v.publisher, v.catchingUp = v.Issue("net", tb.Publish("quake: n >= 0")), true
	v.stream = header(v.publisher)
	v.stream.Time = v.stream.Time.Add(-10 * time.Minute) // too old to be taken live
	v.reconnect()
	return v
}

func (v *valueServer) reconnect() {
	synctest.Wait()
	v.Close()
	v.Raw = tb.AcceptRaw(v.t, v.listener, v.relay, wire.Welcome{Credit: endlessCredit, Current: true})
	_ = v.SetDeadline(time.Time{})
}

// begin approves the subscription, whose first fetch must ask for some values.
func (v *valueServer) begin(want wire.Current) *wire.Cursor {
	v.approve(v.Next(wire.KindState))
	fetch, err := wire.ParseMessage[wire.Fetch](v.Next(wire.KindFetch))
	tb.Check(v.t, err)
	if v.operation != wire.OpCurrent || fetch.Current != want || fetch.From == nil {
		v.t.Errorf("the operation is %d, and the fetch %+v", v.operation, fetch)
	}
	v.introduce(v.publisher)
	return fetch.From
}

func (v *valueServer) store(at wire.Position, kind pla.Kind, seq uint64, text string) {
	h := v.stream
	h.Kind, h.First = kind, seq
	frame := wire.Stored{Subject: v.subject, Position: at, Packet: rawclient.Sign(v.publisher.Key, h, tb.Event("%s", text))}
	v.Send(frame.Append(nil))
}

func (v *valueServer) values(numbers ...int) {
	for _, n := range numbers {
		v.store(wire.Position{}, pla.KindEvents, uint64(n), string(tb.Count(n, n+1)[0].AppendJSON(nil)))
	}
}

func (v *valueServer) endValues() {
	v.Send((&wire.Stored{Subject: v.subject, Position: logAt(1)}).Append(nil))
	v.Send(wire.AppendFrame(nil, wire.KindCaughtUp, v.subject[:]))
}

func logAt(stamp int64) wire.Position { return wire.Position{Log: wire.LogID{1}, Stamp: stamp} }

func TestCurrentValuesComeOnceAcrossConnectionsAndAreFollowedByChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := newValueServer(t)
		v.running.Go(func() { v.begin(wire.CurrentFirst) })
		sub, err := v.client.Follow(t.Context(), "quake", "n < 9", client.From{Current: true})
		tb.Check(t, err)
		v.running.Wait()
		told := 0
		sub.OnCaughtUp(func() { told++ })
		v.values(1, 0)
		v.reconnect()
		v.begin(wire.CurrentFirst)
		v.values(0, 2, 1)
		v.endValues()
		tb.Expect(t, sub, `{"n":1}`, `{"n":0}`, `{"n":2}`)
		if told != 0 || sub.Position() != "" {
			t.Errorf("it has caught up %d times, at %q", told, sub.Position())
		}
		soon, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := sub.Next(soon); !errors.Is(err, context.DeadlineExceeded) || told != 1 || sub.Position() == "" {
			t.Errorf("got %v, having caught up %d times at %q", err, told, sub.Position())
		}

		v.reconnect()
		if from := v.begin(""); len(from.Positions) != 1 || from.Positions[0] != logAt(1) {
			t.Errorf("it goes on from %+v", from)
		}
		v.store(logAt(2), pla.KindDeletion, 3, `{"station":"a"}`) // outside both the grant's filter and the reader's
		v.Send(wire.AppendFrame(nil, wire.KindCaughtUp, v.subject[:]))
		v.store(logAt(3), pla.KindEvents, 4, `{"n":4}`)
		for _, deleted := range []bool{true, false} {
			if m, err := sub.Next(t.Context()); err != nil || m.Deleted() != deleted || told != 1 {
				t.Errorf("got %v and %v, having caught up %d times", m, err, told)
			}
		}
	})
}

func TestGetSaysWhenValuesMayBeWrong(t *testing.T) {
	gap := func(cause *wire.Refusal) func(*valueServer) {
		return func(v *valueServer) {
			v.Send(wire.AppendMessage(nil, wire.KindGap, &wire.Gap{Subject: v.subject, Cause: *cause}))
		}
	}
	for name, c := range map[string]struct {
		between func(*valueServer)
		want    error
	}{
		"held":                             {gap(wire.Withheld(wire.MarkSweep | wire.MarkHeld)), nil},
		"out of reach":                     {gap(wire.Defer(wire.Unavailable, 0, "far away")), client.ErrUnavailable},
		"a deletion passed off as a value": {func(v *valueServer) { v.store(wire.Position{}, pla.KindDeletion, 5, `{"n":5}`) }, client.ErrMalformed},
		"withdrawn during an outage": {func(v *valueServer) {
			v.reconnect()
			v.begin(wire.CurrentOnly)
		}, client.ErrGap},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				v := newValueServer(t)
				defer v.running.Wait()
				v.running.Go(func() {
					v.begin(wire.CurrentOnly)
					v.values(0)
					c.between(v)
					v.values(1)
					v.endValues()
				})
				if values, err := v.client.Get(t.Context(), "quake", ""); len(values) != 2 || !errors.Is(err, c.want) {
					t.Errorf("got %d values and %v, want %v", len(values), err, c.want)
				}
			})
		})
	}
}
