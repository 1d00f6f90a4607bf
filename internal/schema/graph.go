package schema

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/bounded"
)

// A node is a schema as the library has compiled it. Nil stands for true.
type node = *jsonschema.Schema

var trueNode, falseNode = &jsonschema.Schema{Bool: new(true)}, &jsonschema.Schema{Bool: new(false)}

// A graph is the nodes of one document.
type graph struct {
	root     node
	nodes    []node
	patterns *patterns
	shapes   map[node]*shape // with a key for every node
	work     bounded.Work
}

func newGraph() *graph {
	return &graph{patterns: newPatterns(), shapes: map[node]*shape{}, work: maxShapeWork}
}

// add takes in n and all that it leads to, and gives every draft the fields of 2020-12.
func (g *graph) add(n node) {
	if _, added := g.shapes[n]; added || n == nil || n == trueNode || n == falseNode {
		return
	}
	g.shapes[n], g.nodes = nil, append(g.nodes, n)
	if n.DraftVersion < 2019 && n.Ref != nil {
		n.Const, n.Contains, n.PropertyNames, n.If, n.Then, n.Else = nil, nil, nil, nil, nil, nil
	}
	if n.Format != nil && n.Format.Name != "date-time" {
		n.Format = nil
	}
	prefix, rest := elementsOf(n)
	children := slices.Concat(inPlace(n), prefix, []node{rest, n.Contains, n.UnevaluatedItems, asNode(n.AdditionalProperties), n.PropertyNames, n.UnevaluatedProperties})
	for _, key := range sortedKeys(n.Properties) {
		children = append(children, n.Properties[key])
	}
	for _, child := range n.PatternProperties {
		children = append(children, child)
	}
	for _, child := range children {
		g.add(child)
	}
}

// asNode takes a field that may also hold a bool.
func asNode(v any) node {
	switch v {
	case true:
		return trueNode
	case false:
		return falseNode
	}
	n, _ := v.(node)
	return n
}

func elementsOf(n node) (prefix []node, rest node) {
	if tuple, ok := n.Items.([]node); ok {
		return tuple, asNode(n.AdditionalItems)
	}
	return n.PrefixItems, cmp.Or(n.Items2020, asNode(n.Items))
}

// dependents returns what applies to an object that has a member, by that member's key.
func dependents(n node) map[string]node {
	all := map[string]node{}
	add := func(key string, names []string, dependent node) {
		both := cmp.Or(all[key], new(jsonschema.Schema))
		both.Required = append(both.Required, names...)
		if dependent != nil {
			both.AllOf = append(both.AllOf, dependent)
		}
		all[key] = both
	}
	for key, v := range n.Dependencies {
		names, _ := v.([]string)
		add(key, names, asNode(v))
	}
	for key, names := range n.DependentRequired {
		add(key, names, nil)
	}
	for key, dependent := range n.DependentSchemas {
		add(key, nil, dependent)
	}
	return all
}

// dynamicTarget returns the node that n's dynamic reference falls back on, or nil.
func dynamicTarget(n node) node {
	if n.DynamicRef != nil {
		return n.DynamicRef.Ref
	}
	return n.RecursiveRef
}

// inPlace returns the nodes that may apply to the same value as n.
func inPlace(n node) []node {
	all := slices.Concat([]node{n.Ref, dynamicTarget(n), n.Not, n.If, n.Then, n.Else}, n.AllOf, n.AnyOf, n.OneOf)
	for _, key := range sortedKeys(n.Dependencies) {
		all = append(all, asNode(n.Dependencies[key]))
	}
	for _, key := range sortedKeys(n.DependentSchemas) {
		all = append(all, n.DependentSchemas[key])
	}
	return withoutNil(all)
}

func withoutNil(nodes []node) []node {
	return slices.DeleteFunc(nodes, func(n node) bool { return n == nil })
}

