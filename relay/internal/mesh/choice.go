package mesh

import (
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/relay/internal/topology"
)

// ownChoice is what this relay's link state says for the choice of links.
type ownChoice struct {
	member *topology.Member
	spare  map[identity.ID]bool
}

func (c *ownChoice) addTo(state *topology.State) {
	state.Member = c.member
	for i := range state.Links {
		state.Links[i].Spare = c.spare[state.Links[i].Peer]
	}
}

// SetMember tells other relays that they may choose links to this one.
func (n *Node) SetMember(m topology.Member) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if c := &n.own.choice; c.member == nil || *c.member != m {
		c.member, n.own.outdated = &m, n.own.outdated || n.Linked()
		n.wake()
	}
}

// SetSpare has the trees avoid the link to a relay, which need not be attached yet, or use it again.
func (n *Node) SetSpare(peer identity.ID, spare bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	c := &n.own.choice
	if c.spare[peer] == spare {
		return
	}
	if c.spare == nil {
		c.spare = map[identity.ID]bool{}
	}
	c.spare[peer] = true
	if !spare {
		delete(c.spare, peer)
	}
	n.own.outdated = true
	n.wake()
}
