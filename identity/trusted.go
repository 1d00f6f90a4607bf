package identity

import "github.com/weir-relay/weir/event"

// Types returns the types for which each root is trusted: our own, their successors, and those vouched for.
func (r Roots) Types() map[ID][]string {
	types := make(map[ID][]string, len(r.anchors))
	for _, a := range r.anchors {
		if a.limit == nil {
			types[a.id] = []string{event.AnyType}
		}
		for _, g := range a.limit {
			types[a.id] = append(types[a.id], g.Type)
		}
	}
	return types
}
