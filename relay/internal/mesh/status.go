package mesh

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
)

// Describe fills in what the node knows of the link.
func (l *Link) Describe(p *admin.Peer) {
	n, c := l.node, &l.counters
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.states.graph.Linked(n.ID(), l.id) {
		p.State = admin.PeerUp
	}
	p.Types, p.Privacy, p.Alarms, p.Filters, p.Advertisements = l.types, string(l.level), n.penalties[l.id].alarms, l.filters.count, l.receivedAds
	for id := range n.states.byRelay {
		if n.states.reach.RoutesVia(l.id, id) {
			p.Relays++
		}
	}
	p.Sent, p.Dropped, p.Received = c.sent.Load(), c.dropped.Load(), c.received.Load()
	c.mu.Lock()
	defer c.mu.Unlock()
	p.WeRefused, p.TheyRefused = c.refused(), c.theyRefused
}

// CutOff returns the relays that were last reached through a neighbour, and now cannot be,
// other than those that shown reports. Each is a name, or an id if its credential is not trusted.
func (n *Node) CutOff(neighbour identity.ID, shown func(identity.ID) bool) (relays []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for id, r := range n.states.byRelay {
		if n.states.lastVia[id] == neighbour && !n.states.reaches(id) && !shown(id) {
			relays = append(relays, cmp.Or(r.Name, id.String()))
		}
	}
	slices.Sort(relays)
	return relays
}

// Relays returns how many other relays can be reached.
func (n *Node) Relays() (count int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for id := range n.states.byRelay {
		if n.states.reaches(id) {
			count++
		}
	}
	return count
}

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

// Routes returns the filters that neighbours have sent.
func (n *Node) Routes() (routes []admin.Route) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, l := range n.allLinks() {
		var asked []admin.Route
		for _, table := range l.filters.byRoot {
			for eventType, entries := range table.byType {
				for text := range entries {
					asked = append(asked, admin.Route{Peer: l.id, Name: l.Credential().Name(), Type: eventType, Filter: strings.TrimSpace(text)})
				}
			}
		}
		slices.SortFunc(asked, func(a, b admin.Route) int {
			return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Filter, b.Filter))
		})
		routes = append(routes, slices.Compact(asked)...) // the trees of several roots may have one filter
	}
	return routes
}
