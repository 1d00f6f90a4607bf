package schema_test

import (
	"strings"
	"testing"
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

		{`["mag"]`, `["mag", "felt"]`, `"felt" has become required`},
		{`["mag"]`, `[]`, `"mag" is no longer required`},
		{`"felt":`, `"Felt":`, `"felt" has been removed`},
		{`"boolean"`, `"string"`, `"felt" has changed its type`},
		{`[1, 5, 10]`, `[1, 5, 10, 20]`, "its enum"},
		{`"minimum": -2`, `"exclusiveMinimum": -2`, "its minimum"},
		{`800.5`, `900`, `"geo.depth" has changed its maximum`},
		{`"maxLength": 40`, `"maxLength": 39`, "maxLength"},
		{`"maxLength": 40`, `"maxLength": 40, "pattern": "a"`, "its pattern"},
		{`"maxItems": 2,`, ``, "maxItems"},
		{`"date-time"`, `"date"`, "its format"},
		{`"additionalProperties": false,`, ``, `"geo" has changed its additionalProperties`},
		{`"title": "quake"`, `"additionalProperties": {"type": "string"}`, `"*" has changed its type`},
		{`"items": {"$ref": "#/$defs/geo"}`, `"items": {}`, `"picks[]" has changed its type`},
	} {
		if !strings.Contains(quake, c[0]) {
			t.Fatalf("the schema has no %s", c[0])
		}
		wantError(t, c[1], parse(t, strings.Replace(quake, c[0], c[1], 1)).Extends(old), c[2])
	}
}
