package adminapi

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

// typeUsages puts the busiest types first.
func (rt *Router) typeUsages(c admin.Caller, q admin.Search) ([]admin.Page[admin.TypeUsage], *wire.Refusal) {
	traffic := rt.Subscriptions.Traffic(c.Now)
	names := slices.AppendSeq(rt.Types.Names(c.Now), maps.Keys(traffic))
	events, values := map[string]*admin.Retained{}, map[string]*admin.Retained{}
	for _, rule := range rt.retained(c.Now) {
		if rule.Values {
			values[rule.Type] = &rule
		} else {
			events[rule.Type] = &rule
		}
		if event.CheckType(rule.Type) == nil { // MQTT's logs have no type
			names = append(names, rule.Type)
		}
	}
	text := strings.ToLower(q.Text)
	names = slices.DeleteFunc(names, func(name string) bool { return !contains(text, name) })
	slices.SortFunc(names, func(a, b string) int {
		return cmp.Or(cmp.Compare(traffic[b].LastMinute, traffic[a].LastMinute), strings.Compare(a, b))
	})
	names = slices.Compact(names)

	page, first := admin.Page[admin.TypeUsage]{Total: len(names)}, max(0, min(q.Offset, len(names)))
	for _, name := range names[first:min(first+admin.PageSize, len(names))] {
		page.Rows = append(page.Rows, admin.TypeUsage{
			Name: name, TypeTraffic: traffic[name], Owned: rt.Types.Nearest(c.Now, name),
			Events: nearestRule(events, name), Values: nearestRule(values, name),
		})
	}
	return []admin.Page[admin.TypeUsage]{page}, nil
}

func nearestRule(rules map[string]*admin.Retained, eventType string) *admin.Retained {
	nearest := rules[event.AnyType]
	for name := range event.Lineage(eventType) {
		nearest = cmp.Or(rules[name], nearest)
	}
	return nearest
}
