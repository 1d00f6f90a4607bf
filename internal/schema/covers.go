package schema

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"slices"
)

// A comparison holds a new schema against an old one: by their shapes, and where those do not
// settle it, side by side and keyword by keyword.
type comparison struct {
	*graph               // gives the shapes of both, and bounds the work
	exact    *comparison // the same, except that a new attribute counts as a limit
	covered  map[pairing]*violation
	included map[[2]*shape]bool
}

type pairing struct {
	n, o   node
	around *shape
}

func newComparison(g *graph) *comparison {
	return &comparison{graph: g, covered: map[pairing]*violation{}, included: map[[2]*shape]bool{}}
}

// covers reports where the new node n limits more than the old node o. around, if not nil, is all
// that the old schema says of the value, of which o may be one part.
func (c *comparison) covers(n, o node, around *shape) *violation {
	o = cmp.Or(o, trueNode)
	if around == nil || around == unknown {
		around = c.shapeOf(o)
	}
	pair := pairing{n, o, around}
	if bad, known := c.covered[pair]; known || n == nil || c.work < 0 {
		return bad
	}
	c.covered[pair] = nil // for a schema that leads back to itself
	now, was := c.shapeOf(n), intersect(&c.work, c.shapeOf(o), around)
	if !c.work.Spend(sizeOf(n)+sizeOf(o)) || c.includes(now, was) {
		return nil
	}
	bad := cmp.Or(narrowed(limitsOf(n), was), c.changed(n, o, ^was.Not), c.parts(n, o, around))
	if bad == nil && was.Not&objects == 0 {
		bad = c.members(n, o, was, around)
	}
	if bad == nil && was.Not&arrays == 0 {
		bad = c.elements(n, o, around)
	}
	if bad != nil && o.Ref != nil && n.Ref == nil { // a definition has been written out in place
		bad = c.covers(n, o.Ref, around)
	}
	c.covered[pair] = bad
	return bad
}

// changed names a keyword of n, among those that a shape cannot hold, that is new or stricter.
func (c *comparison) changed(n, o node, forms formSet) *violation {
	atMost := func(a, b *int, none int) bool { return *cmp.Or(a, &none) <= *cmp.Or(b, &none) }
	wider := func(a, b node) bool { return a != nil && b != nil && c.exact.covers(a, b, nil) == nil }
	array, object := forms&arrays != 0, forms&objects != 0
	var keyword string
	switch {
	case (array || object) && len(listsOf(n)) > 0 && (len(listsOf(o)) == 0 || !hasAll(listsOf(n)[0], listsOf(o)[0])):
		keyword = "enum"
	case forms&numbers != 0 && n.MultipleOf != nil && (o.MultipleOf == nil || !new(big.Rat).Quo(o.MultipleOf, n.MultipleOf).IsInt()):
		keyword = "multipleOf"
	case forms&texts != 0 && limitsOf(n).Unsure&texts != 0 && fmt.Sprint(n.Pattern) != fmt.Sprint(o.Pattern):
		keyword = "pattern"
	case array && n.UniqueItems && !o.UniqueItems:
		keyword = "uniqueItems"
	case array && n.Contains != nil && (o.Contains == nil || !atMost(n.MinContains, o.MinContains, 1) || c.covers(n.Contains, o.Contains, nil) != nil):
		keyword = "contains"
	case array && n.MaxContains != nil && (!atMost(o.MaxContains, n.MaxContains, math.MaxInt) || !wider(o.Contains, n.Contains)):
		keyword = "maxContains"
	case object && (!atMost(n.MinProperties, o.MinProperties, 0) || !atMost(o.MaxProperties, n.MaxProperties, math.MaxInt)):
		keyword = "minProperties or maxProperties"
	case n.Not != nil && !wider(o.Not, n.Not):
		keyword = "not"
	case n.If != nil && (!wider(n.If, o.If) || !wider(o.If, n.If)):
		keyword = "if"
	case tracksEvaluated(n) && !hasAll(c.evaluated(n), c.evaluated(o)):
		keyword = "reach of unevaluatedProperties or unevaluatedItems"
	default:
		return nil
	}
	return &violation{what: "has a new or changed " + keyword}
}

// parts compares the nodes that apply to the value itself. Each new part of an allOf needs an old
// one that asked as much, and each old branch of a choice a new one that asks no more.
func (c *comparison) parts(n, o node, around *shape) *violation {
	bad := cmp.Or(c.covers(n.Then, o.Then, around), c.covers(n.Else, o.Else, around))
	old := append(requiredParts(o), o)
	for i, part := range requiredParts(n) {
		bad = cmp.Or(bad, c.some(old, i, func(was node) *violation { return c.covers(part, was, around) }))
	}
	choice := func(branches, old []node) {
		if len(old) == 0 {
			old = []node{o}
		}
		for i, was := range old {
			bad = cmp.Or(bad, c.some(branches, i, func(branch node) *violation { return c.covers(branch, was, around) }))
		}
	}
	choice(n.OneOf, o.OneOf)
	if len(o.AnyOf) > 0 {
		choice(n.AnyOf, o.AnyOf)
	} else {
		choice(n.AnyOf, o.OneOf)
	}
	switch {
	case bad != nil || len(n.OneOf) < 2:
		return bad
	case len(o.OneOf) == 0:
		return c.overlapping(n.OneOf, []node{o}, around)
	default:
		return c.overlapping(n.OneOf, o.OneOf, around)
	}
}

