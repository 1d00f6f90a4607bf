package mesh

import (
	"slices"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/relay/internal/admission"
)

// Sources searches the advertisements of this relay's publishers, and those that neighbours have sent.
func (n *Node) Sources(s *admission.SourceSearch) admin.Sources {
	offers := locked(n, func() []admission.Offer { return n.offers(s.Type) })
	found := s.Among(slices.DeleteFunc(offers, func(o admission.Offer) bool { return n.setup.Lists.Refuse(o.Publisher) != nil }))
	found.Linked = n.Linked()
	return found
}

// offers needs the node's lock.
func (n *Node) offers(eventType string) (offers []admission.Offer) {
	add := func(ad *advert, remote bool) {
		if event.Related(ad.eventType, eventType) {
			offers = append(offers, admission.Offer{Notice: ad.Notice, Publisher: ad.publisher, Type: ad.eventType, Remote: remote})
		}
	}
	for _, f := range n.families {
		if !event.Related(f.name, eventType) {
			continue
		}
		for _, ad := range f.own {
			if ad.removeAt.IsZero() {
				add(ad, false)
			}
		}
		for _, e := range f.edges {
			for _, ad := range e.receivedAds {
				if ad.invalid == "" && f.attracts(e, ad) {
					add(ad, true)
				}
			}
		}
	}
	return offers
}
