package filter

import (
	"slices"

	"github.com/weir-relay/weir/filter/region"
	"github.com/weir-relay/weir/internal/bounded"
)

// CatchAll reports whether the union holds for every value of its attributes:
// whether each attribute can be given one type (number, string, instant, boolean
// or array) such that the union matches whenever all are present with those types.
// So "mag >= 0 OR mag < 0" is a catch-all, though it misses events with no mag.
//
// It never says a wrong yes. It says no if a search of some tens of milliseconds
// does not settle the matter, and usually takes time linear in the union's size.
func CatchAll(union ...*Filter) bool {
	work := new(bounded.Work(maxSearchWork))
	cover, ok := gather(union, work)
	if !ok {
		return false
	}
	if slices.ContainsFunc(cover, func(c conjunction) bool { return len(c) == 0 }) {
		return true
	}
	cover = dropLists(work, cover)
	return len(cover) > 0 && chooseTypes(work, cover, map[region.Attribute]region.Kinds{})
}

// dropLists is a quick first pass for the usual union, which is mostly equalities.
// Values that are listed cannot help unless some other term on their attribute
// takes in the endless rest.
func dropLists(work *bounded.Work, cover form) form {
	isList := func(t term) bool { return t.base&region.AnyPresent == 0 && t.set().IsFinite() }
	wide := map[region.Attribute]bool{}
	for _, c := range cover {
		for _, t := range c {
			if !work.Spend(1 + len(t.cuts)/16) {
				return nil
			}
			if !isList(t) {
				wide[t.dim.Value().Attribute] = true
			}
		}
	}
	return dropUsing(cover, func(t term) bool { return !wide[t.dim.Value().Attribute] })
}

// types are the choices for an attribute. Strings need not be tried apart from
// instants: what holds of every string holds of every instant.
var types = [...]region.Kinds{region.Number, region.AnyString, region.AnyBool, array}

// array is the last of the types. As a value, an array counts as missing.
const array = region.Missing

// chooseTypes tries the types of the attributes that are not yet in chosen.
func chooseTypes(work *bounded.Work, cover form, chosen map[region.Attribute]region.Kinds) bool {
	uses, viable, cover := viableTypes(work, cover, chosen)
	if len(cover) == 0 {
		return false
	}
	// Short conjunctions are the likeliest to settle the matter, so theirs go first.
	var open *region.Attribute
	shortest := maxTerms + 1
	for _, c := range cover {
		for _, t := range c {
			if a := t.dim.Value().Attribute; len(c) < shortest && !slices.Contains(types[:], viable[a]) {
				open, shortest = new(a), len(c)
			}
		}
	}
	// Any choice will do for a first try, which spares a step for each attribute.
	if len(chosen) == 0 || open == nil {
		if b, some := typedBox(work, uses, viable); some && covers(work, b, cover, nil) {
			return true
		}
	}
	if open == nil {
		return false
	}
	defer delete(chosen, *open)
	for _, k := range types {
		chosen[*open] = k
		if viable[*open]&k != 0 && chooseTypes(work, cover, chosen) {
			return true
		}
	}
	return false
}

// viableTypes finds for each attribute the types of which the terms on it leave
// no value out. As in prune, an attribute with none cannot help, and so the
// conjunctions that use it are dropped.
func viableTypes(work *bounded.Work, cover form, chosen map[region.Attribute]region.Kinds) (usages, map[region.Attribute]region.Kinds, form) {
	for {
		uses, viable, derived := findUsages(work, cover), map[region.Attribute]region.Kinds{}, map[region.Attribute]bool{}
		for _, u := range uses.all {
			if a := u.dim.Value(); a.View != region.Value {
				derived[a.Attribute] = true
			}
		}
		for _, u := range uses.all {
			a := u.dim.Value()
			for _, k := range types {
				if fixed, ok := chosen[a.Attribute]; (!ok || fixed == k) && fillsType(work, u, k, derived[a.Attribute]) {
					viable[a.Attribute] |= k
				}
			}
		}
		for _, u := range uses.all {
			u.useless = viable[u.dim.Value().Attribute] == 0
		}
		rest := dropUsing(cover, uses.isUseless)
		if len(rest) == len(cover) || len(rest) == 0 {
			return uses, viable, rest
		}
		cover = rest
	}
}

// fillsType reports whether u's sets may hold every value of type k.
func fillsType(work *bounded.Work, u *usage, k region.Kinds, hasDerived bool) bool {
	mayFail := slices.ContainsFunc(u.sets, func(t region.Set) bool { return t.Base&region.False != 0 })
	switch u.dim.Value().View {
	case region.Like, region.Signer:
		// What a NOT LIKE leaves out, a wider pattern or a range may catch.
		return k == region.AnyString && mayFail
	case region.Has:
		return k == array && mayFail
	case region.Instant, region.Hashed:
		return k == region.AnyString && fills(work, region.Set{Base: region.Number}, u.sets)
	}
	if k == array {
		return false
	}
	if k != region.AnyString || !hasDerived {
		return fills(work, region.Set{Base: k}, u.sets)
	}
	// A pattern or a bucket may catch the few strings that are left.
	gap, ok := uncovered(work, region.Set{Base: k}, u.sets)
	return ok && gap.IsFinite()
}

// typedBox returns the events in which each attribute has its first viable type.
func typedBox(work *bounded.Work, uses usages, viable map[region.Attribute]region.Kinds) (conjunction, bool) {
	var terms []term
	for _, u := range uses.all {
		a := u.dim.Value()
		k := types[slices.IndexFunc(types[:], func(k region.Kinds) bool { return viable[a.Attribute]&k != 0 })]
		terms = append(terms, newTerm(region.Axis{Attribute: a.Attribute}.Dimension(), region.Set{Base: k}))
		if k == region.AnyString && (a.View == region.Instant || a.View == region.Signer) || k == array && a.View == region.Has {
			terms = append(terms, newTerm(u.dim, region.Set{Base: a.Possible() &^ region.Missing}))
		}
	}
	work.Spend(sortCost * len(terms))
	c, _ := conjoin(terms, work)
	return c.tighten(work)
}
