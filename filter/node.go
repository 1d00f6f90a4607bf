package filter

import (
	"slices"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter/region"
)

// An index is a trie whose edges are values, prefixes and ranges. It grows only
// where entries crowd, since checking a few costs less than telling them apart.
const (
	maxWaiting  = 4  // entries that a node checks rather than sends down
	maxScanned  = 32 // entries that a node searches through to remove one
	maxBranches = 8  // dimensions that a node looks up in an event one by one
)

// A slot is a place in the trie: empty, one entry, or a node.
type slot[T comparable] struct {
	one  *entry[T]
	node *node[T]
}

type node[T comparable] struct {
	waiting  []*entry[T]       // have steps left, but the node has no branches
	finished []*entry[T]       // have no steps left
	places   map[*entry[T]]int // in finished, once that is long

	branches []branch[T]
	byAttr   map[region.Attribute][]branch[T] // once they are many, those that read no array
}

func (s slot[T]) isEmpty() bool { return s.one == nil && s.node == nil }

func (s *slot[T]) add(e *entry[T], at path) {
	if s.isEmpty() {
		s.one = e
		return
	}
	if s.node == nil {
		s.node = new(node[T])
		s.node.add(s.one, at)
		s.one = nil
	}
	s.node.add(e, at)
}

// remove reports whether e was under s.
func (s *slot[T]) remove(e *entry[T], at path) bool {
	n := s.node
	if s.one == e {
		s.one = nil
		return true
	}
	if n == nil || !n.remove(e, at) {
		return false
	}
	if !n.hasBranches() && len(n.waiting)+len(n.finished) <= 1 {
		*s = slot[T]{}
		for _, last := range slices.Concat(n.waiting, n.finished) {
			s.one = last
		}
	}
	return true
}

func (s slot[T]) match(dst []T, e event.Event, by *Signer, w *walk[T]) []T {
	if s.one != nil {
		return s.one.match(dst, e, by, w)
	}
	n := s.node
	if n == nil || w.mayRepeat && !w.overflow().nodes.first(n) {
		return dst
	}
	for _, entry := range n.waiting {
		dst = entry.match(dst, e, by, w)
	}
	for _, entry := range n.finished {
		dst = entry.match(dst, e, by, w)
	}
	w.depth++
	for i := range n.branches {
		b, before := &n.branches[i], len(dst)
		if b.dim.Value().View >= region.Each {
			dst = b.matchEach(dst, e, by, w)
		} else {
			var p region.Point
			locate(b.dim, &p, e, by)
			dst = b.match(dst, &p, e, by, w)
		}
		dst = b.blame(dst, before, w)
	}
	if n.byAttr != nil {
		dst = n.matchByAttribute(dst, e, by, w)
	}
	w.depth--
	return dst
}

// someKey returns the key of one of the filters under s, which is not empty.
func (s slot[T]) someKey() T {
	n := s.node
	switch {
	case s.one != nil:
		return s.one.key
	case len(n.waiting) > 0:
		return n.waiting[0].key
	case len(n.finished) > 0:
		return n.finished[0].key
	}
	branches := n.branches
	for _, branches = range n.byAttr {
		break
	}
	return branches[0].someKey()
}

// matchByAttribute goes through the event's attributes instead of the node's.
func (n *node[T]) matchByAttribute(dst []T, e event.Event, by *Signer, w *walk[T]) []T {
	before := len(dst)
	for f := range e.All() {
		if list := n.byAttr[region.Attribute{Name: f.Name}]; list != nil {
			dst = matchBranches(dst, list, f.Value(), e, by, w)
		}
	}
	for from := region.PublisherName; by != nil && from <= region.CustodianID; from++ {
		dst = matchBranches(dst, n.byAttr[region.Attribute{Source: from}], by.field(from), e, by, w)
	}
	if len(dst) == before && w.blames() {
		return append(dst, slot[T]{node: n}.someKey())
	}
	return dst
}

func matchBranches[T comparable](dst []T, list []branch[T], v event.Value, e event.Event, by *Signer, w *walk[T]) []T {
	for i := range list {
		var p region.Point
		list[i].dim.Project(&p, v)
		dst = list[i].blame(list[i].match(dst, &p, e, by, w), len(dst), w)
	}
	return dst
}

// choices returns the terms by which e may go down from the end of a path: its
// next list, or else any range that it has not used.
func (n *entry[T]) choices(buf []term, at path) []term {
	if len(at) < int(n.lists) {
		return append(buf, n.step(uint8(len(at))))
	}
	for i := n.lists; i < n.size; i++ {
		if t := n.step(i); !slices.Contains(at, t.dim) {
			buf = append(buf, t)
		}
	}
	return buf
}

