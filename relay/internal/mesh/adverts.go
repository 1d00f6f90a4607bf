package mesh

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
)

// convergence is how long relays may disagree about a tree.
const convergence = 2 * time.Second

var (
	errAdvertisements = wire.Refuse(wire.TooLarge, "the neighbour has sent more advertisements, or of more families, than this relay takes; raise mesh.max_entries")
	errWrongDirection = wire.Refuse(wire.BlackHole, "the advertisement came from a side of the mesh where its ingress is not")
)

// An advert is a publisher's advertisement, in one family.
type advert struct {
	*wire.Notice
	key       adKey
	publisher *identity.Credential
	eventType string
	scope     *filter.Filter
	serial    uint64
	// refused says that some relay refuses it, so that it cannot stand in for others.
	refused bool

	// One of our own publishers' has its claim, and once that has ended, a time to go.
	claim    *admission.Claim
	removeAt time.Time

	// A neighbour's is kept while it comes from the wrong direction or its publisher is refused, but draws nothing.
	offer               *admission.RemoteAd
	trust               uint64
	suspended, reported bool
	// invalid says why, if it has expired, is no longer trusted, was found too broad, or was renewed by one that is refused.
	invalid     wire.Reason
	faultySince time.Time // when it was found to have lapsed, or its publisher to be refused
}

// An adKey is an advertisement's signer, subject and ingress.
type adKey [32 + 16 + 32]byte

func keyOf(ad *wire.Notice) adKey {
	return adKey(slices.Concat(ad.Signer[:], ad.Stream[:], ad.Ingress[:]))
}

func (k adKey) leaf(op byte) []byte { return append([]byte{op}, k[:]...) }

// newAdvert takes the place of old, which may be nil.
func (n *Node) newAdvert(f *family, signed *wire.Notice, publisher *identity.Credential, scope *filter.Filter, old *advert) *advert {
	n.serial++
	ad := &advert{Notice: signed, key: keyOf(signed), publisher: publisher, eventType: typeIn(f.name, signed.Type), scope: scope, serial: n.serial}
	ad.refused = old != nil && old.refused
	f.outdate()
	n.wake()
	return ad
}

// typeIn narrows an advertisement of every type to a family.
func typeIn(family, advertised string) string {
	if advertised == event.AnyType {
		return family
	}
	return advertised
}

