package mesh

import (
	"maps"
	"slices"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/relay/internal/gossip"
	"github.com/weir-relay/weir/relay/internal/overlay"
	"github.com/weir-relay/weir/relay/internal/topology"
)

// maxAddress is above the length of any host name with a port.
const maxAddress = 300

// Members reads from a node's link states the relays with which it could link. It is not safe for concurrent use.
type Members struct {
	node  *Node
	known map[*identity.Credential]overlay.Relay
}

// Members returns a new reader.
func (n *Node) Members() *Members { return &Members{node: n} }

// View returns the mesh as of the latest graph, and the members that are revoked or listed.
func (m *Members) View() (_ *overlay.View, barred []identity.ID) {
	n, me := m.node, m.node.self.Load().Credential
	n.mu.Lock()
	graph, reach, notices := n.states.graph, n.states.reach, slices.Collect(maps.Values(n.states.byRelay))
	n.mu.Unlock()
	var relays []*overlay.Relay
	known := make(map[*identity.Credential]overlay.Relay, len(notices))
	for _, notice := range notices {
		cred := n.memberBehind(notice)
		if cred == nil || !cred.OfOwnOrganisation() && !notice.State.Trusts.Include(topology.TagOf(me.Root()), topology.Control) {
			continue
		}
		if n.setup.Lists.Refuse(cred) != nil {
			barred = append(barred, cred.ID())
			continue
		}
		r, ok := m.known[cred]
		if !ok {
			r = overlay.RelayOf(cred)
		}
		known[cred] = r
		r.Member, r.Links = *notice.State.Member, notice.State.Links
		if len(r.Address) > maxAddress {
			r.Address = ""
		}
		relays = append(relays, &r)
	}
	m.known = known
	return overlay.NewView(graph, relays, func(id identity.ID) bool {
		_, routed := reach.Route(id)
		return routed || id == me.ID()
	}), barred
}

// memberBehind returns the signer of a link state, or nil unless that is a trusted relay and a member.
func (n *Node) memberBehind(state *gossip.Notice) *identity.Credential {
	if state.State.Member == nil {
		return nil
	}
	if cred := n.setup.Notices.Signer(&state.Header, state.Chain); cred != nil && cred.Has(identity.RoleRelay) {
		return cred
	}
	return nil
}

// Reaches reports whether links lead to another relay.
func (n *Node) Reaches(id identity.ID) bool {
	return locked(n, func() bool { return n.states.reaches(id) })
}

// LinksInUse returns the neighbours to or from which events may be on their way.
func (n *Node) LinksInUse() map[identity.ID]bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	used := map[identity.ID]bool{}
	for _, f := range n.families {
		for _, e := range f.edges {
			if e.mayBringEvents() || len(e.sentAds.byKey) > 0 {
				used[e.link.id] = true
			}
		}
	}
	return used
}
