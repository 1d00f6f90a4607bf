package adminapi

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

// findCases gives a page of the review queue, the whole of which can be tens of megabytes.
func (rt *Router) findCases(caller admin.Caller, q admin.CaseSearch) ([]admin.Page[admin.SpamCase], *wire.Refusal) {
	cases, r := rt.Review.List(caller, admin.None{})
	if r != nil {
		return nil, r
	}
	if q.Publisher != (identity.ID{}) {
		keys := rt.Authority.Lineage(q.Publisher)
		cases = slices.DeleteFunc(cases, func(c admin.SpamCase) bool { return !slices.Contains(keys, c.Publisher) })
	}
	text, eventType := strings.ToLower(q.Text), cmp.Or(q.Type, event.AnyType)
	cases = slices.DeleteFunc(cases, func(c admin.SpamCase) bool {
		return !event.Includes(eventType, c.Type) || !contains(text, c.Name, c.Type, c.Sponsor, c.Why, c.Publisher.String())
	})
	rank := func(c admin.SpamCase) int {
		switch {
		case c.Publisher == q.Publisher && c.Type == q.Type:
			return 0
		case c.Held > c.Delayed:
			return 1
		case c.Reports > 0:
			return 2
		}
		return 3
	}
	slices.SortStableFunc(cases, func(a, b admin.SpamCase) int { return rank(a) - rank(b) })
	rows := cases[min(max(q.Offset, 0), len(cases)):]
	return []admin.Page[admin.SpamCase]{{Rows: rows[:min(len(rows), admin.PageSize)], Total: len(cases)}}, nil
}
