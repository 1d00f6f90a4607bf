package identity

import "slices"

// SameOrganisation reports whether two credentials are of one organisation, which has several roots
// once it has replaced one.
func SameOrganisation(a, b *Credential) bool {
	return a.FirstRoot() == b.FirstRoot() || a.OfOwnOrganisation() && b.OfOwnOrganisation()
}

// SameGrants reports whether two credentials have the same roles, domain and grants, step by step.
func SameGrants(a, b *Credential) bool {
	same := func(x, y Grant) bool { return x.Wide == y.Wide && x.String() == y.String() }
	return a.domain == b.domain && slices.Equal(a.roles, b.roles) && slices.EqualFunc(a.steps, b.steps, func(x, y step) bool {
		return slices.EqualFunc(x.Publish, y.Publish, same) && slices.EqualFunc(x.Subscribe, y.Subscribe, same)
	})
}
