package schema

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/bounded"
)

// covers reports where n may refuse a value that fits o. around, if not nil, is all that the old schema says of the value.
func (c *comparison) covers(n, o node, around *shape) *violation {
	if n == nil || *c.work < 0 { // which Extends reports
		return nil
	}
	o = cmp.Or(o, trueNode)
	if around == nil || around == unknown {
		around = c.old.shapeOf(o)
	}
	return c.once(pair{n: n, o: o, was: around}, func() *violation {
		byShape := c.includes(c.now.shapeOf(n), around)
		if byShape == nil || c.reverse.reverse.includes(c.now.shapeOf(n), c.old.shapeOf(o)) == nil {
			return nil
		}
		bad := c.byKeywords(n, o, around)
		// The old schema may have said it in one of its parts, or in each of its choices.
		holds := func(part node) bool { return part != nil && c.covers(n, part, around) == nil }
		switch {
		case bad == nil || slices.ContainsFunc(append([]node{o.Ref}, o.AllOf...), holds) || all(o.AnyOf, holds) || all(o.OneOf, holds):
			return nil
		case byShape != unproved:
			return byShape
		case o.Ref != nil && n.Ref == nil:
			return c.covers(n, o.Ref, around)
		default:
			return bad
		}
	})
}

func all(nodes []node, holds func(node) bool) bool {
	return len(nodes) > 0 && !slices.ContainsFunc(nodes, func(n node) bool { return !holds(n) })
}

// within reports whether a new node accepts no more than an old one. Neither may add attributes.
func (c *comparison) within(n, o node) bool {
	return c.reverse.covers(o, n, nil) == nil
}

func (c *comparison) byKeywords(n, o node, around *shape) (bad *violation) {
	own, outer := *c.old.shapeOf(o), *around
	own.Members, own.Others, own.Prefix, own.Items, outer.Members, outer.Prefix = nil, nil, nil, nil, nil, nil
	was := intersect(c.work, &own, &outer)
	isNew := func(key string) bool {
		return !c.strict && around.Members[key] == nil && !was.requires(key) && cmp.Or(c.old.shapeOf(c.applied(o, key)), anyValue) == anyValue && o.Properties[key] == nil
	}
	if !c.work.Spend(sizeOf(n) + sizeOf(o) + len(n.PatternProperties)*len(o.PatternProperties)) {
		return unproved
	}
	if bad = narrowed(limitsOf(n), was); bad != nil {
		return bad
	}
	if keyword := c.changed(n, o, ^was.Not); keyword != "" {
		return &violation{what: "has a new or changed " + keyword}
	}
	check := func(n, o node, around *shape, step string) {
		if bad == nil {
			bad = c.covers(n, o, around).under(step)
		}
	}
	oldParts := append([]node{o.Ref}, o.AllOf...)
	for i, part := range append([]node{n.Ref}, n.AllOf...) {
		if same := cmp.Or(at(oldParts, i, o), o); c.covers(part, same, around) != nil && c.covers(part, o, around) != nil {
			return c.covers(part, same, around)
		}
	}
	bad = cmp.Or(c.choice(n.AnyOf, false, o, around), c.choice(n.OneOf, true, o, around))
	check(n.Then, o.Then, around, "")
	check(n.Else, o.Else, around, "")
	if was.Not&objects == 0 {
		for _, key := range union(sortedKeys(n.Properties), sortedKeys(o.Properties)) {
			if *c.work >= 0 && !isNew(key) {
				c.member(key, n, o, func(n, o node) { check(n, o, cmp.Or(around.Members[key], around.Others), "."+key) })
			}
		}
		now, old := byPattern(n), byPattern(o)
		for _, text := range union(sortedKeys(now), sortedKeys(old)) {
			check(cmp.Or(now[text], asNode(n.AdditionalProperties)), cmp.Or(old[text], asNode(o.AdditionalProperties)), nil, "./"+text+"/")
		}
		check(asNode(n.AdditionalProperties), asNode(o.AdditionalProperties), nil, ".*")
		check(n.UnevaluatedProperties, o.UnevaluatedProperties, nil, ".*")
		check(n.PropertyNames, o.PropertyNames, anyText, ".*")
		dependentsNow, dependentsThen := dependents(n), dependents(o)
		for _, key := range sortedKeys(dependentsNow) {
			if *c.work >= 0 && !isNew(key) {
				check(dependentsNow[key], dependentsThen[key], around, "")
			}
		}
	}
	if was.Not&arrays == 0 {
		prefix, rest := elementsOf(n)
		oldPrefix, oldRest := elementsOf(o)
		for i := range max(len(prefix), len(oldPrefix)) {
			check(at(prefix, i, rest), at(oldPrefix, i, oldRest), cmp.Or(around.Prefix[i], around.Items), fmt.Sprintf("[%d]", i))
		}
		if len(around.Prefix) > 0 { // which Items does not speak for
			around = anyValue
		}
		check(rest, oldRest, around.Items, "[]")
		check(n.UnevaluatedItems, o.UnevaluatedItems, nil, "[]")
	}
	return bad
}

