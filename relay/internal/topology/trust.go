package topology

import (
	"bytes"
	"maps"
	"slices"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/pla"
)

// Bounds on the trust in one relay's link state. Both are above what its credentials can hold.
const maxRoots, maxTrustedFamilies = 512, 256

// A RootTag stands for an organisation's root, where there is no room for its id. The zero tag stands for any root.
type RootTag = pla.StreamID

// TagOf returns the start of a root's id, which is too long for another key to match.
func TagOf(root identity.ID) RootTag { return RootTag(root[:]) }

// A Trust says for which families a relay trusts a root, wholly or in part. Whole may have [event.AnyType].
type Trust struct {
	Root   RootTag  `json:"root"`
	Whole  []string `json:"whole,omitempty"`
	Partly []string `json:"partly,omitempty"`
}

// Trusts are all of one relay's.
type Trusts []Trust

// TrustsOf takes the types for which each root is trusted.
func TrustsOf(types map[identity.ID][]string) (trusts Trusts) {
	for _, root := range slices.SortedFunc(maps.Keys(types), func(a, b identity.ID) int { return bytes.Compare(a[:], b[:]) }) {
		t := Trust{Root: TagOf(root)}
		for _, name := range types[root] {
			if family := event.Family(name); family == name {
				t.Whole = append(t.Whole, family)
			} else if !slices.Contains(t.Partly, family) {
				t.Partly = append(t.Partly, family)
			}
		}
		trusts = append(trusts, t)
	}
	return trusts[:min(len(trusts), maxRoots)]
}

// Equal reports whether two lists say the same, in the same order.
func (ts Trusts) Equal(other Trusts) bool {
	return slices.EqualFunc(ts, other, func(a, b Trust) bool {
		return a.Root == b.Root && slices.Equal(a.Whole, b.Whole) && slices.Equal(a.Partly, b.Partly)
	})
}

// Include reports whether a root is trusted for any of a family. For [Control], any family will do.
func (ts Trusts) Include(root RootTag, family string) bool { return ts.rank(root, family) < untrusting }

func (ts Trusts) sound() bool {
	return len(ts) <= maxRoots && !slices.ContainsFunc(ts, func(t Trust) bool { return len(t.Whole)+len(t.Partly) > maxTrustedFamilies })
}

// A rank says how late a tree takes a relay or a link.
type rank uint8

const (
	whole rank = iota
	partial
	untrusting
)

func (ts Trusts) rank(root RootTag, family string) rank {
	switch i := slices.IndexFunc(ts, func(t Trust) bool { return t.Root == root }); {
	case i < 0:
		return untrusting
	case family == Control || listed(ts[i].Whole, family):
		return whole
	case listed(ts[i].Partly, family):
		return partial
	default:
		return untrusting
	}
}

func listed(families []string, family string) bool {
	return slices.Contains(families, family) || slices.Contains(families, event.AnyType)
}

// ranks returns each relay's, by the root that it trusts least.
func (g *Graph) ranks(family string, roots ...RootTag) []rank {
	ranks := make([]rank, len(g.ids))
	for _, root := range roots {
		if root == (RootTag{}) {
			continue
		}
		for i, trusts := range g.trusts {
			ranks[i] = max(ranks[i], trusts.rank(root, family))
		}
	}
	return ranks
}

// Trusts reports whether a relay says that it trusts a root for any of a family.
func (g *Graph) Trusts(relay identity.ID, root RootTag, family string) bool {
	i, known := g.index[relay]
	return known && g.trusts[i].Include(root, family)
}
