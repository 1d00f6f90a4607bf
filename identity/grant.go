package identity

import (
	"fmt"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
)

// A Grant lets a party publish, or subscribe to, some events.
type Grant struct {
	// Type is an event type, which includes those below it, or [event.AnyType].
	Type string
	// Filter narrows the grant to the events that match. Nil matches all.
	Filter *filter.Filter
	// Wide lets the party ask for a whole feed, as an archiver does.
	Wide bool
}

// ParseGrant reads "TYPE" or "TYPE: FILTER", where TYPE may be "*".
func ParseGrant(text string) (Grant, error) {
	typ, clause, filtered := strings.Cut(text, ":")
	// An empty shell variable must not turn a narrow grant into a whole type.
	if filtered && strings.TrimSpace(clause) == "" {
		return Grant{}, fmt.Errorf("the grant %.80q has no filter after its colon; add one, or drop the colon to grant the whole type", text)
	}
	g, err := newGrant(strings.TrimSpace(typ), clause)
	if err != nil && !filtered {
		return Grant{}, fmt.Errorf("a grant is TYPE or 'TYPE: FILTER', but %w", err)
	}
	return g, err
}

func newGrant(typ, clause string) (Grant, error) {
	if typ != event.AnyType {
		if err := event.CheckType(typ); err != nil {
			return Grant{}, err
		}
	}
	if strings.TrimSpace(clause) == "" {
		return Grant{Type: typ}, nil
	}
	f, err := filter.ParseGrant(clause)
	if err != nil {
		return Grant{}, fmt.Errorf("in the filter of the grant for %s: %w", typ, err)
	}
	return Grant{Type: typ, Filter: f}, nil
}

// String returns the grant as [ParseGrant] reads it, which leaves out Wide.
func (g Grant) String() string {
	if g.Filter == nil {
		return g.Type
	}
	return g.Type + ": " + g.Filter.String()
}
