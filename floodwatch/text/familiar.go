package text

import (
	"slices"
	"strings"
	"time"
)

const (
	// ripe is how long a term or a sponsor must have been around to count for much.
	ripe = 10 * time.Minute
	// A family is new for its first foundingEvents. All of its text is unfamiliar then.
	foundingEvents = 256
	// seniorEvents is how many events that were not suspect make a sponsor senior.
	seniorEvents = 8
	// maxAdded is how many unfamiliar terms one sponsor can add in the time ripe, so that it
	// cannot push out what is known of its advert.
	maxAdded = maxUnfamiliar / 4
	// maxAddedFields likewise keeps it from pushing out what is known of others' ways.
	maxAddedFields = maxFields / 4
	// spreadCells is how many cells a term goes to before it counts as repeated. A link or a phone
	// number amid words takes one less.
	spreadCells = 4
)

// A sponsor is what a family knows of one. It belongs to the watcher's lock.
type sponsor struct {
	since   time.Time
	founder bool // it came while the family was new
	clean   int  // events
	pace    pace
	tags    *tagPace // nil until it sends a long list

	added       int // unfamiliar terms
	addedFields int
	addedSince  time.Time
}

func (w *Watcher) sponsorOf(now time.Time, id uint64) *sponsor {
	w.mu.Lock()
	defer w.mu.Unlock()
	s, ok := w.sponsors.get(id)
	if !ok {
		s = &sponsor{since: now, founder: w.events < foundingEvents}
		w.sponsors.put(id, s)
	}
	if now.Sub(s.addedSince) >= ripe {
		s.added, s.addedFields, s.addedSince = 0, 0, now
	}
	return s
}

// senior holds for a sponsor that cannot have been made for the advert in hand.
func (s *sponsor) senior(now time.Time) bool {
	return s.clean >= seniorEvents && (s.founder || now.Sub(s.since) >= ripe)
}

// mayAdd keeps half of the room for text that is long enough to be an advert.
func (s *sponsor) mayAdd(p *passage) bool {
	if s.added >= maxAdded || s.added >= maxAdded/2 && p.to-p.from < 3 && !strings.Contains(p.text, ".") {
		return false
	}
	s.added++
	return true
}

// A sighting is what is known of an unfamiliar term. It belongs to the watcher's lock.
type sighting struct {
	born   int64  // in Unix seconds
	first  uint64 // sponsor
	senior uint64 // the first such sponsor to use it, or 0
	cells  [spreadCells]uint32
	spread uint8 // cells so far

	pitch    bool // it is a link or a phone number amid words, as in most adverts
	founding bool // it came while the family was new, and needs no age
	shared   bool // by two sponsors
	vouched  bool // by a sponsor that is senior, named or a founder
	suspect  bool // it has been part of a repeated text
}

// use notes a use of a term, and reports whether the term is familiar. The sighting of one
// that is not is nil if it finds no room. It needs the watcher's lock.
func (c *check) use(t term, p *passage) (_ *sighting, familiar bool) {
	w := c.watcher
	if _, ok := w.familiar.get(t.hash); ok {
		return nil, true
	}
	s, ok := w.unfamiliar.get(t.hash)
	if !ok {
		if !c.sponsor.mayAdd(p) {
			return nil, false
		}
		s = &sighting{born: c.now.Unix(), first: c.Sponsor, pitch: t.contact && p.isProse()}
		s.founding = w.events < foundingEvents && !s.pitch
		w.unfamiliar.put(t.hash, s)
	}
	if !s.usedBy(c) {
		return s, false
	}
	w.unfamiliar.delete(t.hash)
	w.familiar.put(t.hash, struct{}{})
	return nil, true
}

// usedBy reports whether this use makes the term familiar, which always takes two sponsors.
func (s *sighting) usedBy(c *check) bool {
	senior := c.sponsor.senior(c.now)
	if senior && s.senior == 0 {
		s.senior = c.Sponsor
	}
	s.shared = s.shared || c.Sponsor != s.first
	s.vouched = s.vouched || senior || c.Named || c.sponsor.founder
	aged := c.now.Sub(time.Unix(s.born, 0)) >= ripe
	return s.shared && (s.founding || c.Released && s.suspect || senior && s.senior != c.Sponsor || aged && (s.vouched || !s.suspect))
}

func (s *sighting) sendTo(cell uint32) {
	if s.spread < spreadCells && !slices.Contains(s.cells[:s.spread], cell) {
		s.cells[s.spread] = cell
		s.spread++
	}
}

func (s *sighting) isSpread() bool {
	return s.spread == spreadCells || s.pitch && s.spread == spreadCells-1
}
