package secretfilters

import (
	"maps"
	"slices"
	"time"

	"github.com/weir-relay/weir/filter"
)

// A Veil turns many filters of one event type into few that show little but
// their union. Its entries are never nil, are identified by their text, parse
// back from it, and have at most 4 KiB of it.
type Veil[K comparable] struct {
	privacy Privacy
	forest  *Forest[K]
	shown   map[string]*filter.Filter
	changed bool
}

// NewVeil returns an empty Veil. The seed must be secret.
func NewVeil[K comparable](p Privacy, _ [32]byte) *Veil[K] {
	return &Veil[K]{privacy: p, forest: NewForest[K]()}
}

// Add puts f under key, in place of any earlier filter. Nil matches everything.
func (v *Veil[K]) Add(key K, f *filter.Filter) {
	secret := slices.ContainsFunc(slices.Collect(maps.Values(v.privacy.Attributes)), func(a Attribute) bool { return a.Secret })
	if f == nil || v.privacy.Grid > 0 || secret || len(f.String()) > 4<<10 {
		f, _ = filter.Parse("")
	}
	v.forest.Add(key, f)
	v.changed = true
}

// Remove forgets key. What it wanted lingers for a random time.
func (v *Veil[K]) Remove(key K) { v.Drop(key) }

// Drop forgets key, and nothing lingers on its account.
func (v *Veil[K]) Drop(key K) {
	v.forest.Remove(key)
	v.changed = true
}

// Tick returns the sorted changes to the entries since the last Tick.
func (v *Veil[K]) Tick(time.Time) (added, removed []*filter.Filter) {
	if !v.changed {
		return nil, nil
	}
	next := map[string]*filter.Filter{}
	for key := range v.forest.Roots() {
		f := v.forest.filters[key].filter
		next[f.String()] = f
	}
	if len(next) > max(v.privacy.Entries, 1) {
		all, _ := filter.Parse("")
		next = map[string]*filter.Filter{"": all}
	}
	added, removed = without(next, v.shown), without(v.shown, next)
	v.shown, v.changed = next, false
	return added, removed
}

// Entries returns the sorted entries as of the last Tick.
func (v *Veil[K]) Entries() []*filter.Filter { return without(v.shown, nil) }

// Idle reports whether v has no keys and no entries, with nothing pending.
func (v *Veil[K]) Idle() bool { return v.forest.Len() == 0 && len(v.shown) == 0 }

func without(all, some map[string]*filter.Filter) []*filter.Filter {
	var rest []*filter.Filter
	for _, text := range slices.Sorted(maps.Keys(all)) {
		if some[text] == nil {
			rest = append(rest, all[text])
		}
	}
	return rest
}
