package client

import (
	"time"

	"github.com/weir-relay/weir/internal/eventset"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// A history keeps three classes of stream apart, so that a flood of one does not push out the others.
const (
	classPassed = iota
	// classResumed are stored streams whose beginning did not come. That may be in a log which
	// is out of reach, with copies of what did.
	classResumed
	// classHeld are held and released events. After a crash or a failover, an event can also pass.
	classHeld
	classes
)

const (
	// classSize bounds each class, in bytes.
	classSize = 16 << 20
	// expiredSize is how much of a class is kept of streams that can come again only in a release.
	expiredSize = 1 << 20
	// latestSize bounds what goes into a position, which the proxy sends with every event.
	latestSize = 12 << 10
)

// A history is the events that a subscription has returned, less those that it has
// forgotten. It tells the second copy of an event that was released, or that its publisher sent
// again to another relay.
type history struct {
	all     eventSets
	unsaved *eventSets    // since the cursor was saved; nil unless it has a file
	latest  *eventset.Set // nil unless it reads the logs

	// The packet that is being read.
	key   eventset.Key
	class int
	known [classes]*eventset.Stream
	added []eventset.Span // not yet in the sets, which take a packet faster than its single events
}

type eventSets [classes]eventset.Set

func newEventSets() *eventSets {
	return &eventSets{{Limit: classSize}, {Limit: classSize}, {Limit: classSize}}
}

// open turns to a verified packet.
func (h *history) open(p *pla.Header, mark wire.Mark) {
	h.flush()
	h.key = eventset.KeyOf(p)
	for class := range h.known {
		h.known[class] = h.all[class].FindKey(h.key)
	}
	begunBefore := p.First > 0 || p.Expiry.Sub(p.Time) < pla.StreamLife-time.Second
	switch {
	case mark.Held() || mark.Released():
		h.class = classHeld
	case h.latest != nil && begunBefore && h.known[classPassed] == nil:
		h.class = classResumed
	default:
		h.class = classPassed
	}
}

// isNewStream reports whether nothing has been returned of the open packet's stream.
func (h *history) isNewStream() bool { return h.known == [classes]*eventset.Stream{} }

// trim keeps a subscription that runs for long from growing to its bounds. Every copy that
// was sent before a time must have been read.
func (h *history) trim(readUpTo time.Time) {
	expired := readUpTo.Add(-pla.TransitTolerance)
	h.all[classPassed].Trim(expiredSize, expired)
	h.all[classResumed].Trim(expiredSize, expired)
}

// has reports whether an event of the open packet has been returned from another.
func (h *history) has(seq uint64) bool {
	return h.known[classPassed].Has(seq) || h.known[classResumed].Has(seq) || h.known[classHeld].Has(seq)
}

// add notes that an event of the open packet is returned.
func (h *history) add(seq uint64) {
	if n := len(h.added); n > 0 && h.added[n-1].To == seq {
		h.added[n-1].To++
	} else {
		h.added = append(h.added, eventset.Span{From: seq, To: seq + 1})
	}
}

func (h *history) flush() {
	if len(h.added) == 0 {
		return
	}
	h.all[h.class].OpenKey(h.key).Merge(h.added)
	if h.unsaved != nil {
		h.unsaved[h.class].OpenKey(h.key).Merge(h.added)
	}
	if h.latest != nil {
		h.latest.OpenKey(h.key).Merge(h.added)
	}
	h.added = h.added[:0]
}

// encode leaves out the streams of which no copy can follow a horizon. It returns nil if that is all of them.
func (sets *eventSets) encode(horizon time.Time) []byte {
	b := sets[classPassed].Append(nil, horizon)
	b = sets[classResumed].Append(b, horizon)
	b = sets[classHeld].Append(b, horizon.Add(-wire.MaxHold))
	if len(b) == classes {
		return nil
	}
	return b
}

// load adds any number of results of encode.
func (sets *eventSets) load(b []byte) (err error) {
	for i := 0; len(b) > 0 && err == nil; i++ {
		b, err = sets[i%classes].Load(b)
	}
	return err
}
