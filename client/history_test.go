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
		if table.remove(s); table.size != 0 {
			t.Fatalf("an empty table counts %d bytes", table.size)
		}
	}
}

func TestAFloodMakesAHistoryForgetAndNeverDrop(t *testing.T) {
	h := newHistory()
	h.open(streamNumber(0), wire.MarkSweep|wire.MarkHeld, nil)
	h.add(7)
	flood := func(mark wire.Mark, streams, events int) {
		for n := range streams {
			h.open(streamNumber(1+n), mark, nil)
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
	if h.open(streamNumber(0), wire.MarkReleased, nil); !h.has(7) {
		t.Error("other traffic pushed out a held event")
	}
	flood(wire.MarkReleased, 100000, 1)
	if saved := h.save(new(wire.Cursor), positionSpans); len(saved) == 0 || len(saved) > positionSpans*32 {
		t.Errorf("a position has %d bytes of history", len(saved))
	}
}

func TestHeldEventsOfAStreamShareASpan(t *testing.T) {
	h, next := newHistory(), newHistory()
	h.open(streamNumber(0), wire.MarkSweep|wire.MarkHeld, &wire.Position{})
	for seq := range uint64(1000) {
		h.add(1 + 3*seq) // as through a filter
	}
	next.load(h.save(new(wire.Cursor), 1))
	if next.open(streamNumber(0), wire.MarkReleased, nil); next.has(0) || !next.has(1) || !next.has(2998) || next.has(2999) {
		t.Errorf("the next run has %v", next.inHeld.spans)
	}
}

func TestAHistoryAllocatesNothingForAKnownStream(t *testing.T) {
	h, header, seq := newHistory(), streamNumber(0), uint64(0)
	if n := testing.AllocsPerRun(100, func() {
		h.open(header, 0, nil)
		h.add(seq)
		seq++
	}); n > 0 {
		t.Errorf("a packet takes %v allocations", n)
	}
}

func FuzzSavedHistory(f *testing.F) {
	f.Add([]byte("0123456789abcdef\x01\x05\x020123456789abcdef\x01\x01\x01"))
	f.Fuzz(func(t *testing.T, saved []byte) {
		h := newHistory()
		h.load(saved)
		if again := h.save(new(wire.Cursor), cursorSpans); len(again) > 3*len(saved) {
			t.Errorf("%d bytes came back as %d", len(saved), len(again))
		}
	})
}
