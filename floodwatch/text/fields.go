package text

const (
	// usualText is how much unfamiliar text in one passage can be an advert. Less is the name of a
	// place or a thing.
	usualText = 5 * word
	// unusualText is enough where no other sponsor has text, and such passages add up.
	unusualText = 3 * word
	// repeatedText is how much of it must have gone to other cells.
	repeatedText = 3 * word
	// habitLife is after how many of a field's passages a sponsor no longer has a habit there.
	habitLife = 4096
)

// A field is what sponsors do in one attribute, or in keys, or in the payload. What several
// others do there is no sign of an advert. It belongs to the watcher's lock.
type field struct {
	passages int
	writers  habit
	// These sponsors have put unfamiliar text there: prose, the same prose in several cells, and
	// links or phone numbers, alone or amid words.
	authors, repeaters habit
	linkers            [2]habit
}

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

func (h *habit) others(sponsor uint64, at int) (n int) {
	for _, other := range h {
		if other.at > 0 && other.sponsor != sponsor && at-other.at < habitLife {
			n++
		}
	}
	return n
}

// norms are a field's habits, as they bear on one sponsor's passage.
type norms struct {
	unusual   bool // no other sponsor has text there
	prose     bool
	bulletins bool // prose that is repeated
	links     bool
}

func (w *Watcher) fieldOf(hash uint64) *field {
	f, ok := w.fields.get(hash)
	if !ok {
		f = new(field)
		w.fields.put(hash, f)
	}
	return f
}

func (f *field) norms(c *check, p *passage) norms {
	w, at := c.watcher, f.passages
	return norms{
		unusual:   f.writers.others(c.Sponsor, 0) == 0 && w.seniors.others(c.Sponsor, 0) > 0 && w.events >= foundingEvents,
		prose:     f.authors.others(c.Sponsor, at) >= 2,
		bulletins: f.repeaters.others(c.Sponsor, at) >= 2,
		links:     f.linksLike(p).others(c.Sponsor, at) >= 2,
	}
}

func (f *field) linksLike(p *passage) *habit {
	if p.isProse() {
		return &f.linkers[1]
	}
	return &f.linkers[0]
}

// learn notes a passage. Only sponsors that were not made for the purpose have habits, and only
// by terms of their own, so that the senders of one advert cannot excuse each other.
func (f *field) learn(c *check, p *passage, terms []sighted) {
	f.passages++
	senior := c.sponsor.senior(c.now)
	if !senior && !c.sponsor.founder {
		return
	}
	f.writers.add(c.Sponsor, f.passages)
	var own, repeated weight
	for _, t := range terms {
		switch {
		case t.sighting == nil || t.shared:
		case t.contact:
			if senior {
				f.linksLike(p).add(c.Sponsor, f.passages)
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
	if repeated >= unusualText && senior {
		f.repeaters.add(c.Sponsor, f.passages)
	}
}
