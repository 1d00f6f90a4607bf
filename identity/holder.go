package identity

import "slices"

// heldGrants are a step's grants with the credential's holder in the place of $holder.
type heldGrants struct{ publish, subscribe []Grant }

func (h heldGrants) grants(d direction) []Grant {
	if d == publishing {
		return h.publish
	}
	return h.subscribe
}

func namesHolder(g Grant) bool { return g.Filter.NamesHolder() }

func (s step) namesHolder() bool {
	return slices.ContainsFunc(s.Publish, namesHolder) || slices.ContainsFunc(s.Subscribe, namesHolder)
}

// bindHolder lets the holder go by its id and by the names that it has as $publisher in its own publish grants.
func (c *Credential) bindHolder() {
	for i := range c.steps {
		names := []string{c.home.Name, c.home.ID}
		if i == 0 && c.portable.Name != c.home.Name {
			names = append(names, c.portable.Name)
		}
		s := &c.steps[i]
		s.held = heldGrants{forHolder(s.Publish, names), forHolder(s.Subscribe, names)}
	}
}

func forHolder(grants []Grant, names []string) []Grant {
	if !slices.ContainsFunc(grants, namesHolder) {
		return grants
	}
	held := slices.Clone(grants)
	for i := range held {
		held[i].Filter = held[i].Filter.ForHolder(names...)
	}
	return held
}
