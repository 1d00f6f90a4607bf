package mesh

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/varint"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/gossip"
	"github.com/weir-relay/weir/relay/internal/topology"
	"github.com/weir-relay/weir/relay/internal/typeregistry"
)

const (
	// Both ends forget the chains of a link's notices at the same frame: the one that
	// would take them past either bound.
	maxChains    = 4096
	maxChainText = 8 << 20
	// routesSize keeps a packet of routes well within the size of a packet.
	routesSize = 256 << 10
	// routesLife is the expiry that it names. What it says lasts as long as the link.
	routesLife = time.Minute
)

// outgoing is what waits to be sent on a link.
type outgoing struct {
	noticeFeed *gossip.Feed[wire.NoticeKey, *gossip.Notice]
	typeFeed   *gossip.Feed[string, *typeregistry.Entry]
	typePace   *rate.Limiter
	// queue has advertisements and audits. A newer one takes the place of an older one with
	// its key, so it is no longer than the tables that feed it.
	queue  gossip.Queue[queueKey, *wire.Notice]
	chains chains
	routes uint64 // the number of the next leaf
}

type queueKey struct {
	wire.NoticeKey
	ingress [32]byte
	tree    treeKey
}

// chains are the credentials that have come with a link's notices, by the hash named.
type chains struct {
	byHash map[[32]byte]string
	size   int
}

func (c *chains) add(hash [32]byte, chain string) {
	if c.byHash == nil || len(c.byHash) >= maxChains || c.size+len(chain) > maxChainText {
		*c = chains{byHash: map[[32]byte]string{}}
	}
	c.byHash[hash], c.size = chain, c.size+len(chain)
}

// enqueue takes an advertisement or an audit.
func (l *Link) enqueue(tree treeKey, n *wire.Notice) {
	l.queue.Push(queueKey{n.Key(), n.Ingress, tree}, n)
}

// flush sends notices while the neighbour reads, and reports whether it can take more. It takes
// from the feed and the queue by turns, so that neither can starve the other.
func (l *Link) flush() bool {
	for !l.port.Congested() {
		notice, fed := l.noticeFeed.Next()
		if fed && (notice.Kind != pla.KindReleaseCount || l.touches(notice.Type)) {
			l.sendNotice(treeKey{}, notice.Notice)
		}
		key, signed, queued := l.queue.Pop()
		if queued {
			l.sendNotice(key.tree, signed)
		}
		if !fed && !queued {
			return true
		}
	}
	return false
}

func (l *Link) sendNotice(tree treeKey, n *wire.Notice) {
	var label, chain string
	if n.Kind == pla.KindAdvertisement {
		label = string(tree.root[:]) + tree.family
	}
	if l.chains.byHash[n.Credential] != n.Chain {
		chain = n.Chain
		l.chains.add(n.Credential, chain)
	}
	l.port.Control(wire.AppendFrame(nil, wire.KindNotice, varint.AppendString(varint.AppendString(nil, label), chain), n.Packet))
}

// sendRoutes signs changes to what this end asks and offers of one type, on a root's tree.
func (l *Link) sendRoutes(now time.Time, root topology.RootTag, eventType string, leaves [][]byte) {
	me := l.node.self.Load()
	for len(leaves) > 0 {
		count, size := 0, 0
		for ; count < min(len(leaves), pla.MaxLeaves) && size < routesSize; count++ {
			size += len(leaves[count])
		}
		h := pla.Header{Kind: pla.KindRoutes, Credential: me.Credential.Hash(), Ingress: l.id, Type: eventType, Stream: root, First: l.routes, Time: now, Expiry: now.Add(routesLife)}
		frame, _ := pla.NewSigner(me.Key).Sign(wire.Begin(nil, wire.KindRoutes), h, leaves[:count]) // the type is valid, and the size fits
		l.port.Control(wire.End(frame, 0))
		l.routes, leaves = l.routes+uint64(count), leaves[count:]
	}
}

// sign makes one of the relay's own notices, or returns nil if it is too large.
func (n *Node) sign(h pla.Header, body []byte) *wire.Notice {
	me := n.self.Load()
	h.Ingress, h.Type = me.Credential.ID(), cmp.Or(h.Type, event.AnyType)
	signed, err := wire.SignNotice(me.Key, me.Credential, h, body)
	if err != nil {
		n.setup.Log.Error("cannot sign a notice for the mesh; use fewer links, or shorter lists of granted types", "error", err)
	}
	return signed
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
