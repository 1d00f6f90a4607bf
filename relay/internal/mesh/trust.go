package mesh

import (
	"maps"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/relay/internal/gossip"
	"github.com/weir-relay/weir/relay/internal/topology"
)

// trustedRoots are those that this relay's link state names.
type trustedRoots struct {
	list  topology.Trusts
	added map[topology.RootTag]time.Time // when each was, if that was after the start
}

// readTrust has the link state signed anew if the trusted roots have changed.
func (n *Node) readTrust(now time.Time) {
	t, list := &n.trusted, topology.TrustsOf(n.setup.Trusted())
	if list.Equal(t.list) {
		return
	}
	for _, trust := range list {
		if !t.list.Include(trust.Root, topology.Control) {
			t.added[trust.Root] = now
		}
	}
	maps.DeleteFunc(t.added, func(root topology.RootTag, _ time.Time) bool { return !list.Include(root, topology.Control) })
	t.list, n.own.outdated = list, true
	n.wake()
}

// trusts reports whether this relay trusts a tree's root for any of its family. The gate
// may know of a root before [Node.Reload] is called.
func (n *Node) trusts(now time.Time, tree treeKey) bool {
	if !n.trusted.list.Include(tree.root, tree.family) {
		n.readTrust(now)
	}
	return n.trusted.list.Include(tree.root, tree.family)
}

// addedWithin reports whether a root has been trusted for less than some time, and not from the start.
func (t *trustedRoots) addedWithin(now time.Time, root topology.RootTag, d time.Duration) bool {
	return now.Sub(t.added[root]) < d
}

// withRoot verifies the signer of a link state again, if its root was not trusted when it came.
func (n *Node) withRoot(state *gossip.Notice) *gossip.Notice {
	if state.Root != (identity.ID{}) {
		return state
	}
	by := n.setup.Notices.Signer(&state.Header, state.Chain)
	if by == nil || !by.Has(identity.RoleRelay) {
		return state
	}
	verified := *state
	verified.Root, verified.Name = by.Root(), by.Name()
	return &verified
}

// trustingPath prefers relays that trust both ends, since any other drops the question or its answer.
func (n *Node) trustingPath(to identity.ID, family string, avoid []identity.ID) []identity.ID {
	n.mu.Lock()
	graph, roots := n.states.graph, []topology.RootTag{topology.TagOf(n.self.Load().Credential.Root())}
	if state := n.states.byRelay[to]; state != nil {
		roots = append(roots, topology.TagOf(state.Root))
	}
	n.mu.Unlock()
	return graph.Path(n.ID(), to, family, avoid, roots...)
}
