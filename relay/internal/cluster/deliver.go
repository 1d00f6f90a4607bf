package cluster

import (
	"runtime"
	"sync"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

const (
	// Up to maxArrivals packets are verified together, on one more core for each arrivalsPerCore.
	maxArrivals, arrivalsPerCore = 64, 4
)

// An arrival is a packet from another process, between its envelope and its subscribers.
type arrival struct {
	events
	publisher   string       // its chain
	forward     *mesh.Source // nil unless it is for other relays
	subscribers bool         // it is for those of this process
	sample      bool

	// These come from its check.
	frame   *outbox.Buffer
	burst   admission.Burst
	dropped wire.Reason
}

// takeEvents leaves a packet for [receiver.deliver], unless nothing here needs it.
func (r *receiver) takeEvents(from *remoteProcess, e events, chain string) {
	fromClient, wanted, p := e.source != 0, e.flags&flagWanted != 0, r.process
	a := &r.arrivals[r.arrived]
	a.forward = nil
	if known := from.sources[e.source]; wanted && known != nil {
		a.forward = known.Source
	} else if wanted && (fromClient || e.flags&flagReview != 0) && p.leads() {
		a.forward = r.node.NewSource() // a client's claims are on their way, and the review queue has none
	}
	// A mere sample is for the hints of stored subscriptions. It is older than any live one.
	a.subscribers = p.subscriptions.Wants(e.eventType) && (wanted || !p.interest.has(e.eventType))
	a.sample = fromClient && e.mark == 0 && (e.flags&flagSample != 0 || r.setup.Gate.Traffic().Young(event.Family(e.eventType)))
	if a.forward == nil && !a.subscribers && !a.sample {
		return
	}
	a.events, a.publisher = e, chain
	r.arrived++
	if r.arrived == maxArrivals {
		r.deliver()
	}
}

// deliver verifies the packets that have arrived, and then passes them on in order.
func (r *receiver) deliver() {
	if r.arrived == 0 {
		return
	}
	arrivals := r.arrivals[:r.arrived]
	r.arrived = 0
	cores := max(1, min(len(arrivals)/arrivalsPerCore, runtime.GOMAXPROCS(0)))
	checkShare := func(core int) {
		for i := core; i < len(arrivals); i += cores {
			arrivals[i].dropped = r.check(&arrivals[i])
		}
	}
	var checking sync.WaitGroup
	for core := 1; core < cores; core++ {
		checking.Go(func() { checkShare(core) })
	}
	checkShare(0)
	checking.Wait()
	now := time.Now()
	for i := range arrivals {
		r.passOn(now, &arrivals[i])
	}
}

func (r *receiver) passOn(now time.Time, a *arrival) {
	defer a.frame.Release()
	a.packet = nil
	if a.dropped != "" {
		r.node.NoteLoss(a.eventType, a.dropped)
		return
	}
	b := &a.burst
	b.Mark = a.mark
	if a.subscribers {
		r.feed.Publish(b, a.frame)
	}
	if a.forward != nil {
		a.forward.Publish(b, a.frame)
	}
	if a.sample {
		r.setup.Gate.Sample(now, b)
	}
}

// check parses a packet into its burst, or says why it is dropped, as when its publisher has been shut out
// since another process took it. A key that was replaced while its events were held is no reason to drop their release.
func (r *receiver) check(a *arrival) wire.Reason {
	a.frame = outbox.BufferOf(a.packet)
	cred := r.setup.Authority.Verify(a.publisher)
	if cred == nil {
		return wire.Untrusted
	}
	if !a.mark.Released() {
		if refusal := r.setup.Lists.Refuse(cred); refusal != nil {
			return refusal.Reason
		}
	} else if r.setup.Authority.Trust().Revoked(cred) {
		return wire.Revoked
	}
	if !a.burst.ParseAdmitted(a.frame.B, cred, r.keys.Of(cred.Key())) {
		return wire.Unavailable
	}
	return ""
}
