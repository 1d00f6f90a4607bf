package text

import "slices"

const (
	// usualText is how much unfamiliar text in one passage can be an advert. Less is the name of a
	// place or a thing.
	usualText = 5 * word
	// unusualText is enough where no other sponsor has text, and such passages add up.
	unusualText = 3 * word
	// repeatedText is how much of it must have gone to other cells.
	repeatedText = 3 * word
	// fewTags is how many unfamiliar names an event's arrays can have and be no text.
	fewTags = 12 * word
	// habitLife is after how many of a field's passages a sponsor no longer has a habit there.
	habitLife = 4096
	// pitchLife is the same for links amid words, which are what most adverts have.
	pitchLife = 128
)

// A field is what sponsors do in one attribute, or in keys, or in the payload. What several
// others do there is no sign of an advert. It belongs to the watcher's lock.
type field struct {
	passages int // that it has learned from
	// These sponsors have put any text there, any domain that stands alone, and any names in an array.
	writers, hosters, taggers habit
	// These sponsors have put unfamiliar text there: prose, and the same prose in several cells.
	authors, repeaters habit
	bare, pitches      linkHabits
}

// linkHabits have the sponsors with unfamiliar links or phone numbers, and with the same one in several cells.
type linkHabits struct{ senders, repeaters habit }

// A habit has the last few sponsors that did something, with the count of passages at which each did.
type habit [4]struct {
	sponsor uint64
	at      int
}

func (h *habit) add(sponsor uint64, at int) {
	oldest := 0
	for i := range h {
		if h[i].sponsor == sponsor {
			oldest = i
			break
		}
		if h[i].at < h[oldest].at {
			oldest = i
		}
	}
	h[oldest].sponsor, h[oldest].at = sponsor, at+1
}

func (h *habit) drop(sponsor uint64) {
	for i := range h {
		if h[i].sponsor == sponsor {
			h[i].at = 0
		}
	}
}

func (h *habit) others(sponsor uint64, since int) (n int) {
	for _, other := range h {
		if other.at > max(0, since) && other.sponsor != sponsor {
			n++
		}
	}
	return n
}

// norms are a field's habits, as they bear on one sponsor's passage.
type norms struct {
	unusual       bool // no other sponsor has text there
	prose         bool
	bulletins     bool // prose that is repeated
	links         bool
	repeatedLinks bool
	tags          bool // a few names in an array are no text
	hosts         bool // a domain that stands alone may be the name of a host
}

// fieldOf returns an empty field if there is no room for it.
func (c *check) fieldOf(p *passage) *field {
	f, ok := c.watcher.fields.get(p.field)
	if ok {
		return f
	}
	f = new(field)
	if c.sponsor.addedFields < maxAddedFields {
		c.sponsor.addedFields++
		c.watcher.fields.put(p.field, f)
	}
	return f
}

func (f *field) norms(c *check, p *passage) norms {
	w, lately := c.watcher, f.passages-habitLife
	links, life := f.linksLike(p)
	return norms{
		unusual:       f.writers.others(c.Sponsor, 0) == 0 && w.seniors.others(c.Sponsor, 0) > 0 && w.events >= foundingEvents,
		prose:         f.authors.others(c.Sponsor, lately) >= 2,
		bulletins:     f.repeaters.others(c.Sponsor, lately) >= 2,
		hosts:         f.hosters.others(c.Sponsor, 0) > 0 || f.writers.others(c.Sponsor, 0) == 0,
		tags:          f.taggers.others(c.Sponsor, 0) > 0 || f.writers.others(c.Sponsor, 0) == 0,
		links:         links.senders.others(c.Sponsor, f.passages-life) >= 2,
		repeatedLinks: links.repeaters.others(c.Sponsor, f.passages-life) >= 2,
	}
}

func (f *field) linksLike(p *passage) (_ *linkHabits, life int) {
	if p.isProse() {
		return &f.pitches, pitchLife
	}
	return &f.bare, habitLife
}

// learn notes a passage. Only sponsors that were not made for the purpose have habits, and only
// by terms of their own, so that the senders of one advert cannot excuse each other.
func (f *field) learn(c *check, p *passage, terms []sighted) {
	if !c.sponsor.senior(c.now) && !c.sponsor.founder {
		return
	}
	f.passages++
	f.writers.add(c.Sponsor, f.passages)
	if slices.ContainsFunc(c.terms[p.from:p.to], func(t term) bool { return t.contact && t.weight == hostWeight }) {
		f.hosters.add(c.Sponsor, f.passages)
	}
	if slices.ContainsFunc(c.terms[p.from:p.to], func(t term) bool { return t.name }) {
		f.taggers.add(c.Sponsor, f.passages)
	}
	var own, repeated weight
	for _, t := range terms {
		switch {
		case t.sighting == nil || t.shared:
		case t.contact:
			links, _ := f.linksLike(p)
			links.senders.add(c.Sponsor, f.passages)
			if t.spread >= 2 {
				links.repeaters.add(c.Sponsor, f.passages)
			}
		case t.spread >= 2:
			own, repeated = own+t.weight, repeated+t.weight
		default:
			own += t.weight
		}
	}
	if own >= unusualText {
		f.authors.add(c.Sponsor, f.passages)
	}
	if repeated >= unusualText {
		f.repeaters.add(c.Sponsor, f.passages)
	}
}

// unlearn keeps a suspect passage from excusing the next sponsor's. A senior's repeated prose
// still counts, or a feed of bulletins would never be known as one.
func (c *check) unlearn(p *passage) {
	c.watcher.mu.Lock()
	defer c.watcher.mu.Unlock()
	f := c.fieldOf(p)
	links, _ := f.linksLike(p)
	links.senders.drop(c.Sponsor)
	links.repeaters.drop(c.Sponsor)
	if !c.sponsor.senior(c.now) {
		f.repeaters.drop(c.Sponsor)
	}
}
