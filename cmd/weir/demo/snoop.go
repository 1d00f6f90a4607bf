package demo

import (
	"context"
	"fmt"

	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/admin"
)

// An Interest is a filter, and how many subscribers hold it.
type Interest struct {
	Filter      string `json:"filter"`
	Subscribers int    `json:"subscribers"`
}

// A SeenFilter is what a neighbour's routing table shows of an interest.
type SeenFilter struct {
	Interest
	Saw   string `json:"saw"`
	Fault string `json:"fault,omitempty"`
}

// routesFrom returns the filters for parcels that a relay has been sent by one neighbour.
func (o *Organisation) routesFrom(ctx context.Context, at Node, neighbour string) (entries []*filter.Filter, _ error) {
	routes, err := call(ctx, o, at, admin.Routes, admin.None{})
	if err != nil {
		return nil, err
	}
	for _, route := range routes {
		if route.Name != neighbour || route.Type != Type {
			continue
		}
		entry, err := filter.Parse(route.Filter)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// findSeen finds the entry that draws an interest's events. There must be one, however many
// subscribers share the interest, and it must be wider than their filter.
func findSeen(in Interest, entries []*filter.Filter) (SeenFilter, error) {
	truth, err := filter.Parse(in.Filter)
	if err != nil {
		return SeenFilter{}, err
	}
	s, covering := SeenFilter{Interest: in}, 0
	for _, entry := range entries {
		if entry.Covers(truth) {
			s.Saw = entry.String()
			covering++
		}
		if truth.Covers(entry) {
			s.Saw, s.Fault = entry.String(), "the snoop saw the true filter "+in.Filter
			return s, nil
		}
	}
	if covering != 1 {
		s.Fault = fmt.Sprintf("the snoop has %d entries, not one, for the filter %s", covering, in.Filter)
	}
	return s, nil
}
