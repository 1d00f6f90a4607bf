package mesh

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
)

// A refused advertisement draws no subscriptions, so the relay that refuses it never sees its events. The
// ingress therefore sends word of them along the advertisement's path, and that relay makes a gap of it.

// maxPublishedPerTick keeps that word well within a link's budget of changes. The rest waits.
const maxPublishedPerTick = 128

// A refusedAd is one of a neighbour's that draws nothing here.
type refusedAd struct {
	eventType string
	reason    wire.Reason
	listed    *identity.Credential // its publisher, if it was dropped for a listing
}

type refusedKey struct {
	tree treeKey
	adKey
}

// noteRefused remembers why an advertisement is refused, until the neighbour retracts or replaces it.
func (l *Link) noteRefused(tree treeKey, key adKey, eventType string, reason wire.Reason, publisher *identity.Credential) {
	k, ad := refusedKey{tree, key}, refusedAd{eventType: eventType, reason: reason}
	if reason == wire.Listed {
		ad.listed = publisher
	}
	if _, known := l.refusedAds[k]; known || !l.refusedAdsFull() {
		l.refusedAds[k] = ad
	}
}

func (l *Link) refusedAdsFull() bool {
	return len(l.refusedAds) >= l.node.setup.Gate.Policy().Mesh.MaxEntries
}

// reviewRefused asks for the advertisements again once a listing has ended.
func (l *Link) reviewRefused() {
	for key, ad := range l.refusedAds {
		if ad.listed != nil && l.node.setup.Lists.Refuse(ad.listed) == nil {
			ad.listed, l.resendDue = nil, true
			l.refusedAds[key] = ad
		}
	}
}

// receivePublished takes word that events were published under an advertisement that some relay refuses.
func (l *Link) receivePublished(tree treeKey, key adKey) {
	f := l.node.families[tree]
	switch ad, refused := l.refusedAds[refusedKey{tree, key}]; {
	case refused:
		l.noteDrop(tree.root, ad.eventType, ad.reason)
	case f.receivedFrom(l, key) != nil:
		f.passPublished(key, l)
	case l.refusedAdsFull():
		l.noteDrop(tree.root, tree.family, wire.TooLarge)
	}
}

// passPublished queues that word for each neighbour that was sent the advertisement.
func (f *family) passPublished(key adKey, from *Link) {
	for _, e := range f.edges {
		if e.link != from && e.sentAds.byKey[key] != nil {
			e.sentAds.published[key] = true
		}
	}
}

// sendPublished is called at each tick.
func (f *family) sendPublished(now time.Time) {
	for _, e := range f.edges {
		if len(e.sentAds.published) == 0 || !e.link.flush() {
			continue
		}
		var leaves [][]byte
		for key := range e.sentAds.published {
			if len(leaves) == maxPublishedPerTick {
				break
			}
			leaves = append(leaves, key.leaf(wire.OpPublished))
			delete(e.sentAds.published, key)
		}
		e.link.sendRoutes(now, f.root, f.name, leaves)
	}
}

// activity is what this relay's publishers have lately sent in a family. It is noted only while
// one of their advertisements is refused.
type activity struct {
	watched atomic.Bool
	mu      sync.Mutex
	types   map[[32]byte]map[string]bool // by signer
}

func (a *activity) note(b *admission.Burst) {
	if !a.watched.Load() {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if types := a.types[b.Signer]; types != nil {
		types[b.Type] = true
	}
}

// watch has a signer's events noted.
func (a *activity) watch(signer [32]byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.types == nil {
		a.types = map[[32]byte]map[string]bool{}
	}
	if a.types[signer] == nil {
		a.types[signer] = map[string]bool{}
	}
	a.watched.Store(true)
}

// reviewActivity sends word of the refused advertisements that have had events since it was last called.
func (f *family) reviewActivity() {
	a := &f.activity
	if !a.watched.Load() {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	refused := map[[32]byte]bool{}
	for key, ad := range f.own {
		if !ad.refused {
			continue
		}
		refused[ad.Signer] = true
		for name := range a.types[ad.Signer] {
			if event.Includes(ad.eventType, name) {
				f.passPublished(key, nil)
			}
		}
	}
	maps.DeleteFunc(a.types, func(signer [32]byte, types map[string]bool) bool {
		clear(types)
		return !refused[signer]
	})
	a.watched.Store(len(refused) > 0)
}
