package overlay

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/relay/internal/topology"
)

// manyTypes is the most rings that a relay can be on at two links for each.
const manyTypes = 12

// A Relay is a member of the mesh, as this one sees it.
type Relay struct {
	ID identity.ID
	// Sponsor is whoever can make more like it, or "" if our operator has named it.
	Sponsor string
	Foreign bool // it is another organisation's
	Grants  []Grant

	topology.Member
	Links []topology.Link
}

// A Grant is one of the broadest types that a relay carries.
type Grant struct {
	Type     string
	Filtered bool
}

// SponsorOf returns a [Relay.Sponsor].
func SponsorOf(cred *identity.Credential) string {
	if !cred.Stranger() {
		return ""
	}
	return cred.Sponsor()
}

// RelayOf returns what a credential says of a relay.
func RelayOf(cred *identity.Credential) Relay {
	r := Relay{ID: cred.ID(), Sponsor: SponsorOf(cred), Foreign: !cred.OfOwnOrganisation()}
	for _, name := range cred.Types() {
		scope, subscribes := cred.SubscribeScope(name)
		if !subscribes {
			scope, _ = cred.PublishScope(name)
		}
		r.Grants = append(r.Grants, Grant{name, !scope.Covers(nil)})
	}
	return r
}

// A ring is the relays of one sponsor that carry one type alike, in the order of their ids.
// That of [topology.Control] has all of the sponsor's.
type ring struct {
	sponsor, eventType string
	kind               ringKind
}

type ringKind int

const (
	filtered ringKind = iota // its relays may have no event in common
	usual
	crowded // its relays have more than manyTypes
)

// rings returns those of the relay's types.
func (r *Relay) rings() []ring {
	rings := make([]ring, len(r.Grants))
	for i, g := range r.Grants {
		rings[i] = ring{r.Sponsor, g.Type, usual}
		if g.Filtered {
			rings[i].kind = filtered
		} else if len(r.Grants) > manyTypes {
			rings[i].kind = crowded
		}
	}
	return rings
}

func (r *Relay) controlRing() ring { return ring{r.Sponsor, topology.Control, usual} }

// A View is the members of a mesh at one moment. It keeps what has been worked out from
// them, so one goroutine at a time may use it.
type View struct {
	graph *topology.Graph
	reach func(identity.ID) bool

	byID     map[identity.ID]*Relay // those in reach
	lost     []*Relay               // the others
	members  map[ring][]*Relay
	rings    []ring   // of types, in a fixed order
	sponsors []string // in order, so "" is first

	trees    map[string]*topology.Tree // by family, as their roots see them
	below    map[string]map[ring][]ring
	bridgers map[[2]ring][]*Relay
}

// NewView keeps relays, which are the members that trust this one and that it trusts, itself
// among them. reach reports whether the graph has a path to a relay, member or not.
func NewView(graph *topology.Graph, relays []*Relay, reach func(identity.ID) bool) *View {
	v := &View{
		graph: graph, reach: reach, byID: map[identity.ID]*Relay{}, members: map[ring][]*Relay{},
		trees: map[string]*topology.Tree{}, below: map[string]map[ring][]ring{}, bridgers: map[[2]ring][]*Relay{},
	}
	slices.SortFunc(relays, func(a, b *Relay) int { return compare(a.ID, b.ID) })
	sponsors := map[string]bool{}
	for _, r := range relays {
		if !reach(r.ID) {
			v.lost = append(v.lost, r)
			continue
		}
		v.byID[r.ID], sponsors[r.Sponsor] = r, true
		v.members[r.controlRing()] = append(v.members[r.controlRing()], r)
		for _, key := range r.rings() {
			if v.members[key] == nil {
				v.rings = append(v.rings, key)
			}
			v.members[key] = append(v.members[key], r)
		}
	}
	v.sponsors = slices.Sorted(maps.Keys(sponsors))
	return v
}

// Member returns nil unless a relay is a member in reach.
func (v *View) Member(id identity.ID) *Relay { return v.byID[id] }

// Reaches reports whether links lead to a relay.
func (v *View) Reaches(id identity.ID) bool { return v.reach(id) }

func compare(a, b identity.ID) int { return bytes.Compare(a[:], b[:]) }

// nearest returns the first relay on a ring that suits, going from an id up (+1) or down (-1), or nil.
func (v *View) nearest(key ring, from identity.ID, step int, suits func(*Relay) bool) *Relay {
	members := v.members[key]
	at, _ := slices.BinarySearchFunc(members, from, func(r *Relay, id identity.ID) int { return compare(r.ID, id) })
	if step > 0 {
		at--
	}
	for range members {
		at = (at + step + len(members)) % len(members)
		if r := members[at]; r.ID != from && suits(r) {
			return r
		}
	}
	return nil
}

// depth returns how many hops a relay is from the root of a family's tree, or false if it is not on
// the tree. from is a relay that is on it.
func (v *View) depth(family string, from, id identity.ID) (hops int, on bool) {
	tree := v.trees[family]
	if tree == nil || !onTree(tree, from) {
		tree = v.graph.Tree(time.Time{}, v.graph.Tree(time.Time{}, from, family, nil).Root, family, nil)
		v.trees[family] = tree
	}
	route, _ := tree.Route(id)
	return route.Hops, onTree(tree, id)
}

func onTree(fromRoot *topology.Tree, id identity.ID) bool {
	_, routed := fromRoot.Route(id)
	return routed || fromRoot.Root == id
}

// above returns a sponsor's other rings that carry a ring's type, the best first.
func (v *View) above(key ring, sponsor string) (rings []ring) {
	types := []string{event.AnyType}
	if key.eventType != event.AnyType {
		types = slices.AppendSeq(types, event.Lineage(key.eventType))
	}
	for _, kinds := range [][]ringKind{{usual, crowded}, {filtered}} {
		for _, name := range slices.Backward(types) {
			for _, kind := range kinds {
				other := ring{sponsor, name, kind}
				if v.members[other] != nil && (sponsor != key.sponsor || name != key.eventType || kind > key.kind) {
					rings = append(rings, other)
				}
			}
		}
	}
	return rings
}

// beneath returns the rings for which this one is the best of its sponsor's above them.
func (v *View) beneath(key ring) []ring {
	if v.below[key.sponsor] == nil {
		below := map[ring][]ring{}
		for _, other := range v.rings {
			if above := v.above(other, key.sponsor); len(above) > 0 {
				below[above[0]] = append(below[above[0]], other)
			}
		}
		v.below[key.sponsor] = below
	}
	return v.below[key.sponsor][key]
}
