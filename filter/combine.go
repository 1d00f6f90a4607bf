package filter

import "github.com/weir-relay/weir/internal/bounded"

// Combine returns a filter, with no text, that matches what some filter of each union does.
// It fails if that is too large.
//
// It is part of weir's implementation, and may change in any release.
func Combine(unions ...[]*Filter) (*Filter, error) {
	work, all := bounded.Work(maxNormalWork), []form{always}
	for _, union := range unions {
		var forms []form
		for _, f := range union {
			forms = append(forms, f.conjunctions())
		}
		either, err := anyOf(forms, &work)
		if err != nil {
			return nil, err
		}
		all = append(all, either)
	}
	f, err := allOf(all, &work)
	if err != nil {
		return nil, err
	}
	return newFilter("", f)
}
