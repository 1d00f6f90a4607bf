package topology

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/identity"
)

// Bounds on one relay's link state.
const (
	MaxLinks    = 1024
	MaxFamilies = 512 // in each list of one link
	MaxCost     = 1000
)

// partCost makes a link that carries only part of a family the last resort.
const partCost = 100 * MaxCost

// A State is what one relay says of its links.
type State struct {
	Member *Member `json:"member,omitempty"`
	Links  []Link  `json:"links"`
	Logs   Logs    `json:"logs,omitzero"`
	Trusts Trusts  `json:"trusts,omitempty"`
}

// A Link is one end's account of a link.
type Link struct {
	Peer identity.ID `json:"peer"`
	Cost int         `json:"cost"`
	// The families that it carries, wholly or in part. Either list may have [event.AnyType].
	Whole  []string `json:"whole,omitempty"`
	Partly []string `json:"partly,omitempty"`
	// Spare says that it is to be used only where nothing else connects, since it is about to go.
	Spare bool `json:"spare,omitzero"`
}

// Encode returns the body of a link-state packet.
func (s State) Encode() []byte {
	body, _ := json.Marshal(s) // ids, numbers and type names cannot fail
	return body
}

// ParseState reads the body of a link-state packet.
func ParseState(body []byte) (s State, err error) {
	if err := json.Unmarshal(body, &s); err != nil {
		return s, fmt.Errorf("the link state cannot be read: %w", err)
	}
	if len(s.Links) > MaxLinks || !s.Logs.sound() || !s.Trusts.sound() || slices.ContainsFunc(s.Links, func(l Link) bool {
		return l.Cost < 1 || l.Cost > MaxCost || max(len(l.Whole), len(l.Partly)) > MaxFamilies
	}) {
		return s, errors.New("the link state has too many links, roots or families, logs that are too many or out of order, or a cost out of range")
	}
	return s, nil
}

// costFor returns 0 if the link does not carry the family. Every link carries [Control].
func (l *Link) costFor(family string) int {
	switch {
	case family == Control || listed(l.Whole, family):
		return l.ownCost()
	case listed(l.Partly, family):
		return l.ownCost() + partCost
	default:
		return 0
	}
}
