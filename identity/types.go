package identity

import (
	"slices"

	"github.com/weir-relay/weir/event"
)

// Types returns, in order, the broadest types of which the holder may publish or receive
// something, as narrowed by the whole chain.
func (c *Credential) Types() []string {
	var named []string
	for _, d := range []direction{publishing, subscribing} {
		for grants := range c.grants(d) {
			for _, g := range grants {
				if _, granted := c.scope(d, g.Type); granted {
					named = append(named, g.Type)
				}
			}
		}
	}
	slices.Sort(named)
	var types []string
	for _, name := range named {
		if !slices.ContainsFunc(types, func(parent string) bool { return event.Includes(parent, name) }) {
			types = append(types, name)
		}
	}
	return types
}
