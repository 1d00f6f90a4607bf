package review_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
)

func TestHeldEventsAreStoredBeforeTheirAckAndShareWrites(t *testing.T) {
	run(t, "", func(t *testing.T, f *fixture) {
		p := f.publisher("ann", "guests")
		f.disk.latency = time.Millisecond
		before, acked := f.disk.writes.Load(), p.send(1, held, 0)
		synctest.Wait()
		if len(acked) > 0 {
			t.Fatal("the ack left before the write")
		}
		for range 999 {
			acked = p.send(1, held, 0)
		}
		f.check(<-acked)
		if writes := f.disk.writes.Load() - before; writes > 5 {
			t.Errorf("a thousand lone events took %d writes", writes)
		}
		f.disk.latency = 0
		f.crash()
		f.wantCases("ann chat 0 1000 0")
		if c := f.Cases()[0]; c.Why != "it looks odd" || string(c.Sample) != `{"n":999,"text":""}` || c.Sponsor != "invite:guests" || !c.Stranger {
			t.Errorf("the case is %+v", c)
		}
		f.release("ann")
		f.wantReleased(0, 1000)
	})
}

func TestAlternatingHoldsShareWritesToo(t *testing.T) {
	run(t, "", func(t *testing.T, f *fixture) {
		p := f.publisher("ann", "guests")
		f.disk.latency = time.Millisecond
		for range 500 {
			p.send(1, held, 0)
			p.send(1, delayed, time.Hour)
		}
		f.pass(time.Minute)
		if chunks, _ := f.stored("held."); chunks > 25 {
			t.Errorf("there are %d chunks", chunks)
		}
		f.wantCases("ann chat 0 1000 0")
	})
}

func TestAResendIsNotHeldTwice(t *testing.T) {
	run(t, "", func(_ *testing.T, f *fixture) {
		p := f.publisher("ann", "guests")
		p.hold(10)
		f.crash()
		p.next = 0
		p.hold(5)
		p.hold(10)
		f.wantCases("ann chat 0 15 0")
		f.release("ann")
		f.wantReleased(0, 15)
	})
}

func TestTheLargestEventsAreHeldAndShown(t *testing.T) {
	run(t, "", func(t *testing.T, f *fixture) {
		p := f.publisher("ann", "guests")
		p.padding = strings.Repeat("x", event.MaxSize-32)
		p.hold(1)
		p.padding = strings.Repeat(`\u0001`, event.MaxSize-32)
		p.hold(1)
		p.padding = strings.Repeat("x", 450)
		p.hold(pla.MaxLeaves)
		shown, r := f.Show(f.admin(), admin.SpamQuery{Target: "ann"})
		f.check(r)
		for _, e := range shown {
			if text, err := json.Marshal(e); err != nil || len(text) > wire.MaxBody-100 {
				t.Fatalf("an event is shown in %d bytes: %v", len(text), err)
			}
		}
		if len(shown) != p.next || len(shown[0].Event) < event.MaxSize-32 || shown[0].Suspect != "repeated-text" {
			t.Errorf("%d events are shown, the first in %d bytes", len(shown), len(shown[0].Event))
		}
		f.release("ann")
		f.wantReleased(0, p.next)
	})
}

func TestAFailingStoreRefusesForNowAndLosesNothing(t *testing.T) {
	run(t, "", func(t *testing.T, f *fixture) {
		p := f.publisher("ann", "guests")
		f.disk.broken.Store(true)
		if r := <-p.send(3, held, 0); r == nil || r.Reason != wire.Unavailable || p.room(held) != 0 || !f.Broken() {
			t.Fatalf("the ack is %v, and there is room for %d", r, p.room(held))
		}
		// The gate answers a resend without admitting it again.
		f.Await(&admission.Burst{Packet: pla.Packet{Header: pla.Header{Type: "chat"}}, Publisher: p.Credential}, func(r *wire.Refusal) {
			if r == nil {
				t.Error("a resend was acknowledged before it was stored")
			}
		})
		f.disk.broken.Store(false)
		f.pass(2 * time.Second)
		if p.room(held) == 0 || f.Broken() {
			t.Error("the queue has not recovered")
		}
		f.crash()
		f.wantCases("ann chat 0 3 0")
	})
}

