package client

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

func streamNumber(n int) *pla.Header {
	h := new(pla.Header)
	binary.BigEndian.PutUint64(h.Stream[:], uint64(n))
	return h
}

func TestSpansHoldExactlyWhatWasAdded(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		table := spanTable{limit: recentBytes}
		s := table.open(streamKey{})
		var want [110]bool
		for range 30 {
			from := random.Uint64N(100)
			one := span{from, from + 1 + random.Uint64N(4)}
			table.add(s, one)
			for seq := one.from; seq < one.to; seq++ {
				want[seq] = true
			}
		}
		for seq, added := range want {
			if s.has(uint64(seq)) != added {
				t.Fatalf("%v is wrong about %d", s.spans, seq)
			}
		}
		table.limit = 0
		if table.open(streamKey{1}); table.size != streamCost {
			t.Fatalf("one empty stream counts for %d bytes", table.size)
		}
	}
}

func TestAFloodMakesAHistoryForgetAndNeverDrop(t *testing.T) {
	h := newHistory()
	h.open(streamNumber(0), wire.MarkSweep|wire.MarkHeld)
	h.add(7)
	flood := func(mark wire.Mark, streams, events int) {
		for n := range streams {
			h.open(streamNumber(1+n), mark)
			for seq := range uint64(events) {
				h.add(2 * seq)
			}
			if h.has(1) || h.has(uint64(2*events-3)) && events > 1 {
				t.Fatal("an event that never came counts as returned")
			}
		}
		const onePacket = 2 * maxSpans * spanCost
		if h.recent.size > recentBytes+onePacket || h.held.size > heldBytes+onePacket {
			t.Fatalf("the tables take %d and %d bytes", h.recent.size, h.held.size)
		}
	}
	flood(0, 10000, 1)
	flood(wire.MarkSweep, 10, 5*maxSpans)
	if h.open(streamNumber(0), wire.MarkReleased); !h.has(7) {
		t.Error("other traffic pushed out a held event")
	}
	flood(wire.MarkReleased, 100000, 1)
}

func TestHeldEventsOfAStreamShareASpan(t *testing.T) {
	h := newHistory()
	h.open(streamNumber(0), wire.MarkSweep|wire.MarkHeld)
	for seq := range uint64(2 * maxSpans) {
		h.add(1 + 3*seq) // as through a filter
	}
	if h.open(streamNumber(0), wire.MarkReleased); h.has(0) || !h.has(1) || !h.has(6*maxSpans-2) || h.has(6*maxSpans-1) {
		t.Errorf("there are %d spans", len(h.inHeld.spans))
	}
}

func TestAHistoryAllocatesNothingForAKnownStream(t *testing.T) {
	h, header, seq := newHistory(), streamNumber(0), uint64(0)
	if n := testing.AllocsPerRun(100, func() {
		h.open(header, 0)
		h.add(seq)
		seq++
	}); n > 0 {
		t.Errorf("a packet takes %v allocations", n)
	}
}
