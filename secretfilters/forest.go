package secretfilters

import (
	"iter"

	"github.com/weir-relay/weir/filter"
)

// A Forest holds filters under keys, and knows which of them no other covers.
type Forest[K comparable] struct {
	filters map[K]aged
	added   int
}

type aged struct {
	filter *filter.Filter
	order  int
}

// NewForest returns an empty Forest.
func NewForest[K comparable]() *Forest[K] { return &Forest[K]{filters: map[K]aged{}} }

// Add puts g under key, in place of any earlier filter. Nil matches everything.
func (f *Forest[K]) Add(key K, g *filter.Filter) {
	f.added++
	f.filters[key] = aged{g, f.added}
}

// Remove forgets key, if it is there.
func (f *Forest[K]) Remove(key K) { delete(f.filters, key) }

// Len returns the number of keys.
func (f *Forest[K]) Len() int { return len(f.filters) }

// Roots yields keys whose filters together cover all the others. Of equal
// filters, the earliest added is the root.
func (f *Forest[K]) Roots() iter.Seq[K] {
	return func(yield func(K) bool) {
	next:
		for key, g := range f.filters {
			for other, h := range f.filters {
				if other != key && h.filter.Covers(g.filter) && (h.order < g.order || !g.filter.Covers(h.filter)) {
					continue next
				}
			}
			if !yield(key) {
				return
			}
		}
	}
}
