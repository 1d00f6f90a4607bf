package mesh_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/rawclient"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

// pair runs two linked relays.
func pair(t testing.TB) (w *world, ingress, neighbour *relay) {
	w = unlinked(t, 1, 2)
	ingress, neighbour = w.relays[0], w.relays[1]
	w.cables = []*cable{{a: ingress, b: neighbour, delay: time.Millisecond}}
	w.start(ingress)
	w.start(neighbour)
	w.run(2 * time.Second)
	return w, ingress, neighbour
}

// ask has the neighbour of a pair send filters on quake just as they are.
func (w *world) ask(filters []string) {
	ingress, neighbour := w.relays[0], w.relays[1]
	h := pla.Header{Kind: pla.KindRoutes, Credential: neighbour.Credential.Hash(), Ingress: ingress.Credential.ID(), Type: "quake", Stream: w.rootTag(), Time: w.now, Expiry: w.now.Add(time.Minute)}
	for some := range slices.Chunk(filters, 64) {
		var leaves [][]byte
		for _, text := range some {
			leaves = append(leaves, append([]byte{wire.OpSet}, text...))
		}
		w.cables[0].ends[1].Control(wire.AppendFrame(nil, wire.KindRoutes, rawclient.SignLeaves(neighbour.Key, h, leaves...)))
		h.First += uint64(len(some))
	}
	w.run(time.Second)
}

func numbered(n int, format string) (texts []string) {
	for i := range n {
		texts = append(texts, fmt.Sprintf(format, i))
	}
	return texts
}

// None of these filters matches an event of a world.
var neighboursFilters = []struct {
	name    string
	filters []string
	costly  bool
}{
	{"indexed", numbered(4000, "site = 'other%d'"), false},
	{"a few patterns", numbered(16, "site LIKE '%%_x_%d%%'"), false},
	{"many patterns", numbered(4000, "site LIKE '%%_x_%d%%'"), true},
	// These are about as long as an entry can be.
	{"long", numbered(64, strings.Join(numbered(140, "site LIKE '%%%%_%d_%%[1]d%%%%'"), " OR ")), true},
}

func TestANeighbourWithCostlyFiltersGetsTheWholeType(t *testing.T) {
	for _, c := range neighboursFilters {
		t.Run(c.name, func(t *testing.T) {
			w, ingress, _ := pair(t)
			quakes, alerts := w.advertise(ingress, "quake"), w.advertise(ingress, "alert")
			w.ask(c.filters)
			w.publish(alerts, 1)
			if ingress.forwarded > 0 {
				t.Error("it got a type that it has not asked for")
			}
			for range 3 {
				w.publish(quakes, 5)
				w.publish(quakes, 5)
				w.run(time.Second)
			}
			if want := map[bool]int{true: 30}[c.costly]; ingress.forwarded != want {
				t.Errorf("it got %d events, want %d", ingress.forwarded, want)
			}
		})
	}
}

func BenchmarkNeighboursFilters(b *testing.B) {
	for _, c := range neighboursFilters {
		b.Run(c.name, func(b *testing.B) {
			w, ingress, _ := pair(b)
			p := w.advertise(ingress, "quake")
			w.ask(c.filters)
			ingress.dropping = 1
			burst, frame := w.burst(p, 1)
			for b.Loop() {
				p.source.Publish(burst, frame)
			}
		})
	}
}

// A lock that is held meanwhile makes this test hang.
func TestPublishersGoOnWhileWaitingPacketsAreSent(t *testing.T) {
	w, ingress, neighbour := pair(t)
	w.subscribe(neighbour, event.AnyType, "x >= 0")
	running := []*writer{w.advertise(ingress, "quake"), w.advertise(ingress, "alert")}
	w.run(time.Second)
	newcomer := w.advertise(ingress, "quake")
	w.publish(newcomer, 1)
	w.publish(newcomer, 1)
	if !ingress.node.HasWaiting() {
		t.Fatal("the packets of a new advertisement did not wait")
	}
	ingress.onForward = func() {
		for _, p := range append(running, newcomer) {
			w.publish(p, 1)
		}
	}
	w.run(time.Second)
	w.expectAll("in their order", w.posted)
	if len(w.posted) != 5 || ingress.node.HasWaiting() {
		t.Errorf("%d events were published, and some may still wait", len(w.posted))
	}
}

