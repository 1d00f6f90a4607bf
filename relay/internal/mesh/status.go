package mesh

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

// Describe fills in what the node knows of the link.
func (l *Link) Describe(p *admin.Peer) {
	n, a := l.node, &l.counters
	n.mu.Lock()
	defer n.mu.Unlock()
	if p.State = admin.PeerLinking; n.states.graph.Linked(n.ID(), l.id) {
		p.State = admin.PeerUp
	}
	p.Types, p.Privacy, p.Alarms, p.Filters, p.Advertisements = l.types, string(l.level), l.penalty.alarms, l.demand.count, l.receivedAds
	for id := range n.states.byRelay {
		if n.states.reach.RoutesVia(l.id, id) {
			p.Relays++
		}
	}
	p.Sent, p.Dropped, p.Received = a.sent.Load(), a.dropped.Load(), a.received.Load()
	a.mu.Lock()
	defer a.mu.Unlock()
	p.WeRefused, p.TheyRefused = tallies(a.refused()), tallies(a.theyRefused)
}

func tallies(from []wire.Tally) (to []admin.LinkRefusals) {
	for _, t := range from {
		to = append(to, admin.LinkRefusals{Reason: string(t.Reason), Count: t.Count, Events: t.Events, Type: t.Type, Message: t.Message})
	}
	return to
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

// Routes returns the filters that neighbours have sent.
func (n *Node) Routes() (routes []admin.Route) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, l := range n.allLinks() {
		for _, eventType := range sortedKeys(l.demand.byType) {
			for _, text := range sortedKeys(l.demand.byType[eventType]) {
				routes = append(routes, admin.Route{Peer: l.id, Name: l.Credential().Name(), Type: eventType, Filter: strings.TrimSpace(text)})
			}
		}
	}
	return routes
}
