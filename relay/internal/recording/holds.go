package recording

import (
	"container/heap"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
)

// holds stands in for the review queue of a relay where no admin decides and nobody reports.
type holds struct {
	limits    policies.Floodwatch
	waiting   holdHeap
	bySponsor map[string]int64 // in bytes
	total     int64
}

// A hold is some events of one packet that are held.
type hold struct {
	client   *client
	sponsor  string
	events   int
	bytes    int64
	until    time.Time
	releases bool // at until, and does not discard
}

// Standing is always blank.
func (*holds) Standing(identity.ID, string) admission.Standing { return admission.Standing{} }

// Room is what the policy leaves to a publisher's sponsor.
func (h *holds) Room(publisher *identity.Credential, _ wire.Mark) int64 {
	own := int64(h.limits.HoldSize) - h.bySponsor[publisher.Sponsor()]
	return max(0, min(own, int64(h.limits.HoldTotal)-h.total))
}

func (h *holds) add(now time.Time, from *client, part *admission.Burst) *hold {
	held := &hold{client: from, sponsor: part.Publisher.Sponsor(), events: len(part.Admitted), until: now.Add(time.Duration(h.limits.HoldFor))}
	if !part.Due.IsZero() && !part.Due.After(held.until) {
		held.until, held.releases = later(now, part.Due), true
	}
	for _, e := range part.Admitted {
		held.bytes += int64(len(e.Bytes()))
	}
	from.Held += held.events
	h.bySponsor[held.sponsor] += held.bytes
	h.total += held.bytes
	heap.Push(&h.waiting, held)
	return held
}

// advance releases what is due, and discards what has waited too long, which still counts as held.
func (h *holds) advance(now time.Time) {
	for len(h.waiting) > 0 && !h.waiting[0].until.After(now) {
		held := heap.Pop(&h.waiting).(*hold)
		h.bySponsor[held.sponsor] -= held.bytes
		h.total -= held.bytes
		if held.releases {
			held.client.Held -= held.events
			held.client.Delayed += held.events
		}
	}
}

// A holdHeap has first the hold that ends first.
type holdHeap []*hold

func (h holdHeap) Len() int           { return len(h) }
func (h holdHeap) Less(i, j int) bool { return h[i].until.Before(h[j].until) }
func (h holdHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *holdHeap) Push(x any)        { *h = append(*h, x.(*hold)) }

func (h *holdHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
