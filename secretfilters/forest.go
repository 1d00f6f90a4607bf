package secretfilters

import (
	"iter"
	"math/rand/v2"

	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/filter/region"
)

// A Forest holds filters under keys, each below one that covers it, and so
// knows the roots that no other covers. Add and Remove compare nothing: the next
// call of Roots places what is new, and what has lost its root.
type Forest[K comparable] struct {
	trees    map[K]*tree[K]
	unplaced ring[tree[K]]
	roots    ring[tree[K]]
	index    region.Index[*tree[K]] // of the roots
	added    uint64
	shuffler *rand.Rand
}

type tree[K comparable] struct {
	key                K
	filter             *filter.Filter
	order              uint64
	isRoot             bool
	item               region.Item[*tree[K]]
	siblings, children ring[tree[K]]
}

// NewForest returns an empty Forest.
func NewForest[K comparable]() *Forest[K] {
	f := &Forest[K]{trees: map[K]*tree[K]{}, shuffler: rand.New(rand.NewPCG(1, 1))}
	f.unplaced.init(nil)
	f.roots.init(nil)
	return f
}

// Len returns the number of keys.
func (f *Forest[K]) Len() int { return len(f.trees) }

// Add puts g under key, in place of any earlier filter. Nil matches everything.
func (f *Forest[K]) Add(key K, g *filter.Filter) {
	if old := f.trees[key]; old != nil && old.filter.String() == g.String() {
		return
	}
	f.Remove(key)
	f.added++
	t := &tree[K]{key: key, filter: g, order: f.added}
	t.item = region.NewItem(t, boundingBox(g))
	t.siblings.init(t)
	t.children.init(nil)
	f.trees[key] = t
	f.unplaced.push(&t.siblings)
}

// Remove forgets key, if it is there.
func (f *Forest[K]) Remove(key K) {
	t := f.trees[key]
	if t == nil {
		return
	}
	if t.isRoot {
		f.index.Remove(&t.item)
		f.unplaced.take(&t.children)
	} else {
		t.siblings.take(&t.children)
	}
	t.siblings.unlink()
	delete(f.trees, key)
}

// Roots yields keys whose filters together cover all the others. Of equal
// filters, the earliest added is the root. A filter that is too costly to
// compare is a root even if another covers it.
func (f *Forest[K]) Roots() iter.Seq[K] {
	return func(yield func(K) bool) {
		// In a random order, trees grow deep enough that losing a root stays cheap.
		unplaced := f.unplaced.owners()
		f.shuffler.Shuffle(len(unplaced), func(i, j int) { unplaced[i], unplaced[j] = unplaced[j], unplaced[i] })
		for _, t := range unplaced {
			f.place(t, searchWork(len(unplaced)))
		}
		for _, t := range f.roots.owners() {
			if !yield(t.key) {
				return
			}
		}
	}
}

func (f *Forest[K]) place(t *tree[K], allowed int) {
	var parent *tree[K]
	work := allowed
	f.index.Find(region.Containing, t.item.Box(), &work, func(root *tree[K]) bool {
		if root.covers(t, &work) && (root.order < t.order || !t.covers(root, &work)) {
			parent = root
		}
		return parent == nil
	})
	if parent != nil {
		parent.children.push(&t.siblings)
		return
	}
	var covered []*tree[K]
	work = allowed
	f.index.Find(region.Within, t.item.Box(), &work, func(root *tree[K]) bool {
		if t.covers(root, &work) {
			// Each root that goes pays for some more searching.
			covered, work = append(covered, root), work+minSearchWork
		}
		return true
	})
	for _, root := range covered {
		f.index.Remove(&root.item)
		root.isRoot = false
		t.children.push(&root.siblings)
	}
	t.isRoot = true
	f.roots.push(&t.siblings)
	f.index.Add(&t.item)
}

func (t *tree[K]) covers(other *tree[K], work *int) bool {
	*work -= comparisonWork
	text := t.filter.String()
	return text == "" || text == other.filter.String() || t.filter.CoversWithin(other.filter, work)
}
