package lists

import (
	"cmp"
	"iter"
	"slices"
	"sync"
	"time"
)

// The lists that have a meaning of their own.
const (
	Allowed = "allowed" // its entries exempt, whatever the other lists say
	Manual  = "manual"  // bans
)

// A Table holds named lists, with one entry for a key in each. It is safe for
// concurrent use, and the zero Table is empty.
type Table struct {
	mu    sync.RWMutex
	lists []*list // in order of precedence; none is empty
}

// A Found is an entry and the name of its list.
type Found struct {
	Listing
	List string
}

// Lists reports whether the entry, where it decides, lists rather than exempts.
func (f Found) Lists() bool { return f.List != "" && f.List != Allowed && !f.Except }

// place returns where a list is in t.lists, or where it would go.
func (t *Table) place(name string) (int, bool) {
	rank := func(name string) int { return slices.Index([]string{Manual, Allowed}, name) }
	return slices.BinarySearchFunc(t.lists, name, func(l *list, name string) int {
		return cmp.Or(rank(name)-rank(l.name), cmp.Compare(l.name, name))
	})
}

// own returns a list that may be changed: a copy, if a reader may still hold it.
func (t *Table) own(i int) *list {
	if t.lists[i].shared.Load() {
		t.lists[i] = t.lists[i].clone()
	}
	return t.lists[i]
}

// Snapshot returns a copy of the table. Neither pays for it until it changes a list.
func (t *Table) Snapshot() *Table {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, l := range t.lists {
		l.shared.Store(true)
	}
	return &Table{lists: slices.Clone(t.lists)}
}

func (t *Table) dropEmpty() {
	t.lists = slices.DeleteFunc(t.lists, func(l *list) bool { return len(l.sorted) == 0 })
}

// Replace sets the whole of a list in one step; with no listings it removes
// the list. Of listings with the same key a hole wins, and else the first.
func (t *Table) Replace(name string, listings []Listing) {
	l := newList(name, listings)
	t.mu.Lock()
	defer t.mu.Unlock()
	if i, found := t.place(name); found {
		t.lists[i] = l
	} else {
		t.lists = slices.Insert(t.lists, i, l)
	}
	t.dropEmpty()
}

// Put adds a listing to a list, in place of any with the same key.
func (t *Table) Put(name string, l Listing) { t.Change(name, []Listing{l}, nil) }

// Remove takes the entry with exactly this key off a list, and reports whether there was one.
func (t *Table) Remove(name string, k Key) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.dropEmpty()
	i, found := t.place(name)
	return found && t.own(i).remove(k)
}

// Change removes and then adds entries of a list, in one step. Of listings with the same key a
// hole wins, and else the first.
func (t *Table) Change(name string, add []Listing, remove []Key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	i, found := t.place(name)
	if !found {
		t.lists = slices.Insert(t.lists, i, newList(name, nil))
	}
	t.own(i).remove(remove...)
	t.own(i).add(add)
	t.dropEmpty()
}

// Expire drops the entries that have ended, and returns their number. Lookups
// ignore them in any case.
func (t *Table) Expire(now time.Time) (dropped int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, l := range t.lists {
		if !l.soonest.IsZero() && !now.Before(l.soonest) {
			dropped += t.own(i).expire(now)
		}
	}
	t.dropEmpty()
	return dropped
}

// firstExpiry returns a time before which no entry expires, at the latest limit.
func (t *Table) firstExpiry(limit time.Time) time.Time {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, l := range t.lists {
		if !l.soonest.IsZero() && l.soonest.Before(limit) {
			limit = l.soonest
		}
	}
	return limit
}

// Lists returns the names of the lists that have entries, in order of
// precedence: Allowed, Manual, and the rest by name.
func (t *Table) Lists() []string {
	t.mu.RLock()
	defer t.mu.RUnlock()
	var names []string
	for _, l := range t.lists {
		names = append(names, l.name)
	}
	return names
}

// Len returns the number of entries in a list.
func (t *Table) Len(name string) int {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if i, found := t.place(name); found {
		return len(t.lists[i].sorted)
	}
	return 0
}

// Entries yields a list as it is at the call: IPv4, IPv6, ids, then domains,
// each in order, with a wide key before those inside it.
func (t *Table) Entries(name string) iter.Seq[Listing] {
	t.mu.RLock()
	defer t.mu.RUnlock()
	var entries []entry
	if i, found := t.place(name); found {
		t.lists[i].shared.Store(true)
		entries = t.lists[i].sorted
	}
	return func(yield func(Listing) bool) {
		for _, e := range entries {
			if !yield(e.listing(e.path.key())) {
				return
			}
		}
	}
}

// Get returns the entry of a list that has exactly this key, ended or not.
func (t *Table) Get(name string, k Key) (Listing, bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if i, found := t.place(name); found {
		if j, found := search(t.lists[i].sorted, pathOf(k)); found {
			return t.lists[i].sorted[j].listing(k), true
		}
	}
	return Listing{}, false
}

// Find returns the entry that decides about k: the narrowest that covers it,
// from the first list in which that is no hole. It may be one of Allowed. A
// Whole domain is looked up as its name alone.
func (t *Table) Find(now time.Time, k Key) (Found, bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.find(now, k)
}

func (t *Table) find(now time.Time, k Key) (found Found, ok bool) {
	for _, l := range t.lists {
		l.covering(now, k, func(narrowest Key, t *terms) bool {
			if !t.except {
				found, ok = Found{t.listing(narrowest), l.name}, true
			}
			return false
		})
		if ok {
			break
		}
	}
	return found, ok
}

// FindAll returns every live entry that covers k, holes included, by the
// precedence of their lists and then the narrowest first.
func (t *Table) FindAll(now time.Time, k Key) []Found {
	t.mu.RLock()
	defer t.mu.RUnlock()
	var all []Found
	for _, l := range t.lists {
		l.covering(now, k, func(covering Key, t *terms) bool {
			all = append(all, Found{t.listing(covering), l.name})
			return true
		})
	}
	return all
}
