package admission

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	// sourceWork bounds a search for sources to about a fifth of a second, in the steps of [filter.Filter.CoversWithin].
	sourceWork = 1 << 22
	// workPerByte is for reading a filter, and workPerAd for the rest.
	workPerByte, workPerAd = 8, 64
	maxSourceText          = 1000
)

// An Offer is an advertisement in force, as a search for sources sees it.
type Offer struct {
	*wire.Notice
	Publisher *identity.Credential
	Type      string // within one family
	Remote    bool
}

// A SourceSearch finds who advertises what a caller asks for, within the caller's grant. It knows of no subscription.
type SourceSearch struct {
	admin.SourceQuery
	caller *identity.Credential
	wanted *filter.Filter
	work   int
}

// NewSourceSearch refuses a caller that is granted none of what it asks for.
func NewSourceSearch(caller *identity.Credential, q admin.SourceQuery) (*SourceSearch, *wire.Refusal) {
	if err := event.CheckType(q.Type); err != nil && q.Type != event.AnyType {
		return nil, wire.Refuse(wire.Invalid, "%v", err)
	}
	asked, err := filter.Parse(q.Filter)
	if err != nil {
		return nil, wire.Refuse(wire.Invalid, "the filter cannot be read: %v", err)
	}
	scope, granted := caller.CarryScope(q.Type)
	if !granted {
		return nil, noGrant("subscribe", q.Type)
	}
	if !scope.Overlaps(asked) {
		return nil, wire.Refuse(wire.NotGranted, "the filter can match nothing within this credential's grant (%.300v); change it, or ask the operator for a wider grant", scope)
	}
	unions := append(scope.Unions(), []*filter.Filter{caller.LocalFilter(asked)})
	if _, subscribes := caller.SubscribeScope(q.Type); !subscribes {
		own, _ := caller.PublishScope(q.Type) // so that `station = $publisher` is its own station, and not the fleet's
		unions = append(unions, own.Unions()...)
	}
	wanted, err := filter.Combine(unions...)
	if err != nil {
		return nil, wire.Refuse(wire.TooLarge, "together with this credential's grant, %v; ask with a simpler one", err)
	}
	return &SourceSearch{SourceQuery: q, caller: caller, wanted: wanted, work: sourceWork}, nil
}

// Among returns what it finds in some offers, which it reorders.
func (s *SourceSearch) Among(offers []Offer) (sources admin.Sources) {
	slices.SortFunc(offers, func(a, b Offer) int { return slices.Compare(a.Signer[:], b.Signer[:]) })
	var found admin.Sources
	for len(offers) > 0 && !found.Partial {
		n := 1
		for n < len(offers) && offers[n].Signer == offers[0].Signer {
			n++
		}
		found.Found = append(found.Found, s.ofPublisher(offers[:n])...)
		offers, found.Partial = offers[n:], s.work < 0 || len(found.Found) > admin.MaxSources
	}
	sources.Merge(found)
	return sources
}

// ofPublisher returns those of one publisher's offers that overlap what is wanted. To cover it, they may join.
func (s *SourceSearch) ofPublisher(offers []Offer) (found []admin.Source) {
	if s.wanted.NamesSigner() {
		s.work -= s.wanted.Size()
	}
	wanted := s.wanted.For(offers[0].Publisher.Signer())
	var whole []*filter.Filter // the offers for all of the type
	for _, o := range offers {
		offered, text := s.read(&o)
		overlaps := offered.OverlapsWithin(wanted, &s.work)
		if s.work < 0 {
			return nil
		}
		if overlaps {
			found = append(found, admin.Source{Publisher: o.Publisher.ID(), Name: s.nameOf(o.Publisher), Type: o.Type, Filter: text, Relay: o.Ingress, Remote: o.Remote})
		}
		if overlaps && event.Includes(o.Type, s.Type) {
			whole = append(whole, offered)
		}
	}
	if s.Cover {
		if union, err := filter.Combine(whole); err != nil || !union.CoversWithin(wanted, &s.work) {
			return nil
		}
	}
	return found
}

// read returns the events that an offer stands for, and a text for them.
func (s *SourceSearch) read(o *Offer) (*filter.Filter, string) {
	text, eventType := strings.TrimSpace(string(o.Body[1:])), o.Type
	if event.Includes(o.Type, s.Type) {
		eventType = s.Type
	}
	var offered *filter.Filter
	if text != "" {
		offered, _ = filter.Parse(text) // it has parsed before
		offered = o.Publisher.OwnFilter(o.Type, offered)
	} else {
		scope, _ := o.Publisher.PublishScope(eventType)
		offered, _ = filter.Combine(scope.Unions()...) // a grant that is too large counts for the whole type
		_, text, _ = strings.Cut(scope.String(), ": ")
	}
	s.work -= workPerAd + workPerByte*len(text) + offered.Size()/workPerByte
	if len(text) > maxSourceText {
		text = fmt.Sprintf("%.*s…", maxSourceText, text)
	}
	return offered, text
}

// nameOf names a publisher for the caller. What another organisation calls others is not known here, so it gets their roots' ids.
func (s *SourceSearch) nameOf(publisher *identity.Credential) string {
	switch {
	case s.caller.OfOwnOrganisation():
		return publisher.Name()
	case s.caller.Prefix() == publisher.Prefix():
		return publisher.HomeName()
	default:
		return publisher.Root().String() + identity.NameSeparator + publisher.HomeName()
	}
}
