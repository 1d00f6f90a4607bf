package client

import (
	"testing"
	"time"

	"github.com/weir-relay/weir/internal/eventset"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

func TestOtherTrafficDoesNotPushOutHeldEventsOrAResumedStream(t *testing.T) {
	h := history{all: *newEventSets(), latest: &eventset.Set{Limit: latestSize}}
	held, resumed := new(pla.Header), &pla.Header{First: 7, Stream: pla.StreamID{1}}
	h.open(held, wire.MarkSweep|wire.MarkHeld)
	const events = 200000
	for seq := range uint64(events) {
		h.add(2 * seq) // as through a filter
	}
	h.open(resumed, 0)
	h.add(7)
	for n := range int64(60000) {
		h.open(&pla.Header{Expiry: time.Unix(n, 0)}, wire.MarkSweep)
		h.add(0)
	}
	if h.open(held, wire.MarkReleased); !h.has(0) || h.has(1) || !h.has(2*events-2) {
		t.Error("the held events are not known as they came")
	}
	if h.open(resumed, 0); !h.has(7) {
		t.Error("the resumed stream is forgotten")
	}
	if h.open(&pla.Header{Expiry: time.Unix(0, 0)}, 0); h.has(0) {
		t.Error("the first of the others is still there")
	}
}

func TestALiveSubscriptionKeepsOnlyAFewExpiredStreams(t *testing.T) {
	const streams = 10000
	s := Subscription{history: history{all: *newEventSets()}}
	start := time.Now()
	open := func(n int) bool {
		s.history.open(&pla.Header{Expiry: start.Add(time.Duration(n))}, 0)
		return s.history.has(0)
	}
	for n := range streams {
		open(n)
		s.history.add(0)
	}
	if s.trimHistory(&arrival{at: start.Add(pla.TransitTolerance - time.Second)}); !open(0) {
		t.Error("a stream that can still come is forgotten")
	}
	if s.trimHistory(&arrival{at: start.Add(time.Hour)}); open(streams-4000) || !open(streams-3000) {
		t.Error("it does not keep just the last 3,000 or so")
	}
}
