package review

import (
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/relay/internal/reports"
)

// Figures sum up the queue for the metrics.
type Figures struct {
	// Held counts events.
	Held int64
	// Waited is the age of the oldest event that only an admin can release.
	Waited time.Duration
	// Each case counts once, by what it needs most: a decision on events that are held, nothing
	// but time since slow start has them all, a look at marked events, or a look at reports.
	Holding, Delaying, Marking, Reported int
	// Named and Strangers count the publishers that the subscribers of enough sponsors have reported.
	// One that is named on any of those types counts as named.
	Named, Strangers int
}

// Figures looks at every chunk.
func (q *Queue) Figures() (f Figures) {
	named := map[identity.ID]bool{} // has each reported publisher
	for _, c := range q.unsorted() {
		f.Held += c.Held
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
		if c.Reports >= reports.Quorum && !named[c.Publisher] {
			named[c.Publisher] = !c.Stranger || q.trusts(c.Publisher, c.Type) || q.allowed(c.Publisher)
		}
	}
	for _, isNamed := range named {
		if isNamed {
			f.Named++
		} else {
			f.Strangers++
		}
	}
	return f
}
