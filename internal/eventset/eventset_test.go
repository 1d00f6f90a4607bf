package eventset

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weir-relay/weir/pla"
)

func streamNumber(n int) *pla.Header { return &pla.Header{Expiry: time.Unix(int64(n), 0)} }

func TestAStreamHasExactlyWhatWasAdded(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		set := Set{Limit: 1 << 20}
		s := set.Open(streamNumber(0))
		var want [101]bool
		for range 100 {
			seq := random.Uint64N(100)
			s.Add(seq)
			want[seq] = true
		}
		runs := 0
		for seq, added := range want {
			if s.Has(uint64(seq)) != added || set.Find(streamNumber(1)).Has(uint64(seq)) {
				t.Fatalf("%v is wrong about %d", s.spans, seq)
			}
			if added && !want[seq+1] {
				runs++
			}
		}
		if len(s.spans) != runs {
			t.Fatalf("%d runs take the spans %v", runs, s.spans)
		}
		set.Limit = 0
		if set.Open(streamNumber(1)); set.size != streamCost {
			t.Fatalf("one empty stream counts for %d bytes", set.size)
		}
	}
}

func TestAFloodMakesASetForgetTheOldest(t *testing.T) {
	for streams, events := range map[int]uint64{10000: 1, 10: 100000} {
		set := Set{Limit: 1 << 20}
		for n := range streams {
			s := set.Open(streamNumber(n))
			for seq := range events {
				s.Add(2 * seq)
			}
			if s.Has(1) || !s.Has(2*events-2) || set.size > set.Limit*3/2 {
				t.Fatalf("stream %d has %d spans, and the set takes %d bytes", n, len(s.spans), set.size)
			}
		}
		if set.Find(streamNumber(0)) != nil {
			t.Errorf("the first of %d streams is still there", streams)
		}
	}
}

func TestAKnownStreamTakesNoAllocation(t *testing.T) {
	set, header, seq := Set{Limit: 1 << 20}, streamNumber(0), uint64(0)
	if n := testing.AllocsPerRun(100, func() {
		set.Open(header).Add(seq)
		seq++
	}); n > 0 {
		t.Errorf("a packet takes %v allocations", n)
	}
}
