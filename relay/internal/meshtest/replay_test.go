package meshtest

import (
	"testing"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

func TestAPacketThatComesAgainIsDeliveredOnceAndCostsItsPublisherNothing(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		s := newScene(w, "")
		// The allowance has room for the second packet only if no copy of the first is charged.
		publisher := w.party("thrifty", tb.Publish("quake"), tb.Rate(0.001, 6))
		h := s.host(publisher)
		first := rawclient.Sign(publisher.Key, h, tb.Count(0, 3)...)
		s.deliver(publisher, first, first)
		time.Sleep(100 * time.Second)
		h.First, h.Time = 3, time.Now()
		s.deliver(publisher, first, rawclient.Sign(publisher.Key, h, tb.Count(3, 6)...), first)
		if tally := s.wantIgnored(wire.Replay, "came before"); tally.Events != 9 {
			t.Errorf("got %+v", tally)
		}
		time.Sleep(7 * time.Minute) // until the stream is forgotten
		s.host(publisher)
		s.deliver(publisher, first)
		s.wantIgnored(wire.Stale, "")
		s.wantContained(span(0, 6)...)
	})
}

func TestAPacketThatComesAgainAfterARestartIsDeliveredOnce(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		s := newScene(w, "")
		publisher := w.party("thrifty", tb.Publish("quake"), tb.Rate(0.001, 6))
		h := s.host(publisher)
		first := rawclient.Sign(publisher.Key, h, tb.Count(0, 3)...)
		s.deliver(publisher, first)
		settle()

		s.at.restart()
		again, err := s.at.link(s.id)
		tb.Check(t, err)
		again.notify("", linkState(s.id, s.at.id()))
		time.Sleep(10 * time.Second)
		again.host(publisher)
		h.First, h.Time = 3, time.Now()
		again.deliver(publisher, first, rawclient.Sign(publisher.Key, h, tb.Count(3, 6)...))
		again.wantSpared()
		for _, r := range s.readers {
			r.want(span(0, 6)...)
		}
		wantTally(t, s.far.peer(s.at.name).WeRefused, "replay", "came before")
		w.wantNobodyPunished("replay")
	})
}

func TestAStreamsLastEventFromOffThePathSuppressesNothing(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		row := w.row("", "", "")
		reader, p := row[2].subscribe("quake", ""), row[0].publisher()
		// The rogue hears the events at their ingress, and has a shorter way to the last relay.
		id := w.relayID("rogue")
		ear, err := row[0].link(id)
		tb.Check(t, err)
		mouth, err := row[2].link(id)
		tb.Check(t, err)
		ear.notify("", linkState(id, row[0].id()))
		ear.route(wire.OpSet, "")
		p.advertise("quake", "")
		settle()

		row[0].cableTo(row[1]).limit(1000)
		p.pace(0, 10, time.Millisecond)
		time.Sleep(10 * time.Millisecond)
		packets := ear.overheard()
		if reader.want(); len(packets) != 10 {
			t.Fatalf("it overheard %d packets", len(packets))
		}
		mouth.deliver(p.id, packets[9])
		ear.deliver(p.id, packets[9])
		time.Sleep(15 * time.Second)
		reader.want(span(0, 10)...)
		for _, n := range []*node{row[0], row[2]} {
			wantTally(t, n.peer("rogue").WeRefused, "replay", "where its ingress is not")
			if d := n.why(id); d.Standing != "clean" {
				t.Errorf("routes may just have moved, yet why says %+v", d)
			}
		}
		w.wantNobodyPunished()
	})
}

// paced returns packets of ten events, signed a second apart.
func paced(publisher *identity.Identity, h pla.Header, count int) (packets [][]byte) {
	for i := range count {
		h.First, h.Time = uint64(10*i), time.Now()
		packets = append(packets, rawclient.Sign(publisher.Key, h, tb.Count(10*i, 10*i+10)...))
		time.Sleep(time.Second)
	}
	return packets
}

func TestBunchingAPublishersPacketsFramesNobody(t *testing.T) {
	simulate(t, func(_ *testing.T, w *world) {
		s := newScene(w, "")
		// Its rising numbers would also be a sweep, if a later hop looked for those.
		publisher := w.party("steady", tb.Publish("quake"), tb.Rate(10, 10))
		s.deliver(publisher, paced(publisher, s.host(publisher), 100)...)
		s.wantSpared()
		s.wantContained(span(0, 1000)...)
	})
}

func TestALaterHopHoldsAPublisherToItsAllowanceAndBlamesNobody(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		s := newScene(w, "")
		publisher := w.party("greedy", tb.Publish("quake"), tb.Rate(1, 10))
		s.deliver(publisher, paced(publisher, s.host(publisher), 30)...)
		shed := s.wantIgnored(wire.Rate, "has signed more than its credential allows")
		for _, r := range s.readers {
			// The burst, five seconds for reordering, and one for each second since.
			if got, gaps := r.take(); len(got) < 30 || len(got) > 10+5+30 || int(shed.Events) != 300-len(got) || gaps == 0 {
				t.Errorf("got %d events and %d gaps, and %d were shed", len(got), gaps, shed.Events)
			}
		}
		w.wantNobodyPunished()
	})
}

func TestEventsThatAFailoverHasOvertakenAreNotDroppedSilently(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		at := w.relay("a", "")
		r, publisher := at.subscribe("quake", ""), w.party("publisher", tb.Publish("quake"))
		first := at.intrude()
		second, err := at.link(w.relayID("second"))
		tb.Check(t, err)
		second.notify("", linkState(second.id, at.id()))
		settle()
		earlier, later := first.host(publisher), second.host(publisher)
		later.Stream, later.Expiry, later.First = earlier.Stream, earlier.Expiry, 3
		r.take()
		second.deliver(publisher, rawclient.Sign(publisher.Key, later, tb.Count(3, 6)...))
		settle()
		first.deliver(publisher, rawclient.Sign(publisher.Key, earlier, tb.Count(0, 3)...))
		settle()
		if gaps := r.want(3, 4, 5); gaps != 1 {
			t.Errorf("%d gaps", gaps)
		}
	})
}