// sizeOf is the work of reading n's own keywords.
func sizeOf(n node) int {
	prefix, _ := elementsOf(n)
	names := slices.Concat(n.Required, sortedKeys(n.Properties), sortedKeys(byPattern(n)))
	for key, dependent := range dependents(n) {
		names = append(append(names, key), dependent.Required...)
	}
	return 4 + weight(&shape{Required: names}) + len(prefix) + len(inPlace(n)) + len(encode(listsOf(n)))/4
}

func at(nodes []node, i int, otherwise node) node {
	if i < len(nodes) {
		return nodes[i]
	}
	return otherwise
}

var anyText, anyObject, noObject = &shape{Not: ^texts}, &shape{Not: ^objects}, &shape{Not: objects}

// applied returns the first node that n applies to a member.
func (c *comparison) applied(n node, key string) node {
	byText := byPattern(n)
	for p := range n.PatternProperties {
		if !p.(*pattern).matches(c.work, key) {
			delete(byText, p.String())
		}
	}
	if texts := sortedKeys(byText); len(texts) > 0 {
		return cmp.Or(n.Properties[key], byText[texts[0]])
	}
	return cmp.Or(n.Properties[key], asNode(n.AdditionalProperties))
}

// member pairs the nodes that n and o apply to a member that either names. Those of a pattern that both have are compared apart.
func (c *comparison) member(key string, n, o node, check func(n, o node)) {
	check(c.applied(n, key), c.applied(o, key))
	old := byPattern(o)
	for p, matching := range n.PatternProperties {
		if old[p.String()] == nil && p.(*pattern).matches(c.work, key) {
			check(matching, c.applied(o, key))
		}
	}
}

func byPattern(n node) map[string]node {
	nodes := map[string]node{}
	for p, matching := range n.PatternProperties {
		nodes[p.String()] = matching
	}
	return nodes
}

// changed names a keyword of n, among those that a shape cannot hold, that o does not imply.
func (c *comparison) changed(n, o node, forms formSet) string {
	atMost := func(a, b *int, none int) bool { return *cmp.Or(a, &none) <= *cmp.Or(b, &none) }
	const endless = 1 << 31
	array, object := forms&arrays != 0, forms&objects != 0
	switch now, old := byPattern(n), byPattern(o); {
	case (array || object) && !listsAll(listsOf(n), listsOf(o)):
		return "enum"
	case forms&numbers != 0 && n.MultipleOf != nil && (o.MultipleOf == nil || !new(big.Rat).Quo(o.MultipleOf, n.MultipleOf).IsInt()):
		return "multipleOf"
	case forms&texts != 0 && limitsOf(n).Unsure&texts != 0 && fmt.Sprint(n.Pattern) != fmt.Sprint(o.Pattern):
		return "pattern"
	case array && n.UniqueItems && !o.UniqueItems:
		return "uniqueItems"
	case array && n.Contains != nil && (o.Contains == nil || !atMost(n.MinContains, o.MinContains, 1) || !atMost(o.MaxContains, n.MaxContains, endless) ||
		c.covers(n.Contains, o.Contains, nil) != nil || n.MaxContains != nil && !c.within(n.Contains, o.Contains)):
		return "contains"
	case object && (!atMost(n.MinProperties, o.MinProperties, 0) || !atMost(o.MaxProperties, n.MaxProperties, endless)):
		return "minProperties or maxProperties"
	case object && slices.ContainsFunc(sortedKeys(now), func(text string) bool { // its keys may be those of any old pattern
		return old[text] == nil && slices.ContainsFunc(sortedKeys(old), func(was string) bool { return c.covers(now[text], old[was], nil) != nil })
	}):
		return "patternProperties"
	case n.Not != nil && forms&^c.now.shapeOf(n.Not).Not != 0 && (o.Not == nil || !c.within(n.Not, o.Not)):
		return "not"
	case n.If != nil && (o.If == nil || !c.within(n.If, o.If) || !c.reverse.within(o.If, n.If)):
		return "if"
	case dynamicTarget(n) != nil && (dynamicTarget(o) == nil || dynamicTarget(o).Location != dynamicTarget(n).Location || c.covers(dynamicTarget(n), dynamicTarget(o), nil) != nil):
		return "dynamic reference"
	case tracksEvaluated(n) && !listsAll([][]any{c.evaluated(n, "")}, [][]any{c.evaluated(o, "")}):
		return "reach of unevaluatedProperties or unevaluatedItems"
	default:
		return ""
	}
}

