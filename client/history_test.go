package client

import (
	"testing"
	"time"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

func TestOtherTrafficDoesNotPushOutHeldEvents(t *testing.T) {
	h, first := newHistory(), new(pla.Header)
	held, _ := h.open(first, wire.MarkSweep|wire.MarkHeld)
	const events = 200000
	for seq := range uint64(events) {
		held.Add(2 * seq) // as through a filter
	}
	for n := range int64(100000) {
		other, _ := h.open(&pla.Header{Expiry: time.Unix(n, 0)}, wire.MarkSweep)
		other.Add(0)
	}
	if held, _ = h.open(first, wire.MarkReleased); !held.Has(0) || held.Has(1) || !held.Has(2*events-2) {
		t.Error("the held events are not known as they came")
	}
}
