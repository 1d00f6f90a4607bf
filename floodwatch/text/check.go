package text

import (
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/event"
)

// termsPerLock keeps a long text from holding up the family's other publishers.
const termsPerLock = 256

// A check is the judging of one batch.
type check struct {
	reader
	Sender
	watcher *Watcher
	sponsor *sponsor
	ids     []string
	now     time.Time

	// These are about the event in hand.
	event   event.Event
	cell    uint32 // 0 until it is needed
	sighted []sighted
	names   weight // unfamiliar, in its arrays so far
}

// A sighted term is one that is not familiar. Its sighting is nil if that found no room.
type sighted struct {
	term
	*sighting
}

// A measure is how much of some text is unfamiliar, and how much of that has gone to other cells too.
type measure struct {
	words, contacts, repeatedWords, repeatedContacts weight
	lost                                             weight // it found no room, so nothing is known of where it has gone
}

func (m measure) unfamiliar() weight { return m.words + m.contacts }
func (m measure) repeated() weight   { return m.repeatedWords + m.repeatedContacts }

var checks = sync.Pool{New: func() any { return new(check) }}

func (c *check) judge(e event.Event) (_ Finding, suspect bool) {
	c.event, c.cell, c.sighted, c.names = e, 0, c.sighted[:0], 0
	repeated, fresh := c.weigh()
	if repeated == nil && fresh != nil && c.isPitch(fresh) && c.width(true) >= spreadCells-1 {
		repeated = fresh
	}
	switch {
	case repeated != nil:
		c.noteSuspect()
		c.unlearn(repeated)
		return Finding{Repeated: true, Why: "it sent one unfamiliar text with many different values: " + repeated.quote()}, true
	case fresh != nil && c.Paced:
		if due := c.due(fresh); due.After(c.now) {
			c.unlearn(fresh)
			// Events that are due in the same second are held together.
			return Finding{Due: due.Truncate(time.Second).Add(time.Second), Why: "its sponsor sends unfamiliar text faster than slow start allows: " + fresh.quote()}, true
		}
	case fresh != nil && slices.ContainsFunc(c.sighted, func(t sighted) bool { return t.sighting == nil }):
		return Finding{Why: "it sends more unfamiliar words than floodwatch can remember: " + fresh.quote()}, true
	}
	return Finding{}, false
}

// weigh returns a passage of the event that is a repeated advert, and one that could be a new one, if there are such.
func (c *check) weigh() (repeated, fresh *passage) {
	var unusual, unusualRepeated weight
	for i := range c.passages {
		p := &c.passages[i]
		start := len(c.sighted)
		m, n := c.measure(p)
		areNames := !slices.ContainsFunc(c.sighted[start:], func(t sighted) bool { return !t.name })
		if areNames {
			c.names += m.unfamiliar()
		}
		var isRepeated, isFresh bool
		switch {
		case m.unfamiliar() == 0 || !n.unusual && m.unfamiliar() < usualText:
			c.Memo.add(p.id)
		case areNames && c.names <= fewTags && n.tags && !n.unusual:
		case n.unusual:
			unusual, unusualRepeated = unusual+m.unfamiliar(), unusualRepeated+m.repeated()
			isRepeated, isFresh = unusualRepeated >= repeatedText, unusual >= unusualText
		case n.bulletins:
			isRepeated, isFresh = m.repeatedContacts >= usualText, m.contacts >= usualText
		case n.prose:
			isRepeated, isFresh = m.repeated() >= usualText, m.contacts >= usualText
		default:
			isRepeated, isFresh = m.repeated() >= repeatedText, true
		}
		if isRepeated && repeated == nil {
			repeated = p
		}
		if (isFresh || m.lost >= usualText) && fresh == nil {
			fresh = p
		}
	}
	return repeated, fresh
}

// measure notes a passage's terms, and weighs them by the norms of its field.
func (c *check) measure(p *passage) (m measure, _ norms) {
	w, start := c.watcher, len(c.sighted)
	w.mu.Lock()
	defer w.mu.Unlock()
	f := c.fieldOf(p)
	n := f.norms(c, p)
	var all weight
	for i, t := range c.terms[p.from:p.to] {
		if (i+1)%termsPerLock == 0 {
			w.mu.Unlock()
			w.mu.Lock() // another publisher has had its turn
		}
		if s, familiar := c.use(t, p); !familiar {
			if t.contact && !n.hosts {
				t.weight = linkWeight
			}
			c.sighted, all = append(c.sighted, sighted{t, s}), all+t.weight
		}
	}
	for _, t := range c.sighted[start:] {
		// Where a name has been says nothing of an advert that has the same word.
		if t.sighting != nil && (n.unusual || all >= usualText) {
			t.sendTo(c.cellOf(p))
		}
		m.add(t, n)
	}
	f.learn(c, p, c.sighted[start:])
	return m, n
}

func (m *measure) add(t sighted, n norms) {
	unfamiliar, repeated := &m.words, &m.repeatedWords
	spread := t.sighting != nil && t.isSpread()
	if t.contact && (n.repeatedLinks || n.links && !spread) {
		t.weight = word
	} else if t.contact {
		unfamiliar, repeated = &m.contacts, &m.repeatedContacts
	}
	*unfamiliar += t.weight
	if t.sighting == nil {
		m.lost += t.weight
	} else if spread {
		*repeated += t.weight
	}
}

func (c *check) noteSuspect() {
	c.watcher.mu.Lock()
	defer c.watcher.mu.Unlock()
	for _, t := range c.sighted {
		if t.sighting != nil && t.isSpread() {
			t.suspect = true
		}
	}
}

func (c *check) due(p *passage) time.Time {
	cell, width := c.cellOf(p), c.width(false)
	c.watcher.mu.Lock()
	defer c.watcher.mu.Unlock()
	return c.sponsor.pace.due(c.now, cell, width)
}

// IsTime holds for what filters read as a time, and for any string that starts with a date, year first.
func IsTime(s string) bool {
	if len(s) >= len("2006-01-02") && (s[0] == '1' || s[0] == '2') && (s[4] == '-' || s[4] == '/') && s[7] == s[4] {
		return true
	}
	_, ok := event.ParseTime(s)
	return ok
}