func TestAHoldForReportsDoesNotShowToItsPublisher(t *testing.T) {
	run(t, "", func(t *testing.T, f *fixture) {
		p := f.publisher("ann", "guests")
		f.disk.latency = time.Second
		room := p.room(held)
		if len(p.send(100, heldReported, 0)) == 0 {
			t.Error("the ack waits for the store")
		}
		f.pass(time.Minute)
		if p.room(held) != room || p.room(heldReported) >= room || f.Figures().Held != 100 {
			t.Errorf("of %d bytes, %d are left, and %d for reports; the figures are %+v", room, p.room(held), p.room(heldReported), f.Figures())
		}
		f.wantCases("ann chat 0 100 0")
	})
}

// fill holds events for as long as the gate would.
func fill(p *publisher) {
	p.padding = strings.Repeat("x", 1000)
	for p.room(held) > 10_200 {
		p.hold(10)
	}
}

func TestAFewSponsorsCannotTakeAllTheRoom(t *testing.T) {
	const each, total = 256 << 10, 1 << 20
	run(t, "[floodwatch]\nhold_size = '256KiB'\nhold_total = '1MiB'", func(t *testing.T, f *fixture) {
		fill(f.publisher("ann", "first"))
		if _, bytes := f.stored("held."); bytes > each || bytes < each*3/4 {
			t.Errorf("one sponsor has %d bytes stored", bytes)
		}
		twin := f.publisher("twin", "first")
		if twin.room(held) > 10_200 {
			t.Error("another identity of the invite has room of its own")
		}
		for i := range 5 {
			fill(f.publisher("other", fmt.Sprint("invite", i)))
		}
		f.crash()
		if _, bytes := f.stored("held."); bytes > total || f.publisher("late", "last").room(held) < 10_000 || twin.room(held) > 10_200 {
			t.Errorf("six sponsors have %d bytes stored, and leave no room for another", bytes)
		}
		f.confirm("first")
		if twin.room(held) < 100_000 {
			t.Errorf("a decision left room for %d bytes", twin.room(held))
		}
	})
}

func TestMarksSurviveWithFewWritesAndAreForgotten(t *testing.T) {
	run(t, "", func(t *testing.T, f *fixture) {
		p := f.publisher("ann", "")
		before := f.disk.writes.Load()
		for range 600 {
			p.send(2, wire.MarkSweep, 0)
			f.pass(time.Second)
		}
		f.wantCases("ann chat 1200 0 0")
		f.pass(time.Minute)
		if writes := f.disk.writes.Load() - before; writes > 20 {
			t.Errorf("ten minutes of marks took %d writes", writes)
		}
		f.crash()
		f.wantCases("ann chat 1200 0 0")
		p.send(1, wire.MarkSweep, 0)
		f.stop()
		f.start()
		f.wantCases("ann chat 1201 0 0")
		f.pass(7 * 24 * time.Hour)
		f.wantNothingStored()
		f.wantCases()
	})
}

func TestASponsorsManyCasesPushOutNobodyElses(t *testing.T) {
	run(t, "", func(t *testing.T, f *fixture) {
		f.publisher("early", "").send(1, wire.MarkSweep, 0)
		spammer := f.publisher("spammer", "guests")
		for i := range 1100 {
			spammer.eventType = fmt.Sprint("chat.", i)
			spammer.send(1, wire.MarkSweep, 0)
		}
		f.publisher("late", "").send(1, wire.MarkSweep, 0)
		if n := len(f.Cases()); n != 1024+2 {
			t.Errorf("there are %d cases", n)
		}
		f.confirm("spammer")
		f.wantCases("early chat 1 0 0", "late chat 1 0 0")
	})
}

func TestAnUnmarkedBurstAllocatesNothing(t *testing.T) {
	run(t, "", func(t *testing.T, f *fixture) {
		p := f.publisher("ann", "guests")
		p.hold(1)
		f.release("ann")
		b := p.sign(3)
		if n := testing.AllocsPerRun(100, func() { f.Keep(b); f.Standing(p.Credential.ID(), "chat") }); n > 0 {
			t.Errorf("%v allocations", n)
		}
	})
}
