package mesh

import (
	"crypto/sha256"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/topology"
	"github.com/weir-relay/weir/secretfilters"
)

const (
	// maxFamilies bounds the trees that this relay's publishers, or one neighbour, can start.
	maxFamilies = 1024
	// maxAudited is how many of a neighbour's may be started by audits and releases, which any relay can invent.
	maxAudited = maxFamilies / 4
	// familyLife is how long a family outlasts its use.
	familyLife = 30 * time.Second
	// handover is how long events are still taken from where the last tree led.
	handover = 2 * time.Second
)

// A treeKey names the tree that a family's events follow if their publisher is under one root. Each root
// has its own, since no one tree can keep to the relays that trust each of them.
type treeKey struct {
	family string
	root   topology.RootTag
}

// treeKeyOf takes admitted events.
func treeKeyOf(b *admission.Burst) treeKey {
	return treeKey{event.Family(b.Type), topology.TagOf(b.Publisher.Root())}
}

// A family is the types with one first label, as the publishers under one root use them. They share a tree.
type family struct {
	name     string
	root     topology.RootTag
	subject  pla.StreamID
	trees    atomic.Pointer[trees]
	sampler  sampler
	activity activity

	creator identity.ID // a neighbour, or zero for this relay's own publishers
	used    time.Time
	edges   []*edge
	own     map[adKey]*advert
	barrier barrier
	audits  map[identity.ID]*auditRecord // by ingress
	digests map[string]sentDigest        // by type
}

type trees struct {
	current, former *topology.Tree
	changed         time.Time
}

// An edge is a link's part in a family.
type edge struct {
	link        *Link
	onTree      bool
	receivedAds map[adKey]*advert
	recentAds   int // reviews for which it still counts as bringing events
	sentAds     sentAds
	sentFilters sentFilters
	rounds      rounds
}

// mayBringEvents reports whether events may be on their way from the neighbour. The advertisements of a relay
// that has gone can be retracted before the tree shows that it has.
func (e *edge) mayBringEvents() bool { return len(e.receivedAds)+e.recentAds > 0 }

// noteRecent has the edge count as bringing events for a moment, with or without advertisements.
func (e *edge) noteRecent() { e.recentAds = int(convergence / maintainEvery) }

func subjectOf(family string) pla.StreamID {
	sum := sha256.Sum256([]byte(family))
	return pla.StreamID(sum[:])
}

func (f *family) key() treeKey { return treeKey{f.name, f.root} }

func (f *family) tree() *topology.Tree { return f.trees.Load().current }

// lookUp does not need the node's lock. It returns nil for an unknown family.
func (n *Node) lookUp(key treeKey) *family {
	n.familiesMu.RLock()
	defer n.familiesMu.RUnlock()
	return n.families[key]
}

// obtainFamily returns a family, which it starts if need be. It returns nil if creator has started the most that it may.
func (n *Node) obtainFamily(now time.Time, key treeKey, creator identity.ID, most int) *family {
	f := n.families[key]
	if f == nil {
		if n.familiesBy[creator] >= most {
			return nil
		}
		n.familiesBy[creator]++
		f = &family{name: key.family, root: key.root, subject: subjectOf(key.family), creator: creator, own: map[adKey]*advert{}, audits: map[identity.ID]*auditRecord{}}
		// Rounds start above those of an earlier life, which a neighbour may yet answer.
		f.barrier.round = uint64(now.UnixNano())
		f.sampler.random = rand.New(rand.NewChaCha8(n.seedFor("audits", f.name, string(f.root[:]), now.String())))
		for _, l := range n.allLinks() {
			f.addEdge(l)
		}
		f.trees.Store(new(trees))
		n.updateTree(now, f)
		n.familiesMu.Lock()
		n.families[key] = f
		n.familiesMu.Unlock()
	}
	f.used = now
	return f
}

// removeIfIdle ends a family that nothing has needed for a while.
func (n *Node) removeIfIdle(now time.Time, f *family) {
	if len(f.own)+len(f.barrier.waiters) > 0 || slices.ContainsFunc(f.edges, func(e *edge) bool {
		return len(e.receivedAds)+len(e.sentAds.byKey)+len(e.sentFilters.byType) > 0
	}) {
		f.used = now
	}
	if now.Sub(f.used) >= familyLife {
		n.familiesBy[f.creator]--
		if n.familiesBy[f.creator] == 0 {
			delete(n.familiesBy, f.creator)
		}
		n.familiesMu.Lock()
		defer n.familiesMu.Unlock()
		delete(n.families, f.key())
	}
}

func (f *family) addEdge(l *Link) {
	if l.touches(f.name) {
		f.edges = append(f.edges, &edge{
			link: l, receivedAds: map[adKey]*advert{}, sentFilters: sentFilters{byType: map[string]*filterSet{}},
			sentAds: sentAds{forests: map[string]*secretfilters.Forest[*advert]{}, inForest: map[*advert]bool{}, byKey: map[adKey]*sentAd{}, published: map[adKey]bool{}},
		})
	}
}

// edgeOf returns nil if the link does not carry the family, or f is nil.
func (f *family) edgeOf(l *Link) *edge {
	if f == nil {
		return nil
	}
	if i := slices.IndexFunc(f.edges, func(e *edge) bool { return e.link == l }); i >= 0 {
		return f.edges[i]
	}
	return nil
}

// edgeTo returns nil if there is no link to a relay.
func (f *family) edgeTo(id identity.ID) *edge {
	if i := slices.IndexFunc(f.edges, func(e *edge) bool { return e.link.id == id }); i >= 0 {
		return f.edges[i]
	}
	return nil
}

func (f *family) removeEdge(e *edge) {
	if e.onTree && e.mayBringEvents() {
		e.link.node.noteLocalLoss(f.name, e.link.self, moved)
	}
	for _, ad := range e.receivedAds {
		ad.offer.Release()
	}
	f.edges = slices.DeleteFunc(f.edges, func(other *edge) bool { return other == e })
	f.barrier.forget(e)
	f.outdate()
}

// outdate has the advertisements and filters of every edge worked out again.
func (f *family) outdate() {
	for _, e := range f.edges {
		e.sentAds.outdated, e.sentFilters.outdated = true, true
	}
}

// updateTree gives a family its tree in the latest graph.
func (n *Node) updateTree(now time.Time, f *family) {
	old := f.trees.Load()
	next := *old
	next.current = n.states.graph.TreeUnder(now, n.ID(), f.name, f.root, old.current)
	change := next.current.Since(old.current)
	if len(change.Broken) > 0 {
		next.former = old.current
	}
	differs := change.Grown || len(change.Broken) > 0
	for _, e := range f.edges {
		if e.mayBringEvents() && slices.Contains(change.Broken, e.link.id) {
			n.noteLocalLoss(f.name, n.ID(), moved)
		}
		onTree := slices.Contains(next.current.Neighbours, e.link.id)
		change.Moved = change.Moved || onTree && !e.onTree
		differs, e.onTree = differs || onTree != e.onTree, onTree
	}
	if differs {
		next.changed = now
	}
	f.trees.Store(&next)
	if !differs {
		return
	}
	f.outdate()
	f.barrier.restart()
	if change.Moved {
		n.holdAll(f)
	}
}
