package review

import (
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/relay/internal/reports"
)

// Figures are what anyone may know of the queue. No publisher can move one by sending events
// that are held for reports, or it could learn that it was reported.
type Figures struct {
	// Held counts the events that their publishers know to be held.
	Held int64
	// Waited is the age of the oldest event that only an admin can release.
	Waited time.Duration
	// Each case counts once, by what it needs most: a decision on events that are held, nothing
	// but time since slow start has them all, a look at marked events, or a look at reports.
	Holding, Delaying, Marking, Reported int
	// Named and Strangers count the publishers that the subscribers of enough sponsors have reported.
	Named, Strangers int
}

// Figures looks at every chunk.
func (q *Queue) Figures() (f Figures) {
	reported := map[identity.ID]bool{}
	for _, c := range q.unsorted() {
		switch {
		case c.Held > c.Delayed:
			f.Holding++
			f.Waited = max(f.Waited, q.holdFor()-time.Until(c.Expires))
		case c.Held > 0:
			f.Delaying++
		case c.Marked > 0:
			f.Marking++
		default:
			f.Reported++
		}
		if c.Reports < reports.Quorum || reported[c.Publisher] {
			continue
		}
		reported[c.Publisher] = true
		if c.Stranger && !q.trusts(c.Publisher, c.Type) {
			f.Strangers++
		} else {
			f.Named++
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, k := range q.cases {
		for c := range q.undecided(k) {
			if !c.reported {
				f.Held += c.events
			}
		}
	}
	return f
}
