package schema_test

import (
	"testing"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/schema"
)

func TestSchemaCheck(t *testing.T) {
	attrs := []event.Attribute{
		{Name: "mag", Type: event.TypeFloat, Min: event.Int(-1), Max: event.Float(9.5), Required: true},
		{Name: "geo.zone", Type: event.TypeInt},
		{Name: "net", Type: event.TypeString, Values: []event.Value{event.String("us"), event.String("ak"), event.String("ci")}},
		{Name: "place", Type: event.TypeString, MaxLength: 2},
		{Name: "felt", Type: event.TypeBool},
		{Name: "at", Type: event.TypeTime},
		{Name: "box[1].lat", Type: event.TypeFloat, Max: event.Int(90)},
	}
	both := map[string]string{
		`{"mag":-1,"geo":{"zone":2.0},"net":"us","place":"地震","felt":false,"at":"2026-01-01T00:00:00Z"}`: "",

		`{"mag":9.5,"geo.zone":1e2,"net":"ak","felt":null}`: "",
		`{"geo":{},"mag":1}`:              "",
		`{"net":"us"}`:                    `"mag" is required`,
		`{"mag":null}`:                    `"mag" is required`,
		`{"mag":"4"}`:                     `"mag" is "4", which is not of type float`,
		`{"mag":[4]}`:                     "not of type float",
		`{"mag":{"x":4}}`:                 "not of type float",
		`{"mag":1e999}`:                   "above the maximum",
		`{"mag":-1.01}`:                   "below the minimum of -1",
		`{"mag":10}`:                      "above the maximum of 9.5",
		`{"mag":1,"geo":{"zone":2.5}}`:    "not of type int",
		`{"mag":1,"net":"nc"}`:            `not one of "ak", "ci", "us"`,
		`{"mag":1,"place":"abc"}`:         "longer than 2",
		`{"mag":1,"felt":1}`:              "not of type bool",
		`{"mag":1,"box":[{},{"lat":90}]}`: "",
		`{"mag":1,"box":[{},{"lat":91}]}`: `"box[1].lat" is 91`,
		`{"mag":1,"box[1]":{"lat":91}}`:   `"box[1].lat" is 91`,
		`{"mag":1,"at":"noon"}`:           "not of type time",
	}
	onlyClosed := map[string]string{
		`{"mag":1,"x":null}`:       `"x" is not a declared`,
		`{"mag":1,"x":{"y":1}}`:    `"x" is not a declared`,
		`{"buy now":{},"mag":1}`:   `"buy now" is not a declared`,
		`{"mag":1,"geo":{"x":{}}}`: `"geo.x" is not a declared`,
	}
	for _, closed := range []bool{false, true} {
		s := schema.NewChecker(&event.Schema{Attributes: attrs, Closed: closed})
		for text, want := range both {
			wantError(t, text, s.Check(parseEvent(t, text)), want)
		}
		for text, want := range onlyClosed {
			if !closed {
				want = ""
			}
			wantError(t, text, s.Check(parseEvent(t, text)), want)
		}
	}
	if attrs[2].Values[0].Text() != "us" {
		t.Error("New reordered its caller's values")
	}
}

func TestSchemaRefusesContradictions(t *testing.T) {
	one, two := event.Int(1), event.Int(2)
	for want, a := range map[string]event.Attribute{
		"is unknown":        {Type: "number"},
		"only to numbers":   {Type: event.TypeString, Min: one},
		"not of type int":   {Type: event.TypeInt, Max: event.Float(0.5)},
		"swap them":         {Type: event.TypeInt, Min: two, Max: one},
		"only to strings":   {Type: event.TypeInt, MaxLength: 1},
		"a positive number": {Type: event.TypeString, MaxLength: -1},
		"listed value 2":    {Type: event.TypeInt, Max: one, Values: []event.Value{one, two}},
	} {
		wantError(t, "Validate", schema.ValidateAttribute(a), want)
	}
}