// The race detector judges this test too.
func TestClaimsChangeBesidePublishing(t *testing.T) {
	w, ingress, _ := pair(t)
	id := w.issue("publisher")
	var running sync.WaitGroup
	for range 2 {
		wide, other := w.advertiseAs(id, time.Minute, ingress, event.AnyType), w.advertiseAs(id, time.Minute, ingress, event.AnyType)
		burst, frame := w.burst(w.advertiseAs(id, time.Minute, ingress, "quake"), 1)
		running.Go(func() {
			for i := range 200 {
				burst.Type = fmt.Sprint("family", i%20)
				wide.source.Publish(burst, frame)
			}
		})
		running.Go(func() {
			for range 200 {
				wide.source.Route(other.claim)
				wide.claim.Signed = new(*wide.claim.Signed) // as a renewal does
				wide.source.Route(wide.claim)
				wide.source.Unroute(other.claim)
			}
		})
	}
	w.run(100 * time.Millisecond)
	running.Wait()
	w.tend(ingress)
	w.run(5 * time.Second)
	if ingress.node.HasWaiting() {
		t.Error("packets wait for ever")
	}
}

// lonePackets returns deliver frames of one event each, as the neighbour of a pair would read them.
func (w *world) lonePackets(p *writer, n int) (frames []*outbox.Buffer) {
	for range n {
		_, packet := w.burst(p, 1)
		frames = append(frames, outbox.BufferOf(slices.Concat(make([]byte, len(pla.StreamID{})), packet.B)))
	}
	return frames
}

func TestPacketsThatArriveTogetherAreJudgedInTurn(t *testing.T) {
	for reason, spoil := range map[wire.Reason]func(*outbox.Buffer){
		wire.BadSignature: func(frame *outbox.Buffer) { frame.B[len(frame.B)-1] ^= 1 },
		wire.Malformed:    func(frame *outbox.Buffer) { frame.B = frame.B[:3] },
	} {
		w, ingress, neighbour := pair(t)
		s, p := w.subscribe(neighbour, "quake", "x >= 0"), w.advertise(ingress, "quake")
		w.publish(p, 1)
		w.run(time.Second)
		frames := w.lonePackets(p, 4)
		frames = slices.Insert(frames, 1, frames[0]) // the world fails the test on a duplicate
		spoil(frames[3])
		if r := w.cables[0].ends[1].link.ReceiveEvents(w.now, wire.KindDeliver, frames); r == nil || r.Reason != reason || len(s.got) != 1+2 {
			t.Errorf("got %v and %d events, want %s and 3", r, len(s.got), reason)
		}
	}
}

func BenchmarkLonePackets(b *testing.B) {
	for _, together := range []int{1, admission.MaxTransit} {
		b.Run(fmt.Sprint(together), func(b *testing.B) {
			w, ingress, neighbour := pair(b)
			s, p := w.subscribe(neighbour, "quake", "x >= 0"), w.advertise(ingress, "quake")
			w.publish(p, 1)
			w.run(time.Second)
			frames := w.lonePackets(p, b.N)
			b.ResetTimer()
			for some := range slices.Chunk(frames, together) {
				_ = w.cables[0].ends[1].link.ReceiveEvents(w.now, wire.KindDeliver, some) // the count shows a refusal
			}
			if len(s.got) != 1+b.N {
				b.Errorf("%d of %d events arrived", len(s.got), 1+b.N)
			}
		})
	}
}

func TestManyAdvertisementsShareUpdates(t *testing.T) {
	w, ingress, neighbour := pair(t)
	w.subscribe(neighbour, event.AnyType, "x >= 0")
	id := w.issue("publisher")
	for range 1000 {
		w.advertiseAs(id, time.Minute, ingress, "quake")
	}
	w.run(time.Second)
	// The first of these starts a pause of 20 ms, in which nothing else wakes the node for the second.
	w.advertise(ingress, "quake.first")
	w.run(5 * time.Millisecond)
	clear(w.traffic)
	events := w.publish(w.advertise(ingress, "quake.second"), 1)
	w.run(5 * time.Millisecond)
	during := w.traffic[wire.KindNotice] + w.traffic[wire.KindSync]
	w.run(25 * time.Millisecond)
	if during > 0 || w.traffic[wire.KindNotice] == 0 {
		t.Errorf("%d bytes were sent in the pause, and %d of advertisements after it", during, w.traffic[wire.KindNotice])
	}
	w.run(time.Second)
	w.expectAll("after the pause", events)
}
