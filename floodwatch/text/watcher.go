// Package text finds adverts in events: one unfamiliar text that is sent to many places, and ever
// new text from one sponsor. docs/floodwatch.md gives the rules.
//
// It is part of weir's implementation, and its API may change in any release.
package text

import (
	"fmt"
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

// termsPerLock keeps a long text from holding up the family's other publishers.
const termsPerLock = 256

// A Watcher knows the text of one family of types. It is safe for concurrent use.
type Watcher struct {
	mu         sync.Mutex
	events     int
	seniors    sponsorSet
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

// Cells divide a type's content space.
type Cells interface {
	// Cell is the same for events that would reach about the same subscribers.
	Cell(event.Event) uint32
	// Scheme changes when earlier cells can no longer be compared with new ones.
	Scheme() uint32
}

// A Sender is who some events are from.
type Sender struct {
	Sponsor uint64 // a hash of its name
	Named   bool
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

// A check is the judging of one batch.
type check struct {
	reader
	Sender
	watcher *Watcher
	sponsor *sponsor
	cells   Cells
	now     time.Time

	// These are about the event in hand.
	sighted []sighted
	lost    bool // a term found no room
}

// A sighted term is one of an event's that is not familiar.
type sighted struct {
	*sighting
	weight weight
}

var checks = sync.Pool{New: func() any { return new(check) }}

// Judge reads every event, and returns a finding for each that is suspect.
func (w *Watcher) Judge(now time.Time, from Sender, events []event.Event, cells Cells) (found []Finding) {
	c := checks.Get().(*check)
	defer checks.Put(c)
	c.Sender, c.watcher, c.cells, c.now = from, w, cells, now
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
		w.seniors.add(from.Sponsor)
	}
	return found
}

func (c *check) judge(e event.Event) (_ Finding, suspect bool) {
	telling := c.weigh()
	if telling == nil {
		return Finding{}, false
	}
	cell, scheme := c.cells.Cell(e), c.cells.Scheme()
	switch {
	case c.spread(cell, scheme):
		return Finding{Repeated: true, Why: "it sent one unfamiliar text with many different values: " + telling.quote()}, true
	case c.Paced:
		c.watcher.mu.Lock()
		due := c.sponsor.pace.due(c.now, cell)
		c.watcher.mu.Unlock()
		if due.After(c.now) {
			return Finding{Due: due.Truncate(time.Second).Add(time.Second), Why: "its sponsor sends unfamiliar text faster than slow start allows: " + telling.quote()}, true
		}
	case c.lost:
		return Finding{Why: "it sends more unfamiliar words than floodwatch can remember: " + telling.quote()}, true
	}
	return Finding{}, false
}

// weigh notes the event's terms. If the unfamiliar ones are enough for an advert, it returns the
// passage with the most, and leaves in c.sighted those of each passage that has a part in it.
func (c *check) weigh() (heaviest *passage) {
	c.sighted, c.lost = c.sighted[:0], false
	var most, unusual weight
	telling := false
	for i := range c.passages {
		p, start := &c.passages[i], len(c.sighted)
		w, needed := c.note(p)
		switch {
		case w > 0 && needed == unusualText:
			unusual += w
			telling = telling || unusual >= unusualText
		case w >= needed:
			telling = true
		default:
			c.sighted = c.sighted[:start]
			c.Memo.add(p.id)
			continue
		}
		if w > most {
			heaviest, most = p, w
		}
	}
	if !telling {
		return nil
	}
	return heaviest
}

// note returns the weight of a passage's unfamiliar terms, and how much is needed in its field.
func (c *check) note(p *passage) (unfamiliar, needed weight) {
	w := c.watcher
	w.mu.Lock()
	defer w.mu.Unlock()
	f := w.fieldOf(p.field)
	for i, t := range c.terms[p.from:p.to] {
		if (i+1)%termsPerLock == 0 {
			w.mu.Unlock()
			w.mu.Lock() //nolint:staticcheck // another publisher has had its turn
		}
		if s, familiar := c.use(t, p); !familiar {
			counts := f.weigh(t, c)
			unfamiliar += counts
			c.sighted = append(c.sighted, sighted{s, counts})
		}
	}
	return unfamiliar, f.use(c)
}

// spread reports whether enough of the event's unfamiliar text has gone to other cells too.
func (c *check) spread(cell, scheme uint32) bool {
	c.watcher.mu.Lock()
	defer c.watcher.mu.Unlock()
	var total weight
	for _, s := range c.sighted {
		if s.sighting != nil && s.sendTo(cell, scheme) {
			total += s.weight
		}
	}
	if total < repeatedText {
		return false
	}
	for _, s := range c.sighted {
		if s.sighting != nil && s.isSpread() {
			s.suspect = true
		}
	}
	return true
}

// quote keeps what a publisher chose from passing as anything but text.
func (p *passage) quote() string {
	switch p.field {
	case keysField:
		return fmt.Sprintf("%.80q as a key", p.text)
	case payloadField:
		return fmt.Sprintf("%.80q in the payload", p.text)
	default:
		return fmt.Sprintf("%.80q in %.40q", p.text, p.name)
	}
}
