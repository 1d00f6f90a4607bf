package filter

import "slices"

// CatchAll reports whether the union holds for every value of its attributes:
// whether each attribute can be given one type (number, string, instant or
// boolean) such that the union matches whenever all are present with those types.
// So "mag >= 0 OR mag < 0" is a catch-all, though it misses events with no mag.
//
// It never says a wrong yes. It says no if a search of some tens of milliseconds
// does not settle the matter, and usually takes time linear in the union's size.
func CatchAll(union ...*Filter) bool {
	s := search{work: maxSearchWork}
	cover, ok := gather(union, &s.work)
	if !ok {
		return false
	}
	if slices.ContainsFunc(cover, func(c conjunction) bool { return len(c) == 0 }) {
		return true
	}
	cover = s.dropLists(cover)
	return len(cover) > 0 && s.chooseTypes(cover, map[attribute]kinds{})
}

// dropLists is a quick first pass for the usual union, which is mostly equalities.
// Values that are listed cannot help unless some other term on their attribute
// takes in the endless rest.
func (s *search) dropLists(cover form) form {
	isList := func(t term) bool { return t.base&anyPresent == 0 && t.set().isFinite() }
	wide := map[attribute]bool{}
	for _, c := range cover {
		for _, t := range c {
			if !s.work.spend(1 + len(t.cuts)/16) {
				return nil
			}
			if !isList(t) {
				wide[t.dim.Value().attribute] = true
			}
		}
	}
	var rest form
	for _, c := range cover {
		if !slices.ContainsFunc(c, func(t term) bool { return !wide[t.dim.Value().attribute] }) {
			rest = append(rest, c)
		}
	}
	return rest
}

// types are the choices for an attribute. Strings need not be tried apart from
// instants: what holds of every string holds of every instant.
var types = [...]kinds{kindNumber, anyString, anyBool}

// chooseTypes tries the types of the attributes that are not yet in chosen.
func (s *search) chooseTypes(cover form, chosen map[attribute]kinds) bool {
	uses, viable, cover := s.viableTypes(cover, chosen)
	if len(cover) == 0 {
		return false
	}
	// Short conjunctions are the likeliest to settle the matter, so theirs go first.
	var open *attribute
	shortest := maxTerms + 1
	for _, c := range cover {
		for _, t := range c {
			if a := t.dim.Value().attribute; len(c) < shortest && !slices.Contains(types[:], viable[a]) {
				open, shortest = new(a), len(c)
			}
		}
	}
	// Any choice will do for a first try, which spares a step for each attribute.
	if len(chosen) == 0 || open == nil {
		if b, some := s.typedBox(uses, viable); some && s.covers(b, cover) {
			return true
		}
	}
	if open == nil {
		return false
	}
	defer delete(chosen, *open)
	for _, k := range types {
		if chosen[*open] = k; viable[*open]&k != 0 && s.chooseTypes(cover, chosen) {
			return true
		}
	}
	return false
}

// viableTypes finds for each attribute the types of which the terms on it leave
// no value out. As in prune, an attribute with none cannot help, and so the
// conjunctions that use it are dropped.
func (s *search) viableTypes(cover form, chosen map[attribute]kinds) (survey, map[attribute]kinds, form) {
	for {
		uses, viable, derived := s.survey(cover), map[attribute]kinds{}, map[attribute]bool{}
		for _, u := range uses.all {
			if a := u.dim.Value(); a.view != viewValue {
				derived[a.attribute] = true
			}
		}
		for _, u := range uses.all {
			a := u.dim.Value()
			for _, k := range types {
				if fixed, ok := chosen[a.attribute]; (!ok || fixed == k) && s.fillsType(u, k, derived[a.attribute]) {
					viable[a.attribute] |= k
				}
			}
		}
		for _, u := range uses.all {
			u.useless = viable[u.dim.Value().attribute] == 0
		}
		rest := uses.without(cover)
		if len(rest) == len(cover) || len(rest) == 0 {
			return uses, viable, rest
		}
		cover = rest
	}
}

// fillsType reports whether u's sets may hold every value of type k.
func (s *search) fillsType(u *usage, k kinds, hasDerived bool) bool {
	switch u.dim.Value().view {
	case viewPattern:
		// What a NOT LIKE leaves out, a wider pattern or a range may catch.
		return k == anyString && slices.ContainsFunc(u.sets, func(t set) bool { return t.base&kindFalse != 0 })
	case viewInstant, viewHash:
		return k == anyString && s.fills(set{base: kindNumber}, u.sets)
	}
	if k != anyString || !hasDerived {
		return s.fills(set{base: k}, u.sets)
	}
	// A pattern or a bucket may catch the few strings that are left.
	gap, ok := s.gap(set{base: k}, u.sets)
	return ok && gap.isFinite()
}

// typedBox returns the events in which each attribute has its first viable type.
func (s *search) typedBox(uses survey, viable map[attribute]kinds) (box, bool) {
	var terms []term
	for _, u := range uses.all {
		a := u.dim.Value()
		k := types[slices.IndexFunc(types[:], func(k kinds) bool { return viable[a.attribute]&k != 0 })]
		terms = append(terms, newTerm(axis{attribute: a.attribute}.dimension(), set{base: k}))
		if k == anyString && a.view == viewInstant {
			terms = append(terms, newTerm(u.dim, set{base: kindNumber}))
		}
	}
	s.work.spend(sortCost * len(terms))
	c, _ := conjoin(terms, &s.work)
	return newBox(c, &s.work)
}
