package admission_test

import (
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
)

func TestForwardingHoldsUpNoOtherConnectionOfTheIdentity(t *testing.T) {
	f := newFixture(t, "")
	id := f.anyone()
	slow, other := f.connect(id, "quake"), f.connect(id, "quake")
	slow.onForward = func(*admission.Burst) {
		done := make(chan struct{})
		go func() {
			defer close(done)
			_ = other.publish(other.header("quake"), tb.Count(0, 1)...)
			_ = other.claim(pla.KindSubscription, "quake", "n = 1")
		}()
		select {
		case <-done:
			other.wantCalls("ack", "forward", "route")
		case <-time.After(tb.Timeout):
			t.Error("the other connection waits")
		}
	}
	wantReason(t, slow.publish(slow.header("quake"), tb.Count(0, 1)...), "")
	slow.wantCalls("ack", "forward")
}

func TestAStreamOverSeveralConnectionsIsForwardedOnceAndInOrder(t *testing.T) {
	const packets = 200
	f := newFixture(t, `floodwatch.mode = "off"`)
	id := f.anyone()
	h := f.connect(id).header("quake")
	var (
		forwarded []uint64 // only the gate guards it
		senders   sync.WaitGroup
	)
	for range 4 {
		c, h := f.connect(id, "quake"), h
		c.onForward = func(b *admission.Burst) {
			runtime.Gosched()
			forwarded = append(forwarded, b.First)
		}
		senders.Go(func() {
			for ; h.First < packets; h.First++ {
				if r := c.publish(h, tb.Count(0, 1)...); r != nil {
					t.Error(r)
				}
			}
		})
	}
	senders.Wait()
	if len(forwarded) != packets || !slices.IsSorted(forwarded) {
		t.Errorf("the numbers %v were forwarded", forwarded)
	}
}

func TestEachPacketOfAGroupGetsTheResultOfItsOwnSignature(t *testing.T) {
	f := newFixture(t, `floodwatch.mode = "off"`)
	var senders sync.WaitGroup
	// More than one group holds, with a clock that stands still so that the gate is always busy.
	for i := range 80 {
		c := f.connect(f.anyone(), "quake")
		senders.Go(func() {
			for n := range 6 {
				h, events := c.header("quake"), tb.Count(0, 1)
				if (i+n)%3 > 0 {
					if r := c.publish(h, events...); r != nil {
						t.Errorf("an honest packet got %v", r)
					}
				} else if r := c.send(c.forge(h, events...)); r == nil || r.Reason != wire.BadSignature {
					t.Errorf("a forgery got %v", r)
				}
			}
		})
	}
	senders.Wait()
}

func TestNothingIsForwardedAfterAReviewHasCutTheAdvertisement(t *testing.T) {
	f := newFixture(t, "floodwatch.mode = \"off\"\nblackhole = { standing = \"cut\", max_advertised_share = 0.5 }")
	var clients []*client
	for range 3 {
		c := f.connect(f.anyone())
		wantReason(t, c.claim(pla.KindAdvertisement, "quake", "n > -9999"), "")
		clients = append(clients, c)
	}
	var senders sync.WaitGroup
	done := make(chan struct{})
	for _, c := range clients {
		senders.Go(func() {
			for c.publish(c.header("quake"), tb.Count(0, 50)...) == nil {
				runtime.Gosched()
			}
		})
	}
	go func() { senders.Wait(); close(done) }()
	for running := true; running; runtime.Gosched() {
		select {
		case <-done:
			running = false
		default:
			f.Review()
			f.Prune(f.now)
		}
	}
	for _, c := range clients {
		cut := slices.Index(c.calls, "unroute")
		if cut < 0 || slices.Contains(c.calls[cut:], "forward") {
			t.Errorf("the outlet got %v", c.calls[max(0, cut):])
		}
	}
}
