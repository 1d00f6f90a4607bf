package schema

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/bounded"
)

// Extends reports where d may refuse an event that old accepts, unless that is for an optional
// attribute that d adds, and where d drops an attribute.
func (d *Document) Extends(old *Document) error {
	work := new(bounded.Work(4 * maxShapeWork))
	compare := func(now, old *Document, strict bool) *comparison {
		return &comparison{now: now.graph, old: old.graph, strict: strict, work: work, results: map[pair]*violation{}}
	}
	c, back, forth := compare(d, old, false), compare(old, d, true), compare(d, old, true)
	c.reverse, back.reverse, forth.reverse = back, forth, back
	bad := c.covers(d.root, old.root, nil)
	for _, n := range d.nodes { // a dynamic reference may lead to any of these
		if i := slices.IndexFunc(old.nodes, func(o node) bool { return n.DynamicAnchor != "" && o.Location == n.Location }); i >= 0 {
			bad = cmp.Or(bad, c.covers(n, old.nodes[i], nil))
		}
	}
	if bad == nil {
		bad = removed(work, d.shape, old.shape)
	}
	if *work < 0 {
		return errors.New("the schemas are too intricate to compare; make the change in smaller steps, or create a new type")
	} else if bad != nil {
		return printable(fmt.Errorf("%w; an update can loosen limits and add optional attributes, so undo that, or create a new type", &violation{strings.TrimPrefix(bad.path, "."), bad.what}))
	}
	return nil
}

func removed(work *bounded.Work, now, old *shape) *violation {
	for _, key := range sortedKeys(old.Members) {
		if now.Members[key] == nil && !now.isVague() && old.Members[key].Not != 0 && !refusesAll(old.Members[key]) {
			return &violation{"." + key, "has been removed, though filters may rely on it ({} would keep it without limits)"}
		} else if *work > maxShapeWork && work.Spend(4) {
			if bad := removed(work, now.member(key), old.Members[key]); bad != nil && now.Members[key] != nil {
				return bad.under("." + key)
			}
		}
	}
	return nil
}

// A comparison proves that one schema accepts all that another does. It goes by their shapes
// where the new one is sure, and else keyword by keyword.
type comparison struct {
	now, old *graph
	strict   bool // a new attribute counts as a limit
	reverse  *comparison
	results  map[pair]*violation
	assumed  []pair
	work     *bounded.Work
}

type pair struct {
	n, o     node
	now, was *shape
}

var unproved = &violation{what: "may have changed in a way that cannot be compared"}

// once takes a pair to hold while it is being proved, as it must in a schema that refers to itself.
func (c *comparison) once(p pair, prove func() *violation) *violation {
	if !c.work.Spend(2) {
		return unproved
	}
	if _, known := c.results[p]; !known {
		before := len(c.assumed)
		c.results[p], c.assumed = nil, append(c.assumed, p)
		if bad := prove(); bad != nil {
			for _, void := range c.assumed[before:] {
				if void.n != nil && c.results[void] == nil {
					delete(c.results, void)
				}
			}
			c.results[p], c.assumed = bad, c.assumed[:before]
		}
	}
	return c.results[p]
}

// includes compares shapes, and gives unproved if only their doubts stand in the way.
func (c *comparison) includes(now, was *shape) *violation {
	if now == nil || now == anyValue || refusesAll(was) {
		return nil
	}
	was = cmp.Or(was, anyValue)
	return c.once(pair{now: now, was: was}, func() (bad *violation) {
		c.work.Spend(weight(now) + weight(was))
		bad = narrowed(now, was)
		inside := func(now, was *shape, step string) {
			if found := c.includes(now, was); found != nil && (bad == nil || bad == unproved) {
				bad = found.under(step)
			}
		}
		if was.Not&objects == 0 {
			for _, key := range union(sortedKeys(now.Members), sortedKeys(was.Members)) {
				if !c.isNew(key, was) {
					inside(now.member(key), was.member(key), "."+key)
				}
			}
			inside(now.Others, was.Others, ".*")
		}
		if was.Not&arrays == 0 {
			for _, i := range union(sortedKeys(now.Prefix), sortedKeys(was.Prefix)) {
				inside(now.element(i), was.element(i), fmt.Sprintf("[%d]", i))
			}
			inside(now.Items, was.Items, "[]")
		}
		if bad != nil && was.Unsure&^was.Not != 0 || bad == nil && now.Unsure&^was.Not != 0 {
			return unproved
		}
		return bad
	})
}

