package admission

import (
	"sort"
	"sync"

	"github.com/weir-relay/weir/internal/wire"
)

// maxRefusals bounds the runs of refused events that are remembered for one
// identity. It is above the events that one connection can have in flight.
const maxRefusals = 32768

// A history is the first answers of one stream, for when an event comes again.
// An event that it does not mention was admitted.
type history struct {
	// mu is held from deciding a packet to forwarding it, which keeps the stream in order when it
	// comes over an old connection and a new one at once. It also guards the stream's next number.
	mu      sync.Mutex
	floor   uint64 // nothing is known of the numbers below
	refused []run  // in order; changes only under the identity's lock too

	verified fingerprints
}

type run struct {
	from, to uint64
	reason   wire.Reason
}

// record remembers a refusal. runs counts those of the whole identity; at the
// bound, this stream forgets its oldest, which then answers as a replay.
func (h *history) record(x wire.Exception, runs *int) {
	last := len(h.refused) - 1
	if last >= 0 && h.refused[last].to == x.Seq && h.refused[last].reason == x.Refusal.Reason {
		h.refused[last].to += x.Count
		return
	}
	h.refused = append(h.refused, run{x.Seq, x.Seq + x.Count, x.Refusal.Reason})
	if *runs < maxRefusals {
		*runs++
		return
	}
	h.floor, h.refused = max(h.floor, h.refused[0].to), h.refused[1:]
}

// appendAnswers appends the refusals among the numbers from up to to.
func (h *history) appendAnswers(dst []wire.Exception, from, to uint64) []wire.Exception {
	if from < h.floor {
		dst = append(dst, wire.Exception{Seq: from, Count: min(to, h.floor) - from, Refusal: errTooOld})
		from = h.floor
	}
	first := sort.Search(len(h.refused), func(i int) bool { return h.refused[i].to > from })
	for _, r := range h.refused[first:] {
		start, end := max(from, r.from), min(to, r.to)
		if start >= end {
			break
		}
		refusal := wire.Refuse(r.reason, "the event was refused when it was first sent; correct it and publish it anew")
		dst = append(dst, wire.Exception{Seq: start, Count: end - start, Refusal: refusal})
	}
	return dst
}
