package mesh

import (
	"bytes"
	"slices"

	"github.com/weir-relay/weir/internal/admin"
)

// Graph returns every relay whose link state is known, in the order of their ids.
func (n *Node) Graph() (relays []admin.Vertex) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for id, r := range n.states.byRelay {
		v := admin.Vertex{ID: id, Name: r.Name, Reachable: id == n.ID() || n.states.reaches(id)}
		for _, l := range r.State.Links {
			v.Links = append(v.Links, admin.Edge{Peer: l.Peer, Alarms: l.Cost / alarmCost})
		}
		relays = append(relays, v)
	}
	slices.SortFunc(relays, func(a, b admin.Vertex) int { return bytes.Compare(a.ID[:], b.ID[:]) })
	return relays
}
