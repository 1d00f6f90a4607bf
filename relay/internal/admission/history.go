package admission

import (
	"sort"
	"sync"

	"github.com/weir-relay/weir/internal/wire"
)

// maxRefusals bounds the runs of refused or held events that are remembered for one
// identity. It is above the events that one connection can have in flight.
const maxRefusals = 32768

// A history is the first answers of one stream, for when an event comes again.
// An event that it does not mention was admitted, with no word of a hold.
type history struct {
	// mu is held from deciding a packet to forwarding it, which keeps the stream in order when it
	// comes over an old connection and a new one at once. It also guards the stream's next number.
	mu    sync.Mutex
	floor uint64 // nothing is known of the numbers below
	runs  []run  // in order; changes only under the identity's lock too

	verified fingerprints
}

type run struct {
	from, to uint64
	reason   wire.Reason
	held     *wire.Refusal // one of heldBecause, if the events were admitted
}

// record remembers a refusal or a hold. runs counts those of the whole identity; at the
// bound, this stream forgets its oldest, which then answers as a replay.
func (h *history) record(x wire.Exception, runs *int) {
	next := run{from: x.Seq, to: x.Seq + x.Count, reason: x.Refusal.Reason}
	if next.reason == wire.Held {
		next.held = x.Refusal
	}
	last := len(h.runs) - 1
	if last >= 0 && h.runs[last].to == next.from && h.runs[last].reason == next.reason && h.runs[last].held == next.held {
		h.runs[last].to = next.to
		return
	}
	h.runs = append(h.runs, next)
	if *runs < maxRefusals {
		*runs++
		return
	}
	h.floor, h.runs = max(h.floor, h.runs[0].to), h.runs[1:]
}

// repeatAnswers adds to an ack the refusals and holds among the numbers from its Next up to to.
func (h *history) repeatAnswers(ack *wire.Ack, to uint64) {
	from := ack.Next
	if from < h.floor {
		ack.Refused = append(ack.Refused, wire.Exception{Seq: from, Count: min(to, h.floor) - from, Refusal: errTooOld})
		from = h.floor
	}
	first := sort.Search(len(h.runs), func(i int) bool { return h.runs[i].to > from })
	for _, r := range h.runs[first:] {
		start, end := max(from, r.from), min(to, r.to)
		if start >= end {
			break
		}
		if r.held != nil {
			ack.Held = append(ack.Held, wire.Exception{Seq: start, Count: end - start, Refusal: r.held})
			continue
		}
		refusal := wire.Refuse(r.reason, "the event was refused when it was first sent; correct it and publish it anew")
		ack.Refused = append(ack.Refused, wire.Exception{Seq: start, Count: end - start, Refusal: refusal})
	}
}
