package cluster

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/relay/internal/admission"
)

// If a publisher took the sender's lock, the test would never end.
func TestAFullQueueIsALossAndNoWait(t *testing.T) {
	a, b := meet()
	s := a.process.sender
	large := waitingPacket{events: events{flags: flagWanted, packet: make([]byte, maxQueued/2)}, to: a.remotes["b"].route, publisher: client}
	s.mu.Lock()
	for range 3 {
		a.process.Spend(admission.Payer{}, 1, 100)
		s.push(large)
	}
	s.mu.Unlock()
	if charges, queued := s.charges.Drain(nil), s.queue.Drain(nil); len(charges) != 3 || len(queued) != 1 {
		t.Errorf("%d charges and %d packets wait, want 3 and 1", len(charges), len(queued))
	}
	a.beat(b)
	if b.losses != 1 {
		t.Errorf("the other process has noticed %d losses", b.losses)
	}
}

func TestAChainGoesOnceAndAgainAfterALoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := meet()
		b.process.want("quake")
		b.beat(a)
		for range 3 {
			a.offer("quake")
			a.records(recordEvents)
		}
		if chains, packets := a.records(recordChain), a.records(recordEvents); chains != 1 || packets != 3 {
			t.Errorf("%d chains went with %d packets", chains, packets)
		}
		a.carry() // to nobody
		a.beat(b)
		if b.losses != 1 {
			t.Errorf("the last envelopes were lost, and %d losses were noticed", b.losses)
		}
		a.offer("quake")
		a.carry(b)
		if b.losses != 2 {
			t.Error("a packet without its chain is no loss")
		}
		b.beat(a)
		a.offer("quake")
		if a.records(recordChain) != 1 {
			t.Error("the chain does not go again")
		}
	})
}

func TestAProcessThatWasTakenForDeadLearnsOfItsLoss(t *testing.T) {
	a, b := meet()
	a.remove(a.remotes["b"])
	b.beat(a)
	a.beat(b)
	if b.losses != 1 {
		t.Errorf("it has noticed %d losses", b.losses)
	}
}

func TestAProcessThatLeavesSaysWhatWasLostOrKeptBack(t *testing.T) {
	for _, c := range []struct {
		name              string
		heard, sent, lost bool // the subscription, an event after it, and that event's envelope
		gaps              int
	}{
		{"all came", true, true, false, 0},
		{"the last envelope was lost", true, true, true, 1},
		{"it never heard of the subscription", false, true, false, 1},
		{"it never heard, and was quiet", false, false, false, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			a, b := meet()
			counter := b.subscribe("quake")
			b.process.want("tide") // which nobody there has, so b passes its packets over
			if c.heard {
				b.beat(a)
				a.beat(b)
			}
			time.Sleep(time.Millisecond)
			if c.sent {
				a.offer("tide")
			}
			if c.lost {
				a.carry()
			}
			a.leave()
			a.carry(b)
			if counter.gaps != c.gaps {
				t.Errorf("%s: %d gaps, want %d", c.name, counter.gaps, c.gaps)
			}
		})
	}
}
