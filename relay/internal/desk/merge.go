package desk

import (
	"iter"
	"slices"
	"time"

	"github.com/weir-relay/weir/blacklist/lists"
)

// merged yields one list that lists what all the lists do together. So an exemption
// becomes a hole where it cuts into a listing, and a hole that another list fills becomes a listing.
func (d *Desk) merged(now time.Time) iter.Seq[lists.Listing] {
	return func(yield func(lists.Listing) bool) {
		names := d.table.Lists()
		for i, name := range names {
			for l := range d.table.Entries(name) {
				if !l.Until.IsZero() && !now.Before(l.Until) {
					continue
				}
				if len(names) > 1 || name == lists.Allowed {
					var ok bool
					if l, ok = d.together(now, l, name, names[:i]); !ok {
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

// together returns what stands for an entry in the merged list, if anything does.
func (d *Desk) together(now time.Time, l lists.Listing, name string, earlier []string) (lists.Listing, bool) {
	covering := d.table.FindAll(now, l.Key)
	if slices.ContainsFunc(covering, func(f lists.Found) bool { return f.Key == l.Key && slices.Contains(earlier, f.List) }) {
		return l, false
	}
	decides, _ := d.table.Find(now, l.Key)
	switch {
	case !decides.Lists():
		l.Except = true
		return l, slices.ContainsFunc(covering, func(f lists.Found) bool { return f.Lists() && f.Key != l.Key })
	case l.Except || name == lists.Allowed:
		decides.Key = l.Key
		return decides.Listing, true
	}
	return l, true
}