// listsAll reports whether each of now has all the values of one of old.
func listsAll(now, old [][]any) bool {
	return !slices.ContainsFunc(now, func(list []any) bool {
		return !slices.ContainsFunc(old, func(was []any) bool { return len(setOf(slices.Concat(list, was))) == len(setOf(list)) })
	})
}

// evaluated names what n and its parts evaluate, each with the branches that lead there.
func (c *comparison) evaluated(n node, route string) (names []any) {
	if *c.work < 0 || !c.work.Spend(sizeOf(n)*(1+len(route)/16)) {
		return nil
	}
	prefix, rest := elementsOf(n)
	for _, key := range slices.Concat(sortedKeys(n.Properties), sortedKeys(byPattern(n))) {
		names = append(names, route+"."+key)
	}
	for i, present := range append([]node{rest, n.Contains, n.UnevaluatedItems, n.UnevaluatedProperties, asNode(n.AdditionalProperties)}, prefix...) {
		if present != nil && (route != "" || i != 2 && i != 3) {
			names = append(names, fmt.Sprint(route, "#", i))
		}
	}
	for i, part := range inPlace(n) {
		names = append(names, c.evaluated(part, fmt.Sprint(route, "/", i))...)
	}
	return names
}

// choice finds a new branch for each old one, or for all of o. With exactlyOne, no other may fit too.
func (c *comparison) choice(branches []node, exactlyOne bool, o node, around *shape) *violation {
	cases := o.OneOf
	if len(cases) == 0 || !exactlyOne && len(o.AnyOf) > 0 {
		cases = o.AnyOf
	}
	if len(cases) == 0 {
		cases = []node{o}
	}
	for i, old := range cases {
		var first *violation
		for step := 0; step < len(branches) && *c.work >= 0; step++ {
			j := (i + step) % len(branches) // the old branch's place comes first
			bad := c.covers(branches[j], old, around)
			for k := 0; k < len(branches) && bad == nil && exactlyOne && c.work.Spend(1); k++ {
				if k != j && !c.keepsOut(branches[k], old, at(o.OneOf, k, old), around) {
					bad = &violation{what: "may now fit several choices of a oneOf"}
				}
			}
			if first = cmp.Or(first, bad); bad == nil {
				first = nil
				break
			}
		}
		if first != nil {
			return first
		}
	}
	return nil
}

// keepsOut reports whether a branch accepts no value that only old accepted. before is the branch that had its place.
func (c *comparison) keepsOut(branch, old, before node, around *shape) bool {
	if before != old && c.within(branch, before) {
		return true
	}
	both := intersect(c.work, c.old.shapeOf(old), intersect(c.work, around, c.now.shapeOf(branch)))
	// Branches often describe only objects, and let all else pass as they did.
	return both.isEmpty(c.work) || before != old && intersect(c.work, both, anyObject).isEmpty(c.work) && c.reverse.covers(before, branch, noObject) == nil
}

// isEmpty reports whether s surely holds no value.
func (s *shape) isEmpty(work *bounded.Work) bool {
	empty := s.Not
	if n, ok := event.Compare(s.Min, s.Max); ok && (n > 0 || n == 0 && (s.AboveMin || s.BelowMax)) || len(s.Numbers) > 0 && len(s.choices(numbers)) == 0 {
		empty |= numbers
	}
	if len(s.Strings) > 0 && len(s.choices(texts)) == 0 {
		empty |= texts
	}
	if work.Spend(weight(s)) && slices.ContainsFunc(s.Required, func(key string) bool { return s.member(key).isEmpty(work) }) {
		empty |= objects
	}
	return empty == allForms
}
