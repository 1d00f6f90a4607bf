package topology

import (
	"slices"

	"github.com/weir-relay/weir/identity"
)

// Path returns the relays on a cheapest path, both ends included, whose links carry a family
// and which passes none of those to avoid. It returns nil if there is none. It passes a relay that
// does not trust all of roots only if every path does.
func (g *Graph) Path(from, to identity.ID, family string, avoid []identity.ID, roots ...RootTag) []identity.ID {
	start, known := g.index[from]
	end, alsoKnown := g.index[to]
	if !known || !alsoKnown || start == end {
		return nil
	}
	avoided := make([]bool, len(g.ids))
	for _, id := range avoid {
		if i, ok := g.index[id]; ok {
			avoided[i] = true
		}
	}
	ranks := g.ranks(family, roots...)
	ranks[start], ranks[end] = whole, whole
	// A relay's first branch leads toward the root.
	branches, path := g.branches(end, family, ranks, avoided), []identity.ID{from}
	for at := start; at != end; at = branches[at][0] {
		if len(branches[at]) == 0 {
			return nil
		}
		path = append(path, g.ids[branches[at][0]])
	}
	return slices.Clip(path)
}
