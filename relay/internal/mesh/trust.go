package mesh

import (
	"maps"
	"time"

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
