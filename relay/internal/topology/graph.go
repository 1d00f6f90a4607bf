package topology

import (
	"bytes"
	"maps"
	"slices"

	"github.com/weir-relay/weir/identity"
)

// A Graph is the links that both their ends name. It is immutable.
type Graph struct {
	ids    []identity.ID // in order
	index  map[identity.ID]int32
	edges  [][]edge
	trusts []Trusts
}

type edge struct {
	to        int32
	near, far *Link
}

// costFor is the higher of the two ends' costs, so that neither can attract traffic alone.
func (e *edge) costFor(family string) int {
	near, far := e.near.costFor(family), e.far.costFor(family)
	if near == 0 || far == 0 {
		return 0
	}
	return max(near, far)
}

// NewGraph joins the states of relays, which must not change afterwards.
func NewGraph(states map[identity.ID]State) *Graph {
	g := &Graph{index: make(map[identity.ID]int32, len(states)), edges: make([][]edge, len(states)), trusts: make([]Trusts, len(states))}
	g.ids = slices.SortedFunc(maps.Keys(states), func(a, b identity.ID) int { return bytes.Compare(a[:], b[:]) })
	for i, id := range g.ids {
		g.index[id], g.trusts[i] = int32(i), states[id].Trusts
	}
	named := make(map[[2]int32]*Link, 4*len(states))
	for i, id := range g.ids {
		from, links := int32(i), states[id].Links
		for k := range links {
			to, known := g.index[links[k].Peer]
			if !known || to == from || named[[2]int32{from, to}] != nil {
				continue
			}
			named[[2]int32{from, to}] = &links[k]
			if back := named[[2]int32{to, from}]; back != nil {
				g.edges[from] = append(g.edges[from], edge{to, &links[k], back})
				g.edges[to] = append(g.edges[to], edge{from, back, &links[k]})
			}
		}
	}
	return g
}

// Linked reports whether two relays name each other.
func (g *Graph) Linked(a, b identity.ID) bool {
	i, known := g.index[a]
	return known && slices.ContainsFunc(g.edges[i], func(e edge) bool { return g.ids[e.to] == b })
}
