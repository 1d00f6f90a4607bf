package eventset

import (
	"bytes"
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
			seq := random.Uint64N(90)
			s.Add(seq)
			want[seq] = true
			if random.IntN(10) == 0 {
				s.Merge([]Span{{seq + 2, seq + 3}, {seq + 7, seq + 9}})
				want[seq+2], want[seq+7], want[seq+8] = true, true, true
			}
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
			if s.Has(1) || !s.Has(0) || !s.Has(2*events-2) || set.size > set.Limit*3/2 {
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

func FuzzLoad(f *testing.F) {
	set := Set{Limit: 1 << 20}
	set.Open(streamNumber(5)).Merge([]Span{{0, 3}, {300, 301}})
	set.Open(streamNumber(9)).Add(1 << 40)
	f.Add(set.Append(nil, time.Time{}))
	f.Fuzz(func(t *testing.T, b []byte) {
		first, second := Set{Limit: 1 << 30}, Set{Limit: 1 << 30}
		if _, err := first.Load(b); err != nil {
			return
		}
		written := first.Append(nil, time.Time{})
		if rest, err := second.Load(written); err != nil || len(rest) > 0 || !bytes.Equal(second.Append(nil, time.Time{}), written) {
			t.Fatalf("%x does not come back: %v", written, err)
		}
	})
}
