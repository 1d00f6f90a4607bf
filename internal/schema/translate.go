package schema

import (
	"errors"
	"net/url"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/event"
)

// A translator turns a document's nodes into shapes.
type translator struct {
	root     *node
	shapes   map[*node]*event.Shape
	open     map[*node]bool // being translated
	patterns map[string]event.Pattern
	work     budget

	refsHide  bool    // in this draft, a $ref hides the keywords beside it
	refs, ids []*node // the ids below the root, which would move where a $ref points

	faults, unchecked findings
}

var drafts = regexp.MustCompile(`^https?://json-schema\.org/(?:(draft-0[467]/)|draft/2019-09/|draft/2020-12/)?schema#?$`)

func translate(root *node) (shape *event.Shape, unchecked []string, err error) {
	t := translator{root: root, shapes: map[*node]*event.Shape{}, open: map[*node]bool{}, patterns: map[string]event.Pattern{}, work: maxWork}
	if draft := drafts.FindStringSubmatch(root.text("$schema")); draft != nil {
		t.refsHide = draft[1] != ""
	}
	shape = t.schema(root)
	for _, id := range t.ids {
		if len(t.refs) > 0 {
			t.faults.add(id, "starts a schema of its own, which is not supported together with $ref; remove it")
		}
	}
	switch {
	case len(t.faults.order) > 0:
		return nil, nil, errors.New(strings.Join(t.faults.lines(), "\n"))
	case t.work < 0:
		return nil, nil, errExpansion
	case shape.Not&event.Objects != 0:
		return nil, nil, errors.New(`the schema accepts no object, and every event is one; describe a single event, with "type": "object" at the top`)
	}
	return shape, t.unchecked.lines(), checkExpansion(shape)
}

// schema never returns nil. After a fault, what it returns is only good for finding more.
func (t *translator) schema(n *node) *event.Shape {
	switch {
	case t.shapes[n] != nil:
		return t.shapes[n]
	case n.kind == 'f':
		return nothing
	case n.kind == 't':
		return everything
	case n.kind != '{':
		t.faults.add(n, `is not a schema; write an object such as {"type": "string"}`)
		return everything
	}
	t.open[n] = true
	defer delete(t.open, n)
	shape := everything
	for _, k := range n.children {
		if t.annotation(k) {
			continue
		}
		if t.refsHide && n.byKey["$ref"] != nil && k.key != "$ref" {
			t.faults.add(k, "stands beside a $ref, where this draft ignores it; remove it, or put both in an allOf")
		}
		shape = t.work.meet(shape, t.keyword(k))
	}
	t.shapes[n] = shape
	return shape
}

// annotation reports whether k is a keyword that limits no value.
func (t *translator) annotation(k *node) bool {
	switch k.key {
	case "title", "description", "$comment":
		t.is(k, '"', "a string")
	case "default", "examples", "example", "deprecated", "readOnly", "writeOnly", "externalDocs", "xml":
	case "contentEncoding", "contentMediaType":
		t.unchecked.add(k, "is kept as an annotation and not checked")
	case "$schema":
		if !drafts.MatchString(k.value) || k.value != t.root.text("$schema") {
			t.faults.add(k, "is not supported with this value; name one draft from 4 to 2020-12 at the top, such as %s", latestDraft)
		}
	case "$id", "id":
		if t.is(k, '"', "a string") && k.parent != t.root && !strings.HasPrefix(k.value, "#") {
			t.ids = append(t.ids, k)
		}
	case "$defs", "definitions":
		if t.is(k, '{', "an object of schemas") {
			for _, def := range k.children {
				if !t.open[def] {
					t.schema(def)
				}
			}
		}
	default:
		if !strings.HasPrefix(k.key, "x-") {
			return false
		}
		t.unchecked.add(k, "is kept as an annotation and not checked")
	}
	return true
}

const latestDraft = "https://json-schema.org/draft/2020-12/schema"

func (t *translator) is(k *node, kind jsontext.Kind, what string) bool {
	if k.kind != kind {
		t.faults.add(k, "has a value of the wrong type; give it %s", what)
	}
	return k.kind == kind
}

func (t *translator) ref(k *node) *event.Shape {
	if !t.is(k, '"', `a string such as "#/$defs/name"`) {
		return nil
	}
	t.refs = append(t.refs, k)
	fragment, local := strings.CutPrefix(k.value, "#")
	fragment, err := url.PathUnescape(fragment)
	if !local || err != nil || !jsontext.Pointer(fragment).IsValid() {
		t.faults.add(k, `is not a pointer into this file; copy what it names into $defs, and write "#/$defs/name"`)
		return nil
	}
	target := t.root
	for key := range jsontext.Pointer(fragment).Tokens() {
		if target = target.byKey[key]; target == nil {
			t.faults.add(k, "points to %q, which does not exist; correct it", shorten(k.value))
			return nil
		}
	}
	switch {
	case t.open[target]:
		t.faults.add(k, "leads back to itself, and recursive schemas are not supported; write out the levels you need")
	case len(t.open) > maxNesting:
		t.faults.add(k, "is in a chain of over %d schemas; shorten it", maxNesting)
	default:
		return t.schema(target)
	}
	return nil
}

// combination translates allOf, anyOf or oneOf.
func (t *translator) combination(k *node) *event.Shape {
	if k.kind != '[' || len(k.children) == 0 {
		t.faults.add(k, "has a value of the wrong type; give it a list of one or more schemas")
		return nil
	}
	var branches []*event.Shape
	before := len(t.faults.order)
	for _, child := range k.children {
		branches = append(branches, t.schema(child))
	}
	var shape *event.Shape
	if k.key == "allOf" {
		for _, b := range branches {
			shape = t.work.meet(shape, b)
		}
		return shape
	}
	shape, clash := t.work.join(branches, k.key == "oneOf")
	if clash != 0 && len(t.faults.order) == before {
		t.faults.add(k, "has several branches for values of type %v, which is not supported; give each branch a type of its own, or make subtypes", clash)
	}
	return shape
}
