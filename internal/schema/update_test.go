package schema_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/weir-relay/weir/internal/schema"
)

func TestRefines(t *testing.T) {
	parent, grandparent := parse(t, quake), parse(t, withX(`{"type":"integer"}`))
	for properties, want := range map[string]string{
		`"tsunami":{"type":"boolean"}`:               "",
		`"mag":{"type":"integer","minimum":5}`:       "",
		`"mag":{"description":"moment magnitude"}`:   "",
		`"status":{"const":"reviewed"}`:              "",
		`"x":{"enum":[1,2]}`:                         "",
		`"geo":{"properties":{"depth":{"const":5}}}`: "",

		`"x":{"type":"string"}`:                            `"x" may be string`,
		`"x":{"enum":[1,2.5]}`:                             "2.5 is not of type integer",
		`"felt":{"type":["boolean","null"]}`:               "may be null",
		`"mag":{"minimum":-3}`:                             "minimum of -3",
		`"mag":{"maximum":10}`:                             "maximum of 10",
		`"mag":{"minimum":11}`:                             "lies outside",
		`"status":{"enum":["draft"]}`:                      `"draft" is not one of`,
		`"place":{"maxLength":41}`:                         "a length",
		`"picks":{"minItems":3}`:                           "number of items",
		`"felt":false`:                                     `"felt" is inherited`,
		`"geo":{"properties":{"zone":{}}}`:                 `"geo.zone" is not allowed by the parent`,
		`"geo":{"additionalProperties":false}`:             `"geo.depth" is inherited`,
		`"geo":{"additionalProperties":{"type":"string"}}`: `"geo.depth" is inherited`,
		`"picks":{"items":{"required":["zone"]}}`:          `"picks[].zone" is not allowed`,
	} {
		wantError(t, properties, parse(t, `{"type":"object","properties":{`+properties+`}}`).Refines(grandparent, parent), want)
	}
	wantError(t, "a copy", parse(t, quake).Refines(parent), "")
	wantError(t, "no parent", parent.Refines(), "")
}

func TestExtends(t *testing.T) {
	old := parse(t, quake)
	for _, c := range [][3]string{
		{`"felt":`, `"tsunami": {"type": "boolean"}, "felt":`, ""},
		{`"depth":`, `"zone": {"type": "object", "required": ["id"]}, "depth":`, ""},
		{`"title": "quake"`, `"description": "Earthquakes", "x-team": 1`, ""},
		{`"type": "string", "nullable": true`, `"type": ["null", "string"]`, ""},
		{`[1, 5, 10]`, `[10.0, 5, 1]`, ""},

		{`["mag"]`, `[]`, ""},
		{`[1, 5, 10]`, `[1, 5, 10, "high"]`, ""},
		{`800.5`, `900`, ""},
		{`"exclusiveMaximum": 10`, `"maximum": 10`, ""},
		{`"type": "integer", "exclusiveMinimum": -1`, `"type": ["number", "string"]`, ""},
		{`"maxItems": 2,`, ``, ""},
		{`"date-time"`, `"date"`, ""},
		{`"additionalProperties": false,`, ``, ""},
		{`"items": {"$ref": "#/$defs/geo"}`, `"items": {"anyOf": [{"required": ["id"]}, {"$ref": "#/$defs/geo"}]}`, ""},

		{`["mag"]`, `["mag", "felt"]`, `"felt" has become required`},
		{`"felt":`, `"Felt":`, `"felt" has been removed`},
		{`"boolean"`, `"string"`, `"felt" can no longer be boolean`},
		{`[1, 5, 10]`, `[1, 10, 20]`, `"alert" can no longer be 5`},
		{`"minimum": -2`, `"exclusiveMinimum": -2`, `"mag" has a new or higher minimum`},
		{`800.5`, `700`, `"geo.depth" has a new or lower maximum`},
		{`"maxLength": 40`, `"maxLength": 39`, "maxLength"},
		{`"maxLength": 40`, `"maxLength": 40, "pattern": "a"`, "pattern"},
		{`"maxItems": 2,`, `"uniqueItems": true,`, `"picks" has a new or changed uniqueItems`},
		{`"title": "quake"`, `"additionalProperties": {"type": "string"}`, `"*" can no longer be`},
		{`"title": "quake"`, `"allOf": [{"properties": {"mag": {"multipleOf": 2}}}]`, `"mag" has a new or changed multipleOf`},
	} {
		if !strings.Contains(quake, c[0]) {
			t.Fatalf("the schema has no %s", c[0])
		}
		wantError(t, c[1], parse(t, strings.Replace(quake, c[0], c[1], 1)).Extends(old), c[2])
	}
}

