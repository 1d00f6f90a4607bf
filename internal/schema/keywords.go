package schema

import (
	"math"
	"slices"

	"github.com/weir-relay/weir/event"
)

var types = map[string]formSet{
	"null": nulls, "boolean": booleans, "integer": integers, "number": numbers,
	"string": texts, "array": arrays, "object": objects,
}

// keyword returns the values that k lets pass, or nil for all.
func (t *translator) keyword(k *node) *shape {
	switch k.key {
	case "type":
		return t.types(k)
	case "nullable": // read with type
		if !k.isBool() {
			t.is(k, 't', "true or false")
		} else if k.kind == 't' && k.parent.byKey["type"] == nil {
			t.faults.add(k, `has no effect without "type" beside it; write "anyOf": [..., {"type": "null"}]`)
		}
	case "enum":
		if t.is(k, '[', "a list of values") {
			return t.values(k, k.children)
		}
	case "const":
		return t.values(k, []*node{k})
	case "minimum", "exclusiveMinimum":
		bound, exclusive := t.bound(k, "minimum", "exclusiveMinimum")
		return &shape{Min: bound, AboveMin: exclusive}
	case "maximum", "exclusiveMaximum":
		bound, exclusive := t.bound(k, "maximum", "exclusiveMaximum")
		return &shape{Max: bound, BelowMax: exclusive}
	case "minLength":
		return &shape{Length: lengths{Least: t.count(k)}}
	case "maxLength":
		return &shape{Length: lengths{Under: t.count(k) + 1}}
	case "minItems":
		return &shape{Size: lengths{Least: t.count(k)}}
	case "maxItems":
		return &shape{Size: lengths{Under: t.count(k) + 1}}
	case "pattern":
		return t.pattern(k)
	case "format":
		if t.is(k, '"', "a string") && k.value != "date-time" && k.parent.byKey["pattern"] == nil {
			t.unchecked.add(k, "is %q, which is kept as an annotation; only date-time is checked, so add a pattern to enforce it", shorten(k.value))
		}
		return &shape{Time: k.value == "date-time"}
	case "items":
		if k.kind != '[' {
			return &shape{Items: t.schema(k)}
		}
		t.faults.add(k, "is a list, and tuples are not supported; %s", oneItemSchema)
	case "properties":
		return t.properties(k)
	case "additionalProperties":
		if k.parent.byKey["properties"] == nil { // else it is read with them
			return &shape{Others: t.schema(k)}
		}
	case "required":
		return t.required(k)
	case "$ref":
		return t.ref(k)
	case "allOf", "anyOf", "oneOf":
		return t.combination(k)
	default:
		return t.unsupported(k)
	}
	return nil
}

func (t *translator) types(k *node) *shape {
	names, forms := k.children, formSet(0)
	if k.kind != '[' || len(names) == 0 {
		names = []*node{k}
	}
	for _, name := range names {
		if name.kind != '"' || types[name.value] == 0 {
			t.faults.add(k, `has the unknown value %q; use "string", "number", "integer", "boolean", "array", "object" or "null", in quotes`, shorten(name.value))
			return nil
		}
		forms |= types[name.value]
	}
	if k.parent.isTrue("nullable") {
		forms |= nulls
	}
	return &shape{Not: ^forms}
}

func (t *translator) values(k *node, listed []*node) *shape {
	s := &shape{Not: allForms}
	for _, n := range listed {
		switch n.kind {
		case 'n':
			s.Not &^= nulls
		case 'f':
			s.Not &^= falses
		case 't':
			s.Not &^= trues
		case '"':
			s.Not &^= texts
			s.Strings = append(s.Strings, event.String(n.value))
		case '0':
			s.Not &^= numbers
			s.Numbers = append(s.Numbers, t.number(k, n.value))
		default:
			t.faults.add(k, "holds an array or an object, which is not supported; describe it with items or properties")
			return nil
		}
	}
	s.Numbers, s.Strings = ordered(s.Numbers), ordered(s.Strings)
	return s
}

func (t *translator) number(k *node, text string) event.Value {
	v := event.ParseNumber(text)
	if v.Kind() == event.KindNone {
		t.faults.add(k, "has a number that fits neither a 64-bit integer nor a float; round it to 17 digits, as in 1.8446744073709552e19")
	}
	return v
}

// bound also reads draft 4, where the exclusive keyword is a flag on the inclusive one.
func (t *translator) bound(k *node, inclusive, exclusive string) (bound event.Value, isExclusive bool) {
	if k.key == exclusive && k.isBool() {
		if k.parent.byKey[inclusive] == nil {
			t.faults.add(k, "is a flag with no %s beside it; give it the bound as a number", inclusive)
		}
	} else if t.is(k, '0', "a number") {
		return t.number(k, k.value), k.key == exclusive || k.parent.isTrue(exclusive)
	}
	return event.Value{}, false
}

func (t *translator) count(k *node) int {
	v := event.ParseNumber(k.value)
	if n := v.Float(); k.kind == '0' && v.Kind() != event.KindNone && n >= 0 && n == math.Trunc(n) {
		return int(min(n, math.MaxInt32-1))
	}
	t.faults.add(k, "is not a count; give it a whole number, 0 or more")
	return 0
}

func (t *translator) pattern(k *node) *shape {
	if !t.is(k, '"', "a regular expression in a string") {
		return nil
	}
	if t.patterns[k.value] == nil {
		p, err := compilePattern(&t.patternWork, k.value)
		if err != nil {
			t.faults.add(k, "%v", err)
			return nil
		}
		t.patterns[k.value] = p
	}
	return &shape{Patterns: []*automaton{t.patterns[k.value]}}
}

func (t *translator) properties(k *node) *shape {
	s := &shape{Members: map[string]*shape{}}
	if t.is(k, '{', "an object of schemas") {
		for _, child := range k.children {
			s.Members[child.key] = t.schema(child)
		}
	}
	if others := k.parent.byKey["additionalProperties"]; others != nil {
		s.Others = t.schema(others)
	}
	return s
}

func (t *translator) required(k *node) *shape {
	var keys []string
	if k.kind != '[' || slices.ContainsFunc(k.children, func(n *node) bool { return n.kind != '"' }) {
		t.faults.add(k, `has a value of the wrong type; give it a list of names, beside "properties"`)
	}
	for _, child := range k.children {
		keys = append(keys, child.value)
	}
	return &shape{Required: union(keys, nil)}
}
