package mesh

import (
	"maps"
	"slices"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/varint"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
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

// outgoing is what waits to be sent on a link. A newer notice takes the place of an older
// one with its key, so the queue is no longer than the tables that feed it.
type outgoing struct {
	queue  []parcelKey
	latest map[parcelKey]*wire.Notice
	chains chains
	routes uint64 // the number of the next leaf
}

type parcelKey struct {
	wire.NoticeKey
	ingress [32]byte
	family  string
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

// enqueue takes the family of an advertisement, and "" for any other notice.
func (l *Link) enqueue(family string, n *wire.Notice) {
	key := parcelKey{n.Key(), n.Ingress, family}
	if l.latest == nil {
		l.latest = map[parcelKey]*wire.Notice{}
	}
	if l.latest[key] == nil {
		l.queue = append(l.queue, key)
	}
	l.latest[key] = n
}

// flood sends a notice on every link but the one that it came over.
func (n *Node) flood(what *wire.Notice, from *Link) {
	for _, l := range n.allLinks() {
		if l != from {
			l.enqueue("", what)
		}
	}
	n.wake()
}

// flush sends queued notices while the neighbour reads, and reports whether it can take more.
func (l *Link) flush() bool {
	for ; !l.port.Congested(); l.queue = l.queue[1:] {
		if len(l.queue) == 0 {
			l.queue, l.latest = nil, nil
			return true
		}
		key := l.queue[0]
		n, chain := l.latest[key], ""
		if delete(l.latest, key); l.chains.byHash[n.Credential] != n.Chain {
			chain = n.Chain
			l.chains.add(n.Credential, chain)
		}
		l.port.Control(wire.AppendFrame(nil, wire.KindNotice, varint.AppendString(varint.AppendString(nil, key.family), chain), n.Packet))
	}
	return false
}

// sendRoutes signs changes to what this end asks and offers of one type.
func (l *Link) sendRoutes(now time.Time, eventType string, leaves [][]byte) {
	me := l.node.self.Load()
	for len(leaves) > 0 {
		count, size := 0, 0
		for ; count < min(len(leaves), pla.MaxLeaves) && size < routesSize; count++ {
			size += len(leaves[count])
		}
		h := pla.Header{Kind: pla.KindRoutes, Credential: me.cred.Hash(), Ingress: l.id, Type: eventType, First: l.routes, Time: now, Expiry: now.Add(routesLife)}
		frame, _ := pla.NewSigner(me.key).Sign(wire.Begin(nil, wire.KindRoutes), h, leaves[:count]) // the type is valid, and the size fits
		l.port.Control(wire.End(frame, 0))
		l.routes, leaves = l.routes+uint64(count), leaves[count:]
	}
}

// sign makes one of the relay's own notices, or returns nil if it is too large.
func (n *Node) sign(h pla.Header, body []byte) *wire.Notice {
	me := n.self.Load()
	if h.Ingress = me.cred.ID(); h.Type == "" {
		h.Type = event.AnyType
	}
	signed, err := wire.SignNotice(me.key, me.cred, h, body)
	if err != nil {
		n.setup.Log.Error("cannot sign a notice for the mesh; use fewer links, or shorter lists of granted types", "error", err)
	}
	return signed
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