// checkChains refuses a loop or a long chain of nodes that apply to one value, since the
// library searches the chain at each step.
func (g *graph) checkChains() error {
	const tooLong = maxNesting + 2
	anchored := map[string][]node{}
	for _, n := range g.nodes {
		if n.DynamicAnchor != "" || n.RecursiveAnchor {
			anchored[n.DynamicAnchor] = append(anchored[n.DynamicAnchor], n)
		}
	}
	lengths := map[node]int{}
	var length func(node) int
	length = func(n node) int {
		if lengths[n] == 0 {
			lengths[n] = tooLong // for a chain that comes back here
			next, longest := inPlace(n), 0
			if to := dynamicTarget(n); to != nil && (to.RecursiveAnchor || n.DynamicRef != nil && n.DynamicRef.Anchor != "") {
				next = append(next, anchored[to.DynamicAnchor]...)
			}
			for _, child := range next {
				longest = max(longest, length(child))
			}
			lengths[n] = longest + 1
		}
		return lengths[n]
	}
	for _, n := range g.nodes {
		if length(n) >= tooLong {
			return fmt.Errorf("the schema at %.200s starts a loop of references, or a chain of over 100, that enters no member or item; break it", withoutRoot(n.Location))
		}
	}
	return nil
}

// shapeOf returns a shape that holds every value that n accepts.
func (g *graph) shapeOf(n node) *shape {
	if n == nil {
		return nil
	}
	if s := g.shapes[n]; s != nil {
		return s
	}
	if n.Bool != nil && !*n.Bool {
		return noValue
	}
	g.shapes[n] = unknown // for a schema that leads back to itself
	s := g.ownShape(n)
	and := func(other *shape) { s = intersect(&g.work, s, other) }
	for _, part := range append([]node{n.Ref}, n.AllOf...) {
		and(g.shapeOf(part))
	}
	and(g.choice(n.AnyOf, false))
	and(g.choice(n.OneOf, true))
	if dynamicTarget(n) != nil {
		and(unknown)
	}
	if not := g.shapeOf(n.Not); not == anyValue {
		and(noValue)
	} else if not != nil {
		and(g.mention(not, ^not.Not))
	}
	if n.If != nil {
		then := intersect(&g.work, g.shapeOf(n.If), g.shapeOf(n.Then))
		and(doubt(unite(&g.work, then, cmp.Or(g.shapeOf(n.Else), anyValue), false), allForms))
		and(g.mention(g.shapeOf(n.If), 0))
	}
	dependents := dependents(n)
	for _, key := range sortedKeys(dependents) {
		and(g.mention(&shape{Required: []string{key}}, objects))
		and(g.mention(g.shapeOf(dependents[key]), objects))
	}
	// Without these, every member that some part evaluates is among Members.
	if n.UnevaluatedProperties != nil && s.Others == nil && len(s.Keys) == 0 {
		s = new(*s)
		s.Others = g.shapeOf(n.UnevaluatedProperties)
	} else if n.UnevaluatedProperties != nil {
		s = doubt(s, objects)
	}
	if s.isBlank() {
		s = anyValue
	}
	g.shapes[n] = s
	return s
}

// mention returns a shape that limits nothing, but declares the names that s does.
func (g *graph) mention(s *shape, unsure formSet) *shape {
	return doubt(unite(&g.work, s, anyValue, false), unsure)
}

func (g *graph) choice(branches []node, exactlyOne bool) *shape {
	switch half := len(branches) / 2; {
	case len(branches) == 0:
		return nil
	case half == 0:
		return g.shapeOf(branches[0])
	default:
		return unite(&g.work, g.choice(branches[:half], exactlyOne), g.choice(branches[half:], exactlyOne), exactlyOne)
	}
}

