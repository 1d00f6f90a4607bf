package lists

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// terms are a listing without its key. The entries of a big list mostly share them.
type terms struct {
	except bool
	code   uint8
	reason string
	note   string
	until  time.Time
}

func termsOf(l Listing) terms { return terms{l.Except, l.Code, l.Reason, l.Note, l.Until} }

func (t *terms) live(now time.Time) bool { return t.until.IsZero() || now.Before(t.until) }

func (t *terms) listing(k Key) Listing {
	return Listing{Key: k, Except: t.except, Code: t.code, Reason: t.reason, Note: t.note, Until: t.until}
}

type entry struct {
	path path
	*terms
}

// A list holds each entry twice: in order, and by hash for lookups.
type list struct {
	name   string
	sorted []entry
	index  index
	// The prefix lengths in use, shortest first. Removals do not shorten them.
	lengths4, lengths6 []byte
	soonest            time.Time   // no entry expires before this; zero if none does
	shared             atomic.Bool // with a reader that holds no lock, so it must not change
}

func (l *list) clone() *list {
	return &list{
		name: l.name, sorted: slices.Clone(l.sorted), index: l.index.clone(),
		lengths4: slices.Clone(l.lengths4), lengths6: slices.Clone(l.lengths6), soonest: l.soonest,
	}
}

func newList(name string, listings []Listing) *list {
	l := &list{name: name, sorted: sortedEntries(listings)}
	l.index = newIndex(len(l.sorted))
	for _, e := range l.sorted {
		l.note(e)
	}
	return l
}

// sortedEntries keeps the first of several listings with one key, unless a later one is a hole.
func sortedEntries(listings []Listing) []entry {
	// Sorting compares the start of two paths without fetching them, and their
	// position if they are equal.
	type item struct {
		start    uint64
		position int
		entry
	}
	items, shared := make([]item, len(listings)), new(terms)
	for i, given := range listings {
		if t := termsOf(given); t != *shared {
			shared = new(t)
		}
		e := entry{pathOf(given.Key), shared}
		var start [8]byte
		copy(start[:], e.path)
		items[i] = item{binary.BigEndian.Uint64(start[:]), i, e}
		if e.except {
			items[i].position -= len(listings)
		}
	}
	slices.SortFunc(items, func(a, b item) int {
		if a.start != b.start {
			return cmp.Compare(a.start, b.start)
		}
		return cmp.Or(strings.Compare(string(a.path), string(b.path)), a.position-b.position)
	})
	items = slices.CompactFunc(items, func(a, b item) bool { return a.start == b.start && a.path == b.path })

	entries := make([]entry, len(items))
	for i, item := range items {
		entries[i] = item.entry
	}
	return entries
}

// note enters e everywhere but in l.sorted.
func (l *list) note(e entry) {
	l.index.set(e)
	if lengths := l.lengths(e.path.kind()); lengths != nil {
		if i, found := slices.BinarySearch(*lengths, e.path.shape()); !found {
			*lengths = slices.Insert(*lengths, i, e.path.shape())
		}
	}
	l.noteExpiry(e.until)
}

func (l *list) noteExpiry(until time.Time) {
	if !until.IsZero() && (l.soonest.IsZero() || until.Before(l.soonest)) {
		l.soonest = until
	}
}

func (l *list) lengths(kind byte) *[]byte {
	switch kind {
	case kindIP4:
		return &l.lengths4
	case kindIP6:
		return &l.lengths6
	}
	return nil
}

// search returns where p is in sorted entries, or where it would go.
func search(sorted []entry, p path) (int, bool) {
	return slices.BinarySearchFunc(sorted, p, func(e entry, p path) int { return cmp.Compare(e.path, p) })
}

// add moves each old entry at most once, however many listings there are.
func (l *list) add(listings []Listing) {
	var fresh []entry
	for _, e := range sortedEntries(listings) {
		l.note(e)
		if i, found := search(l.sorted, e.path); found {
			l.sorted[i] = e
		} else {
			fresh = append(fresh, e)
		}
	}
	end := len(l.sorted)
	l.sorted = append(l.sorted, fresh...)
	for before, e := range slices.Backward(fresh) {
		at, _ := search(l.sorted[:end], e.path)
		copy(l.sorted[at+before+1:], l.sorted[at:end])
		l.sorted[at+before], end = e, at
	}
}

// remove reports whether the list had any of the keys.
func (l *list) remove(keys ...Key) (removed bool) {
	for _, k := range keys {
		if i, found := search(l.sorted, pathOf(k)); found && l.sorted[i].terms != nil {
			l.index.delete(l.sorted[i])
			l.sorted[i].terms, removed = nil, true
		}
	}
	if removed {
		l.sorted = slices.DeleteFunc(l.sorted, func(e entry) bool { return e.terms == nil })
	}
	return removed
}

func (l *list) expire(now time.Time) int {
	before := len(l.sorted)
	l.soonest = time.Time{}
	l.sorted = slices.DeleteFunc(l.sorted, func(e entry) bool {
		if e.live(now) {
			l.noteExpiry(e.until)
			return false
		}
		l.index.delete(e)
		return true
	})
	return before - len(l.sorted)
}

// covering yields the live entries that cover k, the narrowest first. It makes
// each wider path by changing the end of the last.
func (l *list) covering(now time.Time, k Key, yield func(Key, *terms) bool) {
	var room [maxPath]byte
	p := appendPath(room[:0], k)
	switch p[0] {
	case kindID:
		if t := l.index.get(p); t != nil && t.live(now) {
			yield(k, t)
		}
	case kindDomain:
		narrower := Exact
		if k.Reach == Below {
			narrower = Below
		}
		for name := k.Domain; name != ""; _, name, _ = strings.Cut(name, ".") {
			p = p[:len(name)+3]
			for _, reach := range [...]Reach{narrower, Whole} {
				p[len(p)-1] = byte(reach)
				if t := l.index.get(p); t != nil && t.live(now) && !yield(Key{Domain: name, Reach: reach}, t) {
					return
				}
			}
			narrower = Below
		}
	default:
		lengths := *l.lengths(p[0])
		n, _ := slices.BinarySearch(lengths, p[len(p)-1]+1)
		var hashes [129]uint64
		wider := append(make([]byte, 0, 18), p...) // a kind, 16 bytes and a length
		for i := n - 1; i >= 0; i-- {
			hashes[i] = hashOf(widen(wider, lengths[i]))
		}
		l.index.sift(hashes[:n])
		for i := n - 1; i >= 0; i-- {
			if hashes[i] != 0 {
				continue
			}
			t := l.index.get(widen(p, lengths[i]))
			if t != nil && t.live(now) && !yield(Key{Prefix: netip.PrefixFrom(k.Prefix.Addr(), int(lengths[i])).Masked()}, t) {
				return
			}
		}
	}
}