// some is nil if one of nodes passes, or there are none. Else it has the fault of the one at the same place.
func (c *comparison) some(nodes []node, place int, fault func(node) *violation) *violation {
	if len(nodes) == 0 {
		return nil
	}
	bad := fault(nodes[min(place, len(nodes)-1)])
	if bad == nil || !c.work.Spend(len(nodes)) || slices.ContainsFunc(nodes, func(n node) bool { return fault(n) == nil }) {
		return nil
	}
	return bad
}

func (c *comparison) members(n, o node, was, around *shape) (bad *violation) {
	for _, key := range keysOfBoth(n.Properties, o.Properties) {
		if c.work < 0 || c.isNew(key, was) {
			continue
		}
		for i, member := range c.applied(n, key) {
			fault := func(old node) *violation { return c.covers(member, old, cmp.Or(around.Members[key], around.Others)) }
			bad = cmp.Or(bad, c.some(c.applied(o, key), i, fault).under("."+key))
		}
	}
	now, old, rest, oldRest := byPattern(n), byPattern(o), asNode(n.AdditionalProperties), asNode(o.AdditionalProperties)
	for _, text := range keysOfBoth(now, old) {
		bad = cmp.Or(bad, c.covers(cmp.Or(now[text], rest), cmp.Or(old[text], oldRest), nil).under("./"+text+"/"))
	}
	now, old = dependents(n), dependents(o)
	for _, key := range sortedKeys(now) {
		if !c.isNew(key, was) {
			bad = cmp.Or(bad, c.covers(now[key], old[key], around))
		}
	}
	others := cmp.Or(c.covers(rest, oldRest, nil), c.covers(n.UnevaluatedProperties, o.UnevaluatedProperties, nil),
		c.covers(n.PropertyNames, o.PropertyNames, &shape{Not: ^texts}))
	return cmp.Or(bad, others.under(".*"))
}

func (c *comparison) elements(n, o node, around *shape) (bad *violation) {
	prefix, rest := elementsOf(n)
	oldPrefix, oldRest := elementsOf(o)
	at := func(prefix []node, i int, rest node) node {
		if i < len(prefix) {
			return prefix[i]
		}
		return rest
	}
	for i := range max(len(prefix), len(oldPrefix)) {
		bad = cmp.Or(bad, c.covers(at(prefix, i, rest), at(oldPrefix, i, oldRest), around.Prefix[i]).under(fmt.Sprintf("[%d]", i)))
	}
	items := around.Items
	if len(around.Prefix) > 0 { // which Items does not speak for
		items = nil
	}
	return cmp.Or(bad, c.covers(rest, oldRest, items).under("[]"), c.covers(n.UnevaluatedItems, o.UnevaluatedItems, nil).under("[]"))
}

// applied returns the nodes that n applies to a member.
func (c *comparison) applied(n node, key string) []node {
	nodes := []node{n.Properties[key]}
	for p, matching := range n.PatternProperties {
		if p.(*pattern).matches(&c.work, key) {
			nodes = append(nodes, matching)
		}
	}
	if nodes = withoutNil(nodes); len(nodes) == 0 {
		return []node{asNode(n.AdditionalProperties)}
	}
	return nodes
}

// evaluated names what n and its parts keep from unevaluatedProperties and unevaluatedItems.
func (c *comparison) evaluated(n node) (names []any) {
	if c.work < 0 || !c.work.Spend(sizeOf(n)) {
		return nil
	}
	for _, key := range keysOfBoth(n.Properties, byPattern(n)) {
		names = append(names, key)
	}
	prefix, rest := elementsOf(n)
	for i, present := range append([]node{rest, n.Contains, asNode(n.AdditionalProperties)}, prefix...) {
		if present != nil {
			names = append(names, i)
		}
	}
	for _, part := range inPlace(n) {
		names = append(names, c.evaluated(part)...)
	}
	return names
}

func requiredParts(n node) []node {
	return withoutNil(append([]node{n.Ref, dynamicTarget(n)}, n.AllOf...))
}

func byPattern(n node) map[string]node {
	nodes := map[string]node{}
	for p, matching := range n.PatternProperties {
		nodes[p.String()] = matching
	}
	return nodes
}

// sizeOf is the work of reading n's own keywords.
func sizeOf(n node) int {
	prefix, _ := elementsOf(n)
	return 8 + namesOf(n) + weight(&shape{Required: keysOfBoth(n.Properties, byPattern(n))}) + len(prefix) + len(inPlace(n)) + len(encode(listsOf(n)))/4
}

func hasAll(list, wanted []any) bool {
	return len(setOf(slices.Concat(list, wanted))) == len(setOf(list))
}
