package pla

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestFresh(t *testing.T) {
	for _, c := range []struct {
		kind      Kind
		age, life time.Duration
		want      string
	}{
		{KindEvents, IngressTolerance, 0, ""},
		{KindEvents, -IngressTolerance, 10 * time.Minute, ""},
		{KindSubscription, 0, 1000 * time.Hour, ""},
		{KindEvents, IngressTolerance + 1, time.Minute, "30s ago"},
		{KindSubscription, -IngressTolerance - 1, time.Minute, "30s ahead"},
		{KindEvents, math.MaxInt64, 0, "ago"},
		{KindAdvertisement, 0, -1, "after its own expiry"},
		{KindEvents, 0, 10*time.Minute + 1, "shorter streams"},
	} {
		h := Header{Kind: c.kind, Time: noon, Expiry: noon.Add(c.life)}
		err := h.Fresh(noon.Add(c.age), IngressTolerance)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestWindowTellsDuplicates(t *testing.T) {
	w, h := NewWindow[string](3), testHeader()
	if w.Find(&h) != nil {
		t.Fatal("an empty window has a stream")
	}
	s := must(w.Open(&h, noon))
	for _, step := range []struct {
		seq   uint64
		isNew bool
	}{{6, false}, {7, true}, {7, false}, {10, true}, {9, false}, {11, true}} {
		if s.Take(step.seq) != step.isNew {
			t.Errorf("Take(%d) is not %v", step.seq, step.isNew)
		}
	}
	h.First = 0
	if must(w.Open(&h, noon)) != s || w.Find(&h) != s || s.Next() != 12 {
		t.Error("opening a stream again reset it")
	}
	otherSigner, otherStream := h, h
	otherSigner.Signer[0]++
	otherStream.Stream[0]++
	if !must(w.Open(&otherSigner, noon)).Take(7) || !must(w.Open(&otherStream, noon)).Take(7) || len(slices.Collect(w.All())) != 3 {
		t.Error("streams are not kept apart")
	}
}

func TestFullWindowRefusesNewStreams(t *testing.T) {
	w, old, newcomer := NewWindow[int](1), testHeader(), testHeader()
	newcomer.Stream[0]++
	s := must(w.Open(&old, noon))
	lastFresh := old.Expiry.Add(TransitTolerance)
	if _, err := w.Open(&newcomer, lastFresh); !errors.Is(err, errWindowFull) {
		t.Errorf("a new stream: %v", err)
	}
	if got, err := w.Open(&old, lastFresh); got != s {
		t.Errorf("the known stream: %v", err)
	}
	if _, err := w.Open(&newcomer, lastFresh.Add(sweepEvery)); err != nil || w.Find(&old) != nil {
		t.Errorf("once the known stream has expired: %v", err)
	}
}

func TestWindowNeverForgetsEarly(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	upTo := func(d time.Duration) time.Duration { return time.Duration(rng.Int64N(int64(d))) }
	w, now := NewWindow[int](20), noon
	var taken []Header
	refused := 0
	for range 3000 {
		now = now.Add(upTo(20 * time.Second))
		// Ids recur, with expiries both earlier and later than before.
		h := Header{Kind: KindEvents, Stream: StreamID{byte(rng.IntN(60))}, Time: now.Add(upTo(2*TransitTolerance) - TransitTolerance)}
		h.Expiry = h.Time.Add(upTo(maxStreamLife))
		if _, err := w.Open(&h, now); err != nil {
			refused++
		} else {
			h.Time = h.Expiry // the last packet that the stream could have
			taken = append(taken, h)
		}
		taken = slices.DeleteFunc(taken, func(h Header) bool { return h.Time.Before(now) && h.Fresh(now, TransitTolerance) != nil })
		for _, h := range taken {
			if w.Find(&h) == nil {
				t.Fatalf("at %v, a stream that expires at %v is forgotten", now, h.Expiry)
			}
		}
		if live := w.Live(now); live > 20 {
			t.Fatalf("the window holds %d streams", live)
		}
	}
	if refused == 0 || w.Live(now.Add(time.Hour)) != 0 {
		t.Errorf("the window refused %d streams, and keeps %d", refused, w.Live(now))
	}
}
