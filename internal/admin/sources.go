package admin

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/weir-relay/weir/identity"
)

// TypeSources is for any party that is granted the type. It answers with one item.
const TypeSources Method[SourceQuery, Sources] = "type.sources"

// Bounds on an answer.
const (
	MaxSources     = 1000
	maxSourceBytes = 400 << 10
	sourceOverhead = 256
)

// A SourceQuery asks who advertises events of a type that overlap a filter, or with Cover, all of it.
type SourceQuery struct {
	Type   string `json:"type"`
	Filter string `json:"filter,omitempty"`
	Cover  bool   `json:"cover,omitzero"`
}

// A Source is one advertisement.
type Source struct {
	Publisher identity.ID `json:"publisher"`
	Name      string      `json:"name"`
	Type      string      `json:"type"`
	// Filter is the advertisement's, or else the publisher's grant. It is empty for all of the type, and a long one is cut short.
	Filter string      `json:"filter"`
	Relay  identity.ID `json:"relay"` // where the publisher is connected
	// Remote says that this is another relay, so that the advertisement may stand for others that it covers.
	Remote bool `json:"remote"`
}

// Sources is what a search has found.
type Sources struct {
	Found []Source `json:"found"`
	// Partial says that the search ran into a bound, and Linked that there are other relays, whose sources may not all be known.
	Partial bool `json:"partial,omitzero"`
	Linked  bool `json:"linked,omitzero"`
}

// Merge adds another search's, and leaves them in order, each once and within the bounds.
func (s *Sources) Merge(other Sources) {
	s.Found, s.Partial, s.Linked = append(s.Found, other.Found...), s.Partial || other.Partial, s.Linked || other.Linked
	slices.SortFunc(s.Found, func(a, b Source) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), slices.Compare(a.Publisher[:], b.Publisher[:]),
			cmp.Compare(a.Type, b.Type), cmp.Compare(a.Filter, b.Filter), slices.Compare(a.Relay[:], b.Relay[:]))
	})
	s.Found = slices.Compact(s.Found)
	size := 0
	for i, source := range s.Found {
		size += sourceOverhead + len(strconv.QuoteToASCII(source.Name+source.Type+source.Filter))
		if i == MaxSources || size > maxSourceBytes {
			s.Found, s.Partial = s.Found[:i], true
			return
		}
	}
}
