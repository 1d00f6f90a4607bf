package lists

import (
	"iter"
	"slices"
	"time"
)

// merged yields one list that lists what all the lists do together. So an exemption
// becomes a hole where it cuts into a listing, and a hole that another list fills becomes a listing.
func (t *Table) merged(now time.Time) iter.Seq[Listing] {
	return func(yield func(Listing) bool) {
		names := t.Lists()
		for i, name := range names {
			for l := range t.Entries(name) {
				if !l.Live(now) {
					continue
				}
				if len(names) > 1 || name == Allowed {
					var ok bool
					if l, ok = t.mergedEntry(now, l, name, names[:i]); !ok {
						continue
					}
				}
				if !yield(l) {
					return
				}
			}
		}
	}
}

// mergedEntry returns what stands for an entry in the merged list, if anything does.
func (t *Table) mergedEntry(now time.Time, l Listing, name string, earlier []string) (Listing, bool) {
	covering := t.FindAll(now, l.Key)
	if slices.ContainsFunc(covering, func(f Found) bool { return f.Key == l.Key && slices.Contains(earlier, f.List) }) {
		return l, false
	}
	decides, _ := t.Find(now, l.Key)
	switch {
	case !decides.Lists():
		l.Except = true
		return l, slices.ContainsFunc(covering, func(f Found) bool { return f.Lists() && f.Key != l.Key })
	case l.Except || name == Allowed:
		decides.Key = l.Key
		return decides.Listing, true
	}
	return l, true
}
