package schema_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/schema"
)

func parseFilter(t testing.TB, text string) *filter.Filter {
	t.Helper()
	f, err := filter.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestAdvise(t *testing.T) {
	open, closed := compile(t, quake), compile(t, `{"additionalProperties":false,`+quake[1:])
	for text, want := range map[string]string{
		"": "",
		"mag BETWEEN 1 AND 4.5 AND felt AND place LIKE 'a!%' ESCAPE '!' AND geo.depth IS NOT NULL":  "",
		"time > TIMESTAMP '2026-01-31T09:30:00Z' AND status > 'b' AND status IN BUCKET 1 OF 4":      "",
		"status NOT IN ('automatic', 'reviewed') AND alert = 5.0 AND $publisher = 'us' AND 1 < mag": "",

		"mga > 1":                `no attribute "mga"; did you mean "mag"?`,
		"mag > 1 OR NOT (Felt)":  `did you mean "felt"?`,
		"TRUE OR stauts IS NULL": `did you mean "status"?`,
		"geo_depth > 1":          `did you mean "geo.depth"?`,
		"depth > 1":              `did you mean "geo.depth"?`,
		"geo.zone = 1":           `no attribute "geo.zone"; use "alert", "felt"`,
		"geo = 1":                `an object, which filters take as missing; did you mean "geo.depth"?`,
		"picks IS NULL":          "of type array",
		"picks.depth = 1":        `inside an array; did you mean "picks[0].depth"?`,
		"'4.5' < mag":            "did you mean 4.5, without quotes?",
		"place = 12":             "did you mean '12', in quotes?",
		"felt = 'Yes'":           "did you mean TRUE?",
		"felt = 0":               "did you mean FALSE?",
		"mag":                    "cannot be compared with TRUE",
		"mag LIKE '4%'":          "only to strings",
		"time > 1700000000":      "TIMESTAMP '",
		"status <> 'Reviewd'":    "did you mean 'reviewed'?",
		"status = 'auto'":        "did you mean 'automatic'?",
		"alert IN (1, 9)":        "never 9, only 1, 5 or 10; did you mean 10?",
		"status = 'a\x1b[2J'":    "'a\ufffd[2J'",
	} {
		wantError(t, text, advise(open, parseFilter(t, text)), want)
		wantError(t, text, advise(closed, parseFilter(t, text)), want)
	}
	for text, want := range map[string]string{
		"tsunami":       `no attribute "tsunami"; use`,
		"tag = 'a'":     `no attribute "tag"; use`,
		"sensor2 = 1":   `no attribute "sensor2"`,
		"magnitude > 1": `did you mean "mag"?`,
	} {
		wantError(t, text, advise(open, parseFilter(t, text)), "")
		wantError(t, text, advise(closed, parseFilter(t, text)), want)
	}
	wantError(t, "no schema", advise(nil, parseFilter(t, "a")), "")
}

func TestAdviseOnArraysAndChoices(t *testing.T) {
	s := compile(t, `{"unevaluatedProperties":false,"allOf":[{"properties":{
		"tags":{"type":"array","items":{"enum":["rain","wind"]}},"station":{"type":"string"},"mag":{"type":"number"},
		"at":{"type":"array","prefixItems":[{"type":"number"},{"type":"string"}],"items":false},
		"links":{"type":"array","items":{"type":"object","properties":{"rel":{"type":"string"}}}},
		"labels":{"additionalProperties":false,"properties":{"x_a":{}},"patternProperties":{"^x-":{}}},
		"tree":{"$ref":"#/$defs/tree"}}}],
		"oneOf":[{"properties":{"kind":{"const":"a"},"temp":{"type":"number"}}},{"properties":{"kind":{"const":1},"temps":{}}}],
		"if":{"required":["mag"]},"then":{"properties":{"depth":{"type":"number"}}},
		"$defs":{"tree":{"additionalProperties":false,"properties":{"leaf":{},"next":{"$ref":"#/$defs/tree"}}}}}`)
	for text, want := range map[string]string{
		"tags[0] = 'rain' AND 'wind' IN tags AND links[3].rel ILIKE 'C%' AND station = $publisher AND at[0] > 1 AND 'a' IN at": "",
		`kind IN ('a', 1) AND temp > 1 AND temps = 'b' AND depth > 1 AND "labels.x-a" = 1 AND tree.next.next.leaf = 1`:         "",

		"tags = 'rain'":      `"tags" is an array; did you mean 'rain' IN tags?`,
		"'rian' IN tags":     `did you mean 'rain'?`,
		"tags[2] = 'snow'":   `"tags[2]" is never 'snow'`,
		"'rain' IN tgas":     `did you mean "tags"?`,
		"'a' IN station":     "has no elements",
		"station[0] = 'a'":   "has no elements",
		"links[3].rle = 'a'": `did you mean "links[3].rel"?`,
		"at[1] > 1":          "of type string",
		"at[2] > 1":          "never has an element [2]",
		"mag ILIKE 'a'":      "only to strings",
		"mag = $publisher":   "only to strings",
		"kind = 'b'":         "only 'a'",
		"tsunami":            `no attribute "tsunami"; use`,
	} {
		wantError(t, text, advise(s, parseFilter(t, text)), want)
	}
}

func advise(s *schema.Checker, f *filter.Filter) error {
	return schema.Advise(f, slices.Values([]*schema.Checker{s}))
}

func TestSubtypesShareTheWorkOfAdvice(t *testing.T) {
	narrow := `{"properties":{` + repeat(20, `"attribute_@":{}`) + `,"mag":{"type":"number"}}}`
	wide := `{"properties":{` + repeat(1023, `"attribute_@":{}`) + `,"mag":{"type":"number"}}}`
	for _, c := range []struct {
		schema, filter, want string
		most                 int
	}{
		{narrow, "mag > 1", "", 1},
		{narrow, "mga > 1", `did you mean "mag"`, 256},
		{wide, "mga > 1", "", 70},
		{narrow, "mag IN (" + strings.Repeat("1,", 32000) + "'1')", "", 10},
	} {
		s, asked := compile(t, c.schema), 0
		wantError(t, c.filter, schema.Advise(parseFilter(t, c.filter), func(yield func(*schema.Checker) bool) {
			for more := true; more && asked < 256; more = yield(s) {
				asked++
			}
		}), c.want)
		if asked > c.most {
			t.Errorf("%.20s was tried against %d schemas", c.filter, asked)
		}
	}
}

func TestAdviseOnAPolicysAttributes(t *testing.T) {
	s := schema.NewChecker(&event.Schema{Closed: true, Attributes: []event.Attribute{
		{Name: "geo.zone", Type: event.TypeInt}, {Name: "origin", Type: event.TypeString, Values: []event.Value{event.String("JFK"), event.String("EWR")}},
	}})
	for text, want := range map[string]string{
		"geo.zone = 1 AND origin = 'EWR'": "", "geo.zone = '1'": "without quotes", "origin = 'jfk'": "mean 'JFK'?", "x = 1": `use "geo.zone" or "origin"`,
	} {
		wantError(t, text, advise(s, parseFilter(t, text)), want)
	}
}

func BenchmarkAdvise(b *testing.B) {
	wide := `{"properties":{` + repeat(1023, `"the_attribute_number_@":{"type":"number"}`) + `,"x":{"enum":[` + repeat(2000, "@") + `]}}}`
	for name, c := range map[string][2]string{
		"quake":      {quake, "mag > 4.5 AND status = 'reviewed'"},
		"undeclared": {wide, "TRUE OR " + strings.ReplaceAll(repeat(1900, "TRUE OR an_unrelated_name_@"), ",", " OR ")},
		"values":     {wide, "x IN (" + strings.Repeat("1,", 32000) + "2)"},
	} {
		b.Run(name, func(b *testing.B) {
			s, f := compile(b, c[0]), parseFilter(b, c[1])
			for b.Loop() {
				if err := advise(s, f); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