func (n *node[T]) add(e *entry[T], at path) {
	var buf [maxSteps]term
	choices := e.choices(buf[:0], at)
	switch {
	case len(choices) == 0:
		n.addFinished(e)
	case !n.hasBranches() && len(n.waiting) < maxWaiting:
		n.waiting = append(n.waiting, e)
	default:
		t := n.mostSelective(choices)
		if n.branch(t.dim) == nil {
			n.attach(t.dim)
		}
		b := n.branch(t.dim)
		for k := range keys(t.set()) {
			s := b.get(k)
			old := s
			s.add(e, append(at, t.dim))
			if s != old {
				b.put(k, s)
			}
		}
		waiting := n.waiting
		n.waiting = nil
		for _, other := range waiting {
			n.add(other, at)
		}
	}
}

// mostSelective picks the range that overlaps the smallest share of those already
// filed in its dimension, which is the best guess at the most selective one.
func (n *node[T]) mostSelective(choices []term) term {
	best, least := choices[0], 2.0
	if len(choices) == 1 {
		return best
	}
	for _, t := range choices {
		if share := n.branch(t.dim).overlapShare(t.set()); share < least {
			best, least = t, share
		}
	}
	return best
}

func (n *node[T]) remove(e *entry[T], at path) bool {
	if i := slices.Index(n.waiting, e); i >= 0 {
		n.waiting = slices.Delete(n.waiting, i, i+1)
		return true
	}
	var buf [maxSteps]term
	choices := e.choices(buf[:0], at)
	if len(choices) == 0 {
		return n.removeFinished(e)
	}
	for _, t := range choices {
		if b := n.branch(t.dim); b != nil && b.remove(e, t.set(), append(at, t.dim)) {
			if b.isEmpty() {
				n.detach(t.dim)
			}
			return true
		}
	}
	return false
}

func (n *node[T]) addFinished(e *entry[T]) {
	n.finished = append(n.finished, e)
	if n.places == nil && len(n.finished) > maxScanned {
		n.places = map[*entry[T]]int{}
	}
	for i := len(n.places); n.places != nil && i < len(n.finished); i++ {
		n.places[n.finished[i]] = i
	}
}

func (n *node[T]) removeFinished(e *entry[T]) bool {
	i, ok := n.places[e]
	if n.places == nil {
		i = slices.Index(n.finished, e)
		ok = i >= 0
	}
	if !ok {
		return false
	}
	last := len(n.finished) - 1
	n.finished[i] = n.finished[last]
	if n.places != nil {
		n.places[n.finished[i]] = i
		delete(n.places, e)
	}
	n.finished = slices.Delete(n.finished, last, last+1)
	return true
}

func (n *node[T]) hasBranches() bool { return len(n.branches) > 0 || n.byAttr != nil }

// branch returns nil if there is none. The pointer lasts until the next attach or detach.
func (n *node[T]) branch(dim region.Dimension) *branch[T] {
	list := n.branches
	if n.byAttr != nil && !dim.MayReadArray() {
		list = n.byAttr[dim.Value().Attribute]
	}
	for i := range list {
		if list[i].dim == dim {
			return &list[i]
		}
	}
	return nil
}

func (n *node[T]) attach(dim region.Dimension) {
	n.branches = append(n.branches, branch[T]{dim: dim})
	if dim.MayReadArray() || n.byAttr == nil && len(n.branches) <= maxBranches {
		return
	}
	if n.byAttr == nil {
		n.byAttr = map[region.Attribute][]branch[T]{}
	}
	all := n.branches
	n.branches = nil
	for _, b := range all {
		if a := b.dim.Value().Attribute; b.dim.MayReadArray() {
			n.branches = append(n.branches, b)
		} else {
			n.byAttr[a] = append(n.byAttr[a], b)
		}
	}
}

func (n *node[T]) detach(dim region.Dimension) {
	gone := func(b branch[T]) bool { return b.dim == dim }
	if n.byAttr == nil || dim.MayReadArray() {
		n.branches = slices.DeleteFunc(n.branches, gone)
		return
	}
	a := dim.Value().Attribute
	n.byAttr[a] = slices.DeleteFunc(n.byAttr[a], gone)
	if len(n.byAttr[a]) == 0 {
		delete(n.byAttr, a)
	}
	if len(n.byAttr) == 0 {
		n.byAttr = nil
	}
}