// Each schema takes two values for its @. Only an update from the first to the second is a loosening.
func TestLooseningDeepInside(t *testing.T) {
	for _, c := range [][4]string{
		{`{"oneOf":[{"required":["k"],"properties":{"k":{"const":1},"n":{"maximum":@}}},{"required":["k"],"properties":{"k":{"const":2}}}]}`, "20", "25", `"x.n" has a new or lower`},
		{`{"oneOf":[{"type":"number","minimum":0,"maximum":@},{"type":"number","minimum":30}]}`, "20", "25", `"x"`},
		{`{"oneOf":[{"type":"number","maximum":20},{"type":"number","minimum":30}@]}`, "", `,{"type":"string"}`, `"x"`},
		{`{"anyOf":[{"required":["a"]},@{"required":["b"]}]}`, "", `{"required":["c"]},`, `"x`},
		{`{"properties":{"n":{"maximum":@},"next":{"$ref":"#/properties/x"}}}`, "20", "25", `"x.n"`},
		{`{"uniqueItems":true,"items":{"multipleOf":@}}`, "4", "2", `"x[]" has a new or changed multipleOf`},
		{`{"properties":{"n":{}},"if":{"required":["a"]},"then":{"properties":{"n":{"maximum":@}}}}`, "20", "25", `"x.n"`},
		{`{"properties":{"n":{}},"if":{"required":["a"]},"then":{"properties":{@}}}`, `"n":{"maximum":1}`, "", `"x.n"`},
		{`{"@Of":[{"required":["a"]},{"required":["b"]}]}`, "one", "any", `"x`},
		{`{"allOf":[@{"multipleOf":2}]}`, `{"multipleOf":3},`, "", "multipleOf"},
		{`{"allOf":[{"minProperties":1}@],"unevaluatedProperties":false}`, "", `,{"properties":{"a":{}}}`, "unevaluatedProperties"},
		{`{"not":{"enum":[1@]}}`, ",2", "", "not"},
		{`{"contains":{"maximum":@}}`, "20", "25", "contains"},
		{`{"patternProperties":{"^a":{"maximum":@}}}`, "20", "25", `"x./^a/"`},
		{`{"dependentRequired":{"a":["b"@]}}`, `,"c"`, "", `"x.c" has become required`},
		{`{"allOf":[{"properties":{"a":{"multipleOf":2}@}}],"unevaluatedProperties":false}`, "", `,"b":{"type":"string"}`, `"x`},
	} {
		narrow, wide := parse(t, withX(strings.Replace(c[0], "@", c[1], 1))), parse(t, withX(strings.Replace(c[0], "@", c[2], 1)))
		wantError(t, c[0], wide.Extends(narrow), "")
		wantError(t, c[0], narrow.Extends(wide), c[3])
	}
}