func (c *comparison) isNew(key string, was *shape) bool {
	return !c.strict && was.Members[key] == nil && cmp.Or(was.Others, anyValue) == anyValue && !was.knows(c.work, "."+key)
}

// narrowed names a limit of now that leaves out a value of was. It does not look into arrays and objects.
func narrowed(now, was *shape) *violation {
	says := func(format string, args ...any) *violation { return &violation{what: fmt.Sprintf(format, args...)} }
	forms := ^was.Not
	for _, listable := range []formSet{numbers, texts} {
		if len(was.list(listable)) > 0 {
			forms &^= listable
		}
		for _, v := range was.choices(listable) {
			if now.valueFault(v) != "" {
				return says("can no longer be %.60s, which is %s", v, now.valueFault(v))
			}
		}
	}
	number, text := forms&numbers != 0, forms&texts != 0
	required := slices.IndexFunc(now.Required, func(key string) bool { return !was.requires(key) })
	switch {
	case now.Not&forms != 0:
		return says("can no longer be %v", now.Not&forms)
	case number && len(now.Numbers) > 0, text && len(now.Strings) > 0:
		return says("has a new enum")
	case number && tighter(now.Min, now.AboveMin, was.Min, was.AboveMin, 1):
		return says("has a new or higher minimum, of %v", now.Min)
	case number && tighter(now.Max, now.BelowMax, was.Max, was.BelowMax, -1):
		return says("has a new or lower maximum, of %v", now.Max)
	case text && intersectLengths(now.Length, was.Length) != was.Length:
		return says("has a new or narrower minLength or maxLength")
	case text && now.Time && !was.Time:
		return says("has a new format")
	case text && len(joinPatterns(now.Patterns, was.Patterns)) > len(was.Patterns):
		return says("has a new or changed pattern")
	case forms&arrays != 0 && intersectLengths(now.Size, was.Size) != was.Size:
		return says("has a new or narrower minItems or maxItems")
	case forms&objects != 0 && required >= 0:
		return &violation{"." + now.Required[required], "has become required"}
	default:
		return nil
	}
}

// covers reports where n may refuse a value that fits o. around, if not nil, is all that the old schema says of the value.
func (c *comparison) covers(n, o node, around *shape) *violation {
	if n == nil {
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
		if bad == nil || slices.ContainsFunc(append([]node{o.Ref}, o.AllOf...), holds) || all(o.AnyOf, holds) || all(o.OneOf, holds) {
			return nil
		} else if byShape != unproved {
			return byShape
		} else if o.Ref != nil && n.Ref == nil {
			return c.covers(n, o.Ref, around)
		}
		return bad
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
	isNew := func(key string) bool { return c.isNew(key, around) && c.isNew(key, c.old.shapeOf(o)) }
	c.work.Spend(8 + len(n.Properties) + len(o.Properties) + weight(limitsOf(n)))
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
			if !isNew(key) {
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
			if !isNew(key) {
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

func at(nodes []node, i int, otherwise node) node {
	if i < len(nodes) {
		return nodes[i]
	}
	return otherwise
}

var anyText = &shape{Not: ^texts}

// member pairs the nodes that n and o apply to a member that either names. Those of a pattern are compared apart.
func (c *comparison) member(key string, n, o node, check func(n, o node)) {
	applied := func(n node) node {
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
	check(applied(n), applied(o))
	old := byPattern(o)
	for p, matching := range n.PatternProperties {
		if old[p.String()] == nil && p.(*pattern).matches(c.work, key) {
			check(matching, applied(o))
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
	if !c.work.Spend(weight(&shape{Required: sortedKeys(n.Properties)}) * (1 + len(route)/16)) {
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
	for _, part := range inPlace(n) {
		branch := fmt.Sprint(slices.Index(n.AnyOf, part), slices.Index(n.OneOf, part), part == n.Then, part == n.Else, part == n.Not)
		names = append(names, c.evaluated(part, route+branch)...)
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
			for k := 0; k < len(branches) && bad == nil && exactlyOne; k++ {
				unchanged := k != i && k < len(o.OneOf) && c.within(branches[k], o.OneOf[k])
				if k != j && !unchanged && !intersect(c.work, c.old.shapeOf(old), intersect(c.work, around, c.now.shapeOf(branches[k]))).isEmpty(c.work) {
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
