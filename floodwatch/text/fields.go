package text

const (
	// usualText is how much unfamiliar text in one passage can be an advert. Less is the name of a
	// place or a thing.
	usualText = 5 * word
	// unusualText is enough where no other sponsor has text, and such passages add up.
	unusualText = 3 * word
	// repeatedText is how much of it must have gone to other cells.
	repeatedText = 3 * word
)

// A field is what senior sponsors put in one attribute, or in keys, or in the payload. It belongs
// to the watcher's lock.
type field struct {
	writers sponsorSet
	linkers sponsorSet // those who have put unfamiliar links or phone numbers there
}

// A sponsorSet has the first few sponsors that were added.
type sponsorSet [3]uint64

func (set *sponsorSet) add(id uint64) {
	for i, member := range set {
		if member == 0 || member == id {
			set[i] = id
			return
		}
	}
}

func (set *sponsorSet) others(id uint64) (n int) {
	for _, member := range set {
		if member != 0 && member != id {
			n++
		}
	}
	return n
}

func (w *Watcher) fieldOf(hash uint64) *field {
	f, ok := w.fields.get(hash)
	if !ok {
		f = new(field)
		w.fields.put(hash, f)
	}
	return f
}

// weigh returns what an unfamiliar term counts for. Where others have links of their own, one more is only a word.
func (f *field) weigh(t term, c *check) weight {
	if !t.contact {
		return t.weight
	}
	if c.sponsor.senior(c.now) {
		f.linkers.add(c.Sponsor)
	}
	if f.linkers.others(c.Sponsor) >= 2 {
		return word
	}
	return t.weight
}

// use notes a passage in the field, and returns how much unfamiliar text is suspect there.
func (f *field) use(c *check) weight {
	w := c.watcher
	if c.sponsor.founder || c.sponsor.senior(c.now) {
		f.writers.add(c.Sponsor)
	}
	if f.writers.others(c.Sponsor) == 0 && w.seniors.others(c.Sponsor) > 0 && w.events >= foundingEvents {
		return unusualText
	}
	return usualText
}