// ownShape leaves out the nodes that apply in place.
func (g *graph) ownShape(n node) *shape {
	s := limitsOf(n)
	prefix, rest := elementsOf(n)
	s.Members, s.Prefix = map[string]*shape{}, map[int]*shape{}
	for _, key := range sortedKeys(n.Properties) {
		s.Members[key] = g.shapeOf(n.Properties[key])
	}
	for i, element := range prefix {
		s.Prefix[i] = g.shapeOf(element)
	}
	s.Items, s.Others = g.shapeOf(rest), g.shapeOf(asNode(n.AdditionalProperties))
	if len(n.PatternProperties) > 0 {
		s.Others = anyValue
	}
	for p := range n.PatternProperties {
		s.Keys = joinKeys(s.Keys, []*pattern{p.(*pattern)})
	}
	if len(s.Keys) > 0 || n.PropertyNames != nil && !g.takesEveryString(n.PropertyNames) || n.MinProperties != nil || n.MaxProperties != nil {
		s.Unsure |= objects
	}
	if n.UniqueItems || n.Contains != nil || n.UnevaluatedItems != nil {
		s.Unsure |= arrays
	}
	for _, some := range []node{n.Contains, n.UnevaluatedItems} {
		if some != nil {
			s = intersect(&g.work, s, &shape{Items: g.mention(g.shapeOf(some), 0)})
		}
	}
	return s
}

func (g *graph) takesEveryString(n node) bool { return g.shapeOf(n).takesAll(texts) }

// limitsOf returns what n says of a value without the help of other nodes.
func limitsOf(n node) *shape {
	s := &shape{Time: n.Format != nil, Length: lengthsOf(n.MinLength, n.MaxLength), Size: lengthsOf(n.MinItems, n.MaxItems), Required: union(n.Required, nil)}
	if n.Bool != nil && !*n.Bool {
		s.Not = allForms
	}
	if n.Types != nil {
		s.Not = allForms
		for _, name := range n.Types.ToStrings() {
			s.Not &^= formsOfType[name]
		}
	}
	s.Min, s.AboveMin = boundOf(n.Minimum, n.ExclusiveMinimum, 1)
	s.Max, s.BelowMax = boundOf(n.Maximum, n.ExclusiveMaximum, -1)
	if n.MultipleOf != nil {
		s.Unsure |= numbers
	}
	if p, ok := n.Pattern.(*pattern); ok && p.table != nil && p.ahead == nil {
		s.Patterns = []*pattern{p}
	} else if ok {
		s.Unsure |= texts
	}
	for _, list := range listsOf(n) {
		s = intersect(new(bounded.Work(maxShapeWork)), s, listShape(list))
	}
	return s
}

// listsOf returns n's enum and its const.
func listsOf(n node) (lists [][]any) {
	if n.Enum != nil {
		lists = append(lists, n.Enum.Values)
	}
	if n.Const != nil {
		lists = append(lists, []any{*n.Const})
	}
	return lists
}

func listShape(values []any) *shape {
	s := &shape{Not: allForms, Unsure: arrays | objects}
	for _, v := range values {
		s.Not &^= formsOf[formOf[encode(v)[0]]]
		switch v := v.(type) {
		case string:
			s.Strings = append(s.Strings, event.String(v))
		case json.Number:
			s.Numbers = append(s.Numbers, event.ParseNumber(string(v)))
		}
	}
	s.Numbers, s.Strings = ordered(s.Numbers), ordered(s.Strings)
	return s
}

func lengthsOf(least, most *int) (l lengths) {
	if least != nil {
		l.Least = *least
	}
	if most != nil {
		l.Under = *most + 1
	}
	return l
}

// boundOf returns the tighter of two bounds. inward is 1 for minimums, -1 for maximums.
func boundOf(inclusive, exclusive *big.Rat, inward int) (_ event.Value, isExclusive bool) {
	if a, b := valueOf(inclusive), valueOf(exclusive); !tighter(b, true, a, false, inward) {
		return a, false
	}
	return valueOf(exclusive), true
}

func valueOf(r *big.Rat) event.Value {
	if r == nil {
		return event.Value{}
	}
	if r.IsInt() {
		return event.ParseNumber(r.Num().String())
	}
	f, _ := r.Float64()
	return event.Float(f)
}
