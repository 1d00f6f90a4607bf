package topology

import (
	"bytes"
	"cmp"
	"container/heap"
	"crypto/sha256"
	"encoding/binary"
	"iter"
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
)

// Control stands for a family that every link carries. Its tree tells who can be reached.
const Control = ""

// A Tree is that of one family and one root's publishers, as one relay sees it. It is immutable.
type Tree struct {
	Root identity.ID
	// Neighbours are the relay's neighbours on the tree.
	Neighbours []identity.ID
	// Depth is how many hops away the farthest relay is.
	Depth int

	graph  *Graph
	routes []route // by the graph's index
}

type route struct {
	nextHop int32
	hops    int32  // 0 if it is not on the tree
	path    uint64 // a hash of the relays on the way, and of their ranks
	since   int64  // in Unix nanoseconds
}

// A Route is the path along a tree to another relay.
type Route struct {
	NextHop identity.ID // the neighbour that it starts with
	Hops    int
	// Since is when it came to pass through the relays that it does.
	Since time.Time
}

// Tree is [Graph.TreeUnder] for any root, so it takes no account of trust.
func (g *Graph) Tree(now time.Time, self identity.ID, family string, before *Tree) *Tree {
	return g.TreeUnder(now, self, family, RootTag{}, before)
}

// TreeUnder returns the shortest paths, among the relays that self can reach for a family and that trust a
// root for it, from the one that the family's name hashes highest with. Other relays are on it only between
// those that nothing else joins, so that gaps have a way. before is its last tree, or nil.
func (g *Graph) TreeUnder(now time.Time, self identity.ID, family string, under RootTag, before *Tree) *Tree {
	t := &Tree{Root: self, graph: g, routes: make([]route, len(g.ids))}
	start, known := g.index[self]
	if !known {
		return t
	}
	ranks := g.ranks(family, under)
	root := g.rendezvous(start, family, ranks)
	t.Root = g.ids[root]
	branches := g.branches(root, family, ranks, make([]bool, len(g.ids)))
	prune(branches, ranks)
	t.walk(start, branches, ranks)
	for i := range t.routes {
		r := &t.routes[i]
		if old := before.find(g.ids[i]); old != nil && old.path == r.path {
			r.since = old.since
		} else {
			r.since = now.UnixNano()
		}
	}
	return t
}

func (g *Graph) rendezvous(start int32, family string, ranks []rank) int32 {
	best, highest := start, [sha256.Size]byte{}
	seen := make([]bool, len(g.ids))
	seen[start] = true
	message := []byte("weir/1 rendezvous\x00" + family + "\x00")
	for queue := []int32{start}; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		if weight := sha256.Sum256(append(message, g.ids[at][:]...)); ranks[at] != untrusting && bytes.Compare(weight[:], highest[:]) > 0 {
			best, highest = at, weight
		}
		for _, e := range g.edges[at] {
			if !seen[e.to] && e.costFor(family) > 0 {
				seen[e.to], queue = true, append(queue, e.to)
			}
		}
	}
	return best
}

// branches returns each relay's neighbours on the tree. Of equally good parents, a relay
// takes the one with the lowest id. Links are taken in the order of their ranks, which are those of
// their worse ends, so that none comes between relays that better ones connect, even at the root.
// Those that are set in joined are left out.
func (g *Graph) branches(root int32, family string, ranks []rank, joined []bool) [][]int32 {
	branches := make([][]int32, len(g.ids))
	for next := (&frontier{{from: root, to: root}}); next.Len() > 0; {
		s := heap.Pop(next).(step)
		if joined[s.to] {
			continue
		}
		joined[s.to] = true
		if s.to != root {
			branches[s.to], branches[s.from] = append(branches[s.to], s.from), append(branches[s.from], s.to)
		}
		for _, e := range g.edges[s.to] {
			if cost := e.costFor(family); cost > 0 && !joined[e.to] {
				r := max(ranks[s.to], ranks[e.to])
				if cost > partCost {
					r = max(r, partial)
				}
				heap.Push(next, step{r, s.distance + cost, s.to, e.to})
			}
		}
	}
	return branches
}

