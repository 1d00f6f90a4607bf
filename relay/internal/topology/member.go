package topology

import (
	"slices"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
)

const (
	// spareCost is above that of any path, and below partCost.
	spareCost = 50 * MaxCost
	// maxListed bounds the text of the families in a relay's own state, so that it fits a notice beside its logs.
	maxListed = 40 << 10
)

// A Member is what a relay says of itself in a mesh whose relays choose their links.
type Member struct {
	// Address is where others may dial it, if anywhere.
	Address string `json:"address,omitempty"`
	// Dials says that it chooses links too, and does not only take them.
	Dials bool `json:"dials,omitzero"`
}

func (l *Link) ownCost() int {
	if l.Spare {
		return l.Cost + spareCost
	}
	return l.Cost
}

// Needs reports whether the link between two relays is the best way between them for some family and
// root, or is not in the graph yet. For a spare link, that means that no other way is as good.
func (g *Graph) Needs(a, b identity.ID) bool {
	if !g.Linked(a, b) {
		return true
	}
	from, to := g.index[a], g.index[b]
	link := g.edges[from][slices.IndexFunc(g.edges[from], func(e edge) bool { return e.to == to })].near
	direct := func(family string, root RootTag) bool { return len(g.Path(a, b, family, nil, root)) == 2 }
	for _, family := range slices.Concat([]string{Control}, link.Whole, link.Partly) {
		if direct(family, RootTag{}) {
			return true
		}
		for _, t := range g.trusts[from] {
			families := []string{family}
			if family == event.AnyType {
				families = slices.Concat(t.Whole, t.Partly)
			}
			if slices.ContainsFunc(families, func(name string) bool {
				return g.Trusts(a, t.Root, name) && g.Trusts(b, t.Root, name) && direct(name, t.Root)
			}) {
				return true
			}
		}
	}
	return false
}

// Shorten cuts the lists of families until the state can be signed and read. A link whose lists
// are cut is said to carry part of every family.
func (s *State) Shorten() {
	for most := MaxFamilies; most > 0; most /= 2 {
		size := 0
		for i := range s.Links {
			l := &s.Links[i]
			if max(len(l.Whole), len(l.Partly)) > most {
				l.Whole, l.Partly = l.Whole[:min(len(l.Whole), most)], []string{event.AnyType}
			}
			size += textSize(l.Whole) + textSize(l.Partly)
		}
		if size <= maxListed {
			return
		}
	}
}

func textSize(families []string) (size int) {
	for _, family := range families {
		size += len(family) + len(`"",`)
	}
	return size
}
