package identity

import "slices"

// PartnerNames returns what our issuer calls the other organisations whose roots it vouches for.
func (r Roots) PartnerNames() (names []string) {
	for _, a := range r.anchors {
		if a.name != "" && !slices.Contains(names, a.name) {
			names = append(names, a.name)
		}
	}
	return names
}
