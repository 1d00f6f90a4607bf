package schema

import (
	"errors"
	"net/url"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/internal/bounded"
)

// A translator turns a document's nodes into shapes.
type translator struct {
	root     *node
	oldDraft string // "04", "06" or "07", in which a $ref hides the keywords beside it
	shapes   map[*node]*shape
	open     map[*node]bool // being translated
	patterns map[string]*automaton

	work, patternWork bounded.Work
	faults, unchecked findings
}

const latestDraft = "https://json-schema.org/draft/2020-12/schema"

var drafts = regexp.MustCompile(`^https?://(?:json-schema\.org/(?:draft-(0[467])/|draft/2019-09/|draft/2020-12/)?schema|` +
	`spec\.openapis\.org/oas/3\.1/dialect/base)#?$`)

func translate(root *node) (s *shape, unchecked []string, err error) {
	t := translator{
		root: root, shapes: map[*node]*shape{}, open: map[*node]bool{}, patterns: map[string]*automaton{},
		work: maxWork, patternWork: maxPatternWork,
	}
	if draft := drafts.FindStringSubmatch(root.text("$schema")); draft != nil {
		t.oldDraft = draft[1]
	}
	s = t.schema(root)
	switch {
	case t.faults.count > 0:
		return nil, nil, errors.New(strings.Join(t.faults.lines(), "\n"))
	case t.work < 0:
		return nil, nil, errExpansion
	case s.Not&objects != 0:
		return nil, nil, errors.New(`the schema accepts no object, and every event is one; describe a single event, with "type": "object" at the top`)
	}
	return s, t.unchecked.lines(), checkExpansion(s)
}

// schema never returns nil. After a fault, what it returns is only good for finding more.
func (t *translator) schema(n *node) *shape {
	switch {
	case t.shapes[n] != nil:
		return t.shapes[n]
	case n.kind == 'f':
		return noValue
	case n.kind == 't':
		return anyValue
	case n.kind != '{':
		t.faults.add(n, `is not a schema; write an object such as {"type": "string"}`)
		return anyValue
	}
	t.open[n] = true
	defer delete(t.open, n)
	s := anyValue
	for _, k := range n.children {
		if t.annotation(k) {
			continue
		}
		if t.oldDraft != "" && n.byKey["$ref"] != nil && k.key != "$ref" {
			t.faults.add(k, "stands beside a $ref, where this draft ignores it; remove it, or put both in an allOf")
		}
		s = intersect(&t.work, s, t.keyword(k))
	}
	t.shapes[n] = s
	return s
}

// annotation reports whether k is a keyword that limits no value.
func (t *translator) annotation(k *node) bool {
	switch k.key {
	case "title", "description", "$comment", "$id", "id":
		t.is(k, '"', "a string")
	case "default", "examples", "example", "deprecated", "readOnly", "writeOnly", "externalDocs", "xml":
	case "contentEncoding", "contentMediaType":
		t.unchecked.add(k, "is kept as an annotation and not checked")
	case "$schema":
		if !drafts.MatchString(k.value) || k.value != t.root.text("$schema") {
			t.faults.add(k, "is not supported with this value; name one draft from 4 to 2020-12 at the top, such as %s", latestDraft)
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
		if !strings.HasPrefix(k.key, "x-") && !strings.HasPrefix(k.key, "qt-") { // the second is quicktype's
			return false
		}
		t.unchecked.add(k, "is kept as an annotation and not checked")
	}
	return true
}

func (t *translator) is(k *node, kind jsontext.Kind, what string) bool {
	if k.kind != kind {
		t.faults.add(k, "has a value of the wrong type; give it %s", what)
	}
	return k.kind == kind
}

func (t *translator) ref(k *node) *shape {
	if !t.is(k, '"', `a string such as "#/$defs/name"`) {
		return nil
	}
	if id := t.nestedID(k); id != nil {
		t.faults.add(id, "changes where a $ref inside it points, which is not supported; remove it")
	}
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

// nestedID returns the keyword, if any, that puts k in a schema of its own below the root.
func (t *translator) nestedID(k *node) *node {
	keyword := "$id"
	if t.oldDraft == "04" {
		keyword = "id"
	}
	for n := k.parent; n != t.root; n = n.parent {
		if id := n.text(keyword); id != "" && id[0] != '#' {
			return n.byKey[keyword]
		}
	}
	return nil
}

// combination translates allOf, anyOf or oneOf.
func (t *translator) combination(k *node) *shape {
	if k.kind != '[' || len(k.children) == 0 {
		t.faults.add(k, "has a value of the wrong type; give it a list of one or more schemas")
		return nil
	}
	var branches []*shape
	before := t.faults.count
	for _, child := range k.children {
		branches = append(branches, t.schema(child))
	}
	var s *shape
	if k.key == "allOf" {
		for _, b := range branches {
			s = intersect(&t.work, s, b)
		}
		return s
	}
	s, clash := unite(&t.work, branches, k.key == "oneOf")
	if clash != 0 && t.faults.count == before {
		t.faults.add(k, "has several branches for values of type %v, which is not supported; give each branch a type of its own, or make subtypes", clash)
	}
	return s
}
