package text

import (
	"sync"
	"time"

	"github.com/weir-relay/weir/event"
)

// Each table holds between this many and twice as many. What has not been used lately goes first.
const (
	maxFamiliar   = 1 << 14
	maxUnfamiliar = 1 << 14
	maxFields     = 1 << 9
	maxSponsors   = 1 << 11
)

// A Watcher knows the text of one family of types. It is safe for concurrent use.
type Watcher struct {
	mu         sync.Mutex
	events     int
	seniors    habit
	familiar   generations[struct{}]
	unfamiliar generations[*sighting]
	fields     generations[*field]
	sponsors   generations[*sponsor]
}

// NewWatcher returns a Watcher that knows no text.
func NewWatcher() *Watcher {
	w := new(Watcher)
	w.familiar.size, w.unfamiliar.size, w.fields.size, w.sponsors.size = maxFamiliar, maxUnfamiliar, maxFields, maxSponsors
	return w
}

// A Sender is who some events are from, and as what.
type Sender struct {
	Type    string
	Sponsor uint64 // a hash of its name
	Named   bool
	// Released says that an admin has found no fault with the text that it sent under another sponsor.
	Released bool
	// Paced says that slow start applies.
	Paced bool
	Memo  *Memo
}

// A Finding is what is suspect about an event's text.
type Finding struct {
	Event int // its place
	// Repeated says that the text has gone to many cells. Otherwise it is new.
	Repeated bool
	// Due is when slow start lets new text go. It is zero if the sender is not paced, and has
	// brought more new text than can be remembered.
	Due time.Time
	Why string // a clause that quotes the text
}

// Judge reads every event, and returns a finding for each that is suspect. ids names the attributes
// that differ in every event, and so say nothing of whom one reaches.
func (w *Watcher) Judge(now time.Time, from Sender, events []event.Event, ids []string) (found []Finding) {
	c := checks.Get().(*check)
	defer checks.Put(c)
	c.Sender, c.watcher, c.ids, c.now = from, w, ids, now
	c.sponsor = w.sponsorOf(now, from.Sponsor)
	for i, e := range events {
		c.read(e, c.Memo)
		if len(c.passages) == 0 {
			continue
		}
		if f, suspect := c.judge(e); suspect {
			f.Event = i
			found = append(found, f)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events += len(events)
	c.sponsor.clean += len(events) - len(found)
	if c.sponsor.senior(now) {
		w.seniors.add(from.Sponsor, 0)
	}
	return found
}