func (l *Link) receiveAdvertisement(now time.Time, tree treeKey, signed *wire.Notice) (reject *wire.Refusal) {
	n, key, trust := l.node, keyOf(signed), l.node.trust.Load()
	publisher, reject := l.authenticate(signed)
	if reject != nil {
		return reject
	}
	if !locked(n, func() bool { return n.trusts(now, tree) }) {
		publisher = nil
	}
	renews := locked(n, func() bool { return n.families[tree].receivedFrom(l, key) != nil })
	var (
		offer   *admission.RemoteAd
		scope   *filter.Filter
		refusal *wire.Refusal
	)
	eventType := typeIn(tree.family, signed.Type)
	if !l.touches(eventType) {
		l.Ignore(admission.NotCarried(eventType), eventType, 0)
	} else {
		offer, refusal, reject = l.AdmitAd(now, signed, publisher, renews)
	}
	if offer != nil {
		scope = admission.EffectiveFilter(publisher, eventType, offer.Filter())
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	if offer != nil {
		old := n.families[tree].withdraw(l, key)
		if f := n.obtainFamily(now, tree, l.id, maxFamilies); f != nil && l.receivedAds < n.setup.Gate.Policy().Mesh.MaxEntries {
			ad := n.newAdvert(f, signed, publisher, scope, old)
			ad.offer, ad.trust, f.edgeOf(l).receivedAds[key] = offer, trust, ad
			l.receivedAds++
			// An ingress waits longer than this before it uses a new root, so the root was in use before.
			if n.trusted.addedWithin(now, tree.root, convergence/2) {
				n.noteLocalLoss(f.name, l.self, trustedLate)
			}
			delete(l.refusedAds, refusedKey{tree, key})
			return nil
		}
		offer.Release()
		refusal = errAdvertisements
		l.Ignore(refusal, signed.Type, 0)
	} else if old := n.families[tree].receivedFrom(l, key); old != nil {
		old.invalid = cmp.Or(refusal, admission.NotCarried(eventType)).Reason
	}
	if refusal != nil {
		l.noteRefused(tree, key, eventType, refusal.Reason, publisher)
	}
	l.sendRoutes(now, tree.root, tree.family, [][]byte{key.leaf(wire.OpUncover)})
	return reject
}

// receivedFrom returns one of a neighbour's advertisements, or nil. f may be nil.
func (f *family) receivedFrom(l *Link, key adKey) *advert {
	if e := f.edgeOf(l); e != nil {
		return e.receivedAds[key]
	}
	return nil
}

// withdraw returns the neighbour's advertisement that it has removed, if any. f may be nil.
func (f *family) withdraw(l *Link, key adKey) *advert {
	ad := f.receivedFrom(l, key)
	if ad == nil {
		return nil
	}
	e := f.edgeOf(l)
	delete(e.receivedAds, key)
	e.noteRecent()
	ad.offer.Release()
	l.receivedAds--
	f.outdate()
	return ad
}

// attracts reports whether an advertisement from a neighbour may draw subscriptions.
func (f *family) attracts(e *edge, ad *advert) bool {
	return !ad.suspended && f.tree().RoutesVia(e.link.id, ad.Ingress)
}

// uncover keeps an advertisement, here and back to its ingress, from standing in for others.
func (f *family) uncover(now time.Time, key adKey) {
	markRefused := func(ad *advert) bool {
		if ad == nil || ad.refused {
			return false
		}
		ad.refused = true
		f.outdate()
		f.barrier.restart()
		return true
	}
	if ad := f.own[key]; markRefused(ad) {
		f.activity.watch(ad.Signer)
	}
	for _, e := range f.edges {
		if markRefused(e.receivedAds[key]) {
			e.link.sendRoutes(now, f.root, f.name, [][]byte{key.leaf(wire.OpUncover)})
		}
	}
}

// reviewAds judges a family's advertisements by the time, and by what is now trusted and listed.
func (n *Node) reviewAds(now time.Time, f *family) {
	for key, ad := range f.own {
		gone := !ad.removeAt.IsZero() && !now.Before(ad.removeAt) && !f.barrier.holdsOlderThan(ad.removeAt)
		if gone || !now.Before(admission.ExpiryOf(&ad.Header)) {
			delete(f.own, key)
			f.outdate()
		}
	}
	for _, e := range f.edges {
		e.recentAds = max(0, e.recentAds-1)
		for _, ad := range e.receivedAds {
			n.reviewReceived(now, f, e, ad)
		}
	}
}

// reviewReceived lets an advertisement that has gone bad keep its subscriptions for a moment.
// Those that it covered need them, and have yet to come.
func (n *Node) reviewReceived(now time.Time, f *family, e *edge, ad *advert) {
	ad.invalid = cmp.Or(ad.invalid, n.faultOf(now, f, ad))
	r := n.setup.Lists.Refuse(ad.publisher)
	if r == nil && ad.invalid == "" {
		ad.faultySince = time.Time{}
	} else if ad.faultySince.IsZero() {
		ad.faultySince = now
		f.uncover(now, ad.key)
	}
	suspended := !ad.faultySince.IsZero() && now.Sub(ad.faultySince) >= convergence
	if suspended && ad.invalid != "" {
		f.withdraw(e.link, ad.key)
		e.link.noteRefused(f.key(), ad.key, ad.eventType, ad.invalid, ad.publisher)
		return
	}
	if suspended != ad.suspended {
		ad.suspended = suspended
		delete(e.link.refusedAds, refusedKey{f.key(), ad.key})
		if suspended {
			e.link.noteRefused(f.key(), ad.key, ad.eventType, r.Reason, nil) // it is still held, so there is nothing to ask for again
		}
		f.outdate()
	}
	if r == nil && !f.attracts(e, ad) && now.Sub(f.trees.Load().changed) >= convergence {
		r = errWrongDirection
	}
	if r != nil && !ad.reported {
		e.link.Ignore(r, ad.eventType, 0)
		f.uncover(now, ad.key)
	}
	ad.reported = r != nil
}

// faultOf returns "" unless an advertisement has gone bad for good.
func (n *Node) faultOf(now time.Time, f *family, ad *advert) wire.Reason {
	switch {
	case ad.offer.Cut():
		return wire.BlackHole
	case !now.Before(admission.ExpiryOf(&ad.Header)):
		return wire.Stale
	case !n.stillTrusts(ad) || !n.trusted.list.Include(f.root, f.name):
		return wire.Untrusted
	default:
		return ""
	}
}

func (n *Node) stillTrusts(ad *advert) bool {
	trust := n.trust.Load()
	if ad.trust == trust {
		return true
	}
	cred := n.setup.Notices.Signer(&ad.Header, ad.Chain)
	if cred == nil {
		return false
	}
	ad.publisher, ad.trust = cred, trust
	_, granted := cred.PublishScope(ad.Type)
	return granted
}
