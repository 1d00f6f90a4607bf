package listing

import (
	"cmp"
	"maps"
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
	until  time.Time
}

func termsOf(l Listing) terms { return terms{l.Except, l.Code, l.Reason, l.Until} }

func (t *terms) live(now time.Time) bool { return t.until.IsZero() || now.Before(t.until) }

func (t *terms) listing(k Key) Listing {
	return Listing{Key: k, Except: t.except, Code: t.code, Reason: t.reason, Until: t.until}
}

type entry struct {
	path path
	*terms
}

// A list holds each entry twice: in order, and by hash for lookups.
type list struct {
	name   string
	sorted []entry
	index  map[path]*terms
	// The prefix lengths in use, shortest first. Removals do not shorten them.
	lengths4, lengths6 []byte
	soonest            time.Time   // no entry expires before this; zero if none does
	shared             atomic.Bool // with a reader that holds no lock, so it must not change
}

func (l *list) clone() *list {
	return &list{
		name: l.name, sorted: slices.Clone(l.sorted), index: maps.Clone(l.index),
		lengths4: slices.Clone(l.lengths4), lengths6: slices.Clone(l.lengths6), soonest: l.soonest,
	}
}

// newList keeps the first of several listings with one key, unless a later one is a hole.
func newList(name string, listings []Listing) *list {
	l := &list{name: name, sorted: make([]entry, 0, len(listings)), index: make(map[path]*terms, len(listings))}
	shared := new(terms)
	for _, given := range listings {
		if t := termsOf(given); t != *shared {
			shared = new(t)
		}
		l.sorted = append(l.sorted, entry{pathOf(given.Key), shared})
	}
	for _, e := range l.sorted {
		if old := l.index[e.path]; old == nil || e.except && !old.except {
			l.note(e)
		}
	}
	if len(l.index) < len(l.sorted) {
		l.sorted = slices.DeleteFunc(l.sorted, func(e entry) bool { return l.index[e.path] != e.terms })
	}
	slices.SortFunc(l.sorted, func(a, b entry) int { return strings.Compare(string(a.path), string(b.path)) })
	l.sorted = slices.Compact(l.sorted)
	return l
}

// note enters e everywhere but in l.sorted.
func (l *list) note(e entry) {
	l.index[e.path] = e.terms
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

// search returns where p is in l.sorted, or where it would go.
func (l *list) search(p path) (int, bool) {
	return slices.BinarySearchFunc(l.sorted, p, func(e entry, p path) int { return cmp.Compare(e.path, p) })
}

func (l *list) put(given Listing) {
	e := entry{pathOf(given.Key), new(termsOf(given))}
	if i, found := l.search(e.path); found {
		l.sorted[i] = e
	} else {
		l.sorted = slices.Insert(l.sorted, i, e)
	}
	l.note(e)
}

func (l *list) remove(k Key) bool {
	i, found := l.search(pathOf(k))
	if found {
		delete(l.index, l.sorted[i].path)
		l.sorted = slices.Delete(l.sorted, i, i+1)
	}
	return found
}

func (l *list) expire(now time.Time) int {
	before := len(l.sorted)
	l.soonest = time.Time{}
	l.sorted = slices.DeleteFunc(l.sorted, func(e entry) bool {
		if e.live(now) {
			l.noteExpiry(e.until)
			return false
		}
		delete(l.index, e.path)
		return true
	})
	return before - len(l.sorted)
}

// covering yields the live entries that cover k, the narrowest first.
func (l *list) covering(now time.Time, k Key, yield func(Listing) bool) {
	var room [maxPath]byte
	more := func(k Key) bool {
		t := l.index[path(appendPath(room[:0], k))]
		return t == nil || !t.live(now) || yield(t.listing(k))
	}
	switch {
	case k.Prefix.IsValid():
		for _, bits := range slices.Backward(*l.lengths(appendPath(room[:0], k)[0])) {
			if wider, _ := k.Prefix.Addr().Prefix(int(bits)); int(bits) <= k.Prefix.Bits() && !more(Key{Prefix: wider}) {
				return
			}
		}
	case k.Domain != "":
		reach := Exact
		if k.Reach == Below {
			reach = Below
		}
		for name := k.Domain; name != "" && more(Key{Domain: name, Reach: reach}) && more(Key{Domain: name}); reach = Below {
			_, name, _ = strings.Cut(name, ".")
		}
	default:
		more(k)
	}
}
