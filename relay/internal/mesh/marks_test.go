package mesh_test

import (
	"slices"
	"testing"
	"time"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
)

const held = wire.MarkRepeatedText | wire.MarkHeld

// publishParts sends one packet, with each event as a part under its own mark.
func (w *world) publishParts(p *writer, marks ...wire.Mark) []*posted {
	b, frame := w.burst(p, len(marks))
	defer frame.Release()
	opinions := make([]admission.Opinion, len(marks))
	for i, mark := range marks {
		opinions[i].Mark = mark
	}
	b.SetOpinions(opinions)
	for part := range b.Parts {
		p.source.Publish(part, frame)
	}
	w.tend(p.relay)
	return w.posted[len(w.posted)-len(marks):]
}

func TestEachPartOfAPacketKeepsItsMark(t *testing.T) {
	w, first, middle, last := row(t)
	readers := []*reader{w.subscribe(middle, "quake", "x >= 0"), w.subscribe(last, "quake", "x >= 0")}
	p, marks := w.advertise(first, "quake"), []wire.Mark{0, wire.MarkSweep, held, 0, held}
	for _, when := range []string{"waiting for subscriptions", "at once"} {
		events := w.publishParts(p, marks...)
		w.run(3 * time.Second)
		for _, s := range readers {
			for i, e := range events {
				if mark, got := s.marks[e]; !got || mark != marks[i] {
					t.Errorf("%s: event %d at %s came (%v) with %#x", when, i, s.relay.Credential.Name(), got, mark)
				}
			}
		}
	}
}

func TestWaitingPartsShareTheirPacket(t *testing.T) {
	w, first, _, _ := row(t)
	p := w.advertise(first, "quake")
	w.publishParts(p, slices.Repeat([]wire.Mark{0, held}, pla.MaxLeaves/2)...)
	if !first.node.HasWaiting() || p.source.Congested() {
		t.Error("one packet did not wait, or filled its connection's room")
	}
}

func TestAuditsFindARelayThatChangesMarks(t *testing.T) {
	for _, added := range []wire.Mark{0, held} {
		w, first, _, last := row(t)
		w.cables[1].ends[0].marking = added
		w.subscribe(last, "quake", "x >= 0")
		p := w.advertise(first, "quake")
		for range 40 {
			w.publishParts(p, 0, wire.MarkSweep)
			w.run(250 * time.Millisecond)
		}
		var peer admin.Peer
		w.cables[1].ends[1].link.Describe(&peer)
		if (peer.Alarms > 0) != (added != 0) {
			t.Errorf("adding %#x raised %d alarms", added, peer.Alarms)
		}
	}
}