// Each oneOf is updated by putting the second text in place of the first at its @.
func TestAnUpdateKeepsTheBranchesOfAOneOfApart(t *testing.T) {
	const overlap = `"x" has oneOf branches that may come to overlap`
	for _, c := range [][4]string{
		{`{"type":"number","maximum":@},{"type":"number","minimum":30}`, "20", "30", overlap},
		{`{"type":"number","exclusiveMaximum":@},{"type":"number","minimum":30}`, "20", "30", ""},
		{`{"type":"integer"},{"type":"string"}@`, "", `,{"type":"number"}`, overlap},
		{`{"enum":["a"@]},{"enum":["b"]}`, "", `,"b"`, overlap},
		{`{"enum":["a"@]},{"type":"string","minLength":2}`, "", `,"b"`, ""},
		{`{"type":"string","maxLength":@},{"type":"string","minLength":4}`, "2", "3", ""},
		{`{"type":"string","maxLength":@},{"type":"string","minLength":4}`, "2", "4", overlap},
		{`{"required":["k"],"properties":{"k":{"enum":[1@]}}},{"required":["k"],"properties":{"k":{"const":2}}}`, "", ",2", overlap},
		{`{"required":["k"],"properties":{"k":{"enum":[1@]}}},{"required":["k"],"properties":{"k":{"const":2}}}`, "", ",3", ""},
		{`{"required":["a"],"properties":{"a":{"maximum":@}}},{"required":["b"]}`, "20", "25", overlap}, // {"a":22,"b":0}
		{`{"required":["a"],"properties":{"a":{"maximum":@}},"additionalProperties":false},{"required":["b"]}`, "20", "25", ""},
		{`{"required":["a"],"properties":{@}},{"required":["b"]}`, "", `"c":{"type":"string"}`, ""},
		{`@{"required":["a"]},{"required":["b"]}`, "", `{"required":["c"]},`, ""},
		{`{"minItems":1,"prefixItems":[{"const":1},{"maximum":@}]},{"minItems":1,"prefixItems":[{"const":2}]}`, "20", "25", ""},
		{`{"multipleOf":2},{"multipleOf":3},{"required":["a"],"properties":{"a":{"$ref":"#/properties/x"}}}@`, "", "", ""},
	} {
		with := func(text string) *schema.Document {
			return parse(t, withX(`{"oneOf":[`+strings.Replace(c[0], "@", text, 1)+`]}`))
		}
		wantError(t, c[0]+" with "+c[2], with(c[2]).Extends(with(c[1])), c[3])
	}
}

func TestNoUpdateShutsOutAnEvent(t *testing.T) {
	t.Parallel()
	g, taken := newGenerator(5), 0
	for range rounds(600) {
		before := g.document()
		var tree object
		if err := json.Unmarshal([]byte(before), &tree); err != nil {
			t.Fatal(err)
		}
		g.noNames = true // since a new attribute may shut out events
		g.mutate(tree, pick(g, []string{"properties", "definitions"}))
		g.noNames = false
		old, now := parse(t, before), parse(t, marshal(tree))
		if err := parse(t, before).Extends(old); err != nil {
			t.Fatalf("%s is no update of itself: %v", before, err)
		}
		if now.Extends(old) != nil {
			continue
		}
		taken++
		was, is := schema.Compile(old), schema.Compile(now)
		for range 60 {
			if e := parseEvent(t, marshal(g.object(2))); was.Check(e) == nil && is.Check(e) != nil {
				t.Fatalf("%v is shut out (%v) by the update from\n%s to\n%s", e, is.Check(e), old.JSON, now.JSON)
			}
		}
	}
	if taken < rounds(100) {
		t.Errorf("only %d updates were taken", taken)
	}
}

// mutate adds or removes a keyword somewhere under one of a schema's own.
func (g *generator) mutate(s object, keyword string) {
	var children []any
	switch v := s[keyword].(type) {
	case []any:
		children = v
	case object:
		if children = []any{v}; strings.HasSuffix(keyword, "roperties") && keyword[0] == 'p' || keyword == "definitions" || keyword == "dependentSchemas" {
			children = nil
			for _, key := range slices.Sorted(maps.Keys(v)) {
				children = append(children, v[key])
			}
		}
	}
	if len(children) > 0 && !slices.Contains([]string{"enum", "const", "dependentRequired"}, keyword) {
		if child, _ := pick(g, children).(object); len(child) > 0 {
			g.mutate(child, pick(g, slices.Sorted(maps.Keys(child))))
			return
		}
	}
	if g.defs = 0; s["$schema"] == nil && g.IntN(2) == 0 {
		g.keyword(s, 1)
	} else if s["$schema"] == nil && !strings.HasSuffix(keyword, "imum") {
		delete(s, keyword)
	}
}