// prune takes off the relays that do not trust the root, and lead to none that does.
func prune(branches [][]int32, ranks []rank) {
	for i := range branches {
		for leaf := int32(i); ranks[leaf] == untrusting && len(branches[leaf]) == 1; {
			next := branches[leaf][0]
			branches[leaf], branches[next] = nil, slices.DeleteFunc(branches[next], func(to int32) bool { return to == leaf })
			leaf = next
		}
	}
}

func (t *Tree) walk(start int32, branches [][]int32, ranks []rank) {
	for queue := []int32{start}; len(queue) > 0; queue = queue[1:] {
		from := t.routes[queue[0]]
		for _, to := range branches[queue[0]] {
			if to == start || t.routes[to].hops > 0 {
				continue
			}
			id := t.graph.ids[to]
			if queue[0] == start {
				from.nextHop, t.Neighbours = to, append(t.Neighbours, id)
			}
			t.routes[to] = route{nextHop: from.nextHop, hops: from.hops + 1, path: from.path*31 + binary.BigEndian.Uint64(id[:]) + uint64(ranks[to])}
			t.Depth, queue = int(from.hops+1), append(queue, to)
		}
	}
}

func (t *Tree) find(id identity.ID) *route {
	if t == nil {
		return nil
	}
	if i, known := t.graph.index[id]; known && t.routes[i].hops > 0 {
		return &t.routes[i]
	}
	return nil
}

// Route returns the route to another relay, if that is on the tree. t may be nil.
func (t *Tree) Route(to identity.ID) (Route, bool) {
	r := t.find(to)
	if r == nil {
		return Route{}, false
	}
	return Route{t.graph.ids[r.nextHop], int(r.hops), time.Unix(0, r.since)}, true
}

// RoutesVia reports whether the path to a relay starts with a neighbour.
func (t *Tree) RoutesVia(neighbour, to identity.ID) bool {
	r := t.find(to)
	return r != nil && t.graph.ids[r.nextHop] == neighbour
}

// All yields the other relays on the tree.
func (t *Tree) All() iter.Seq2[identity.ID, Route] {
	return func(yield func(identity.ID, Route) bool) {
		for _, id := range t.graph.ids {
			if r, ok := t.Route(id); ok && !yield(id, r) {
				return
			}
		}
	}
}

// A Change is how a tree differs from the one before.
type Change struct {
	// Moved says that some relay is now reached another way, and Grown that one has joined.
	Moved, Grown bool
	// Broken are the former next hops toward the relays that have moved or gone.
	Broken []identity.ID
}

// Since compares t with an earlier tree, which may be nil.
func (t *Tree) Since(before *Tree) (c Change) {
	for id := range t.All() {
		c.Grown = c.Grown || before.find(id) == nil
	}
	if before == nil {
		return c
	}
	for id, old := range before.All() {
		if r := t.find(id); r == nil || r.path != before.find(id).path {
			c.Moved = c.Moved || r != nil
			if !slices.Contains(c.Broken, old.NextHop) {
				c.Broken = append(c.Broken, old.NextHop)
			}
		}
	}
	return c
}

type step struct {
	rank     rank
	distance int
	from, to int32
}

type frontier []step

func (f frontier) Len() int      { return len(f) }
func (f frontier) Swap(i, j int) { f[i], f[j] = f[j], f[i] }
func (f *frontier) Push(s any)   { *f = append(*f, s.(step)) }

func (f frontier) Less(i, j int) bool {
	a, b := &f[i], &f[j]
	if a.rank != b.rank {
		return a.rank < b.rank
	}
	return cmp.Or(cmp.Compare(a.distance, b.distance), cmp.Compare(a.from, b.from), cmp.Compare(a.to, b.to)) < 0
}

func (f *frontier) Pop() any {
	last := (*f)[len(*f)-1]
	*f = (*f)[:len(*f)-1]
	return last
}
