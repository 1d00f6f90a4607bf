package schema

import (
	"slices"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/bounded"
)

// unite returns the values that are in any of the branches, or with exactlyOne in
// just one. A shape has one set of limits for each type, so the result is exact only
// if branches that share a type list their values or one of them takes the whole
// type. Otherwise unite returns the type that they clash on.
func unite(work *bounded.Work, branches []*shape, exactlyOne bool) (_ *shape, clash formSet) {
	s := &shape{Not: allForms}
	for _, forms := range []formSet{nulls, falses, trues, numbers, texts, arrays, objects} {
		var parts []*shape
		for _, branch := range branches {
			if part := only(branch, forms); part.Not != allForms && *work >= 0 && work.Spend(weight(part)) {
				parts = append(parts, part)
			}
		}
		whole := slices.IndexFunc(parts, func(p *shape) bool { return p.Not&forms == 0 && !hasLimits(p) })
		switch {
		case len(parts) == 0:
		case len(parts) == 1:
			copyLimits(s, parts[0], forms)
		case whole >= 0 && !exactlyOne:
			copyLimits(s, parts[whole], forms)
		case forms < integers: // the one value of this form is in several branches
		default:
			values, ok := uniteLists(work, parts, exactlyOne)
			if !ok {
				return nil, forms
			}
			if len(values) > 0 {
				copyLimits(s, &shape{Numbers: values, Strings: values}, forms)
			}
		}
	}
	return s, 0
}

func uniteLists(work *bounded.Work, parts []*shape, exactlyOne bool) (_ []event.Value, ok bool) {
	var all, kept []event.Value
	for _, p := range parts {
		list := slices.Concat(p.Numbers, p.Strings)
		if len(list) == 0 {
			return nil, false
		}
		for _, v := range list {
			if work.Spend(1+len(v.Text())/64) && p.valueFault(v) == "" {
				all = append(all, v)
			}
		}
	}
	slices.SortFunc(all, order)
	for i, v := range all {
		first, last := i == 0 || order(all[i-1], v) != 0, i == len(all)-1 || order(v, all[i+1]) != 0
		if first && (last || !exactlyOne) {
			kept = append(kept, v)
		}
	}
	return kept, true
}

// only returns the values of s that have one type.
func only(s *shape, forms formSet) *shape {
	part := &shape{Not: allForms}
	copyLimits(part, s, forms)
	return part
}

// copyLimits gives s what from says about one type.
func copyLimits(s, from *shape, forms formSet) {
	s.Not &^= forms &^ from.Not
	switch forms {
	case numbers:
		s.Numbers, s.Min, s.Max, s.AboveMin, s.BelowMax = from.Numbers, from.Min, from.Max, from.AboveMin, from.BelowMax
	case texts:
		s.Strings, s.Length, s.Patterns, s.Time = from.Strings, from.Length, from.Patterns, from.Time
	case arrays:
		s.Items, s.Size = from.Items, from.Size
	case objects:
		s.Members, s.Others, s.Required = from.Members, from.Others, from.Required
	}
}

// hasLimits reports whether s may refuse a value for more than its form.
func hasLimits(s *shape) bool {
	return weight(s)+len(s.Patterns) > 0 || s.Min.Kind() != event.KindNone || s.Max.Kind() != event.KindNone || s.Time ||
		s.Length != lengths{} || s.Size != lengths{} ||
		s.Items != nil && s.Items != anyValue || s.Others != nil && s.Others != anyValue
}
