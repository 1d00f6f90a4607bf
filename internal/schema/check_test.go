package schema_test

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/weir-relay/weir/internal/schema"
)

const quake = `{
	"title": "quake", "type": "object", "required": ["mag"],
	"properties": {
		"mag": {"type": "number", "minimum": -2, "exclusiveMaximum": 10},
		"time": {"type": "string", "format": "date-time"},
		"status": {"enum": ["automatic", "reviewed"]},
		"alert": {"enum": [1, 5, 10]},
		"place": {"type": "string", "nullable": true, "maxLength": 40},
		"felt": {"type": "boolean"},
		"sensor1": {"type": "integer", "exclusiveMinimum": 0, "maximum": 9007199254740991},
		"geo": {"anyOf": [{"$ref": "#/$defs/geo"}, {"type": "null"}]},
		"picks": {"type": "array", "maxItems": 2, "items": {"$ref": "#/$defs/geo"}}
	},
	"$defs": {"geo": {
		"type": "object", "required": ["depth"], "additionalProperties": false,
		"properties": {"depth": {"type": "integer", "exclusiveMinimum": -1, "maximum": 800.5}}
	}}
}`

func TestRefusalsSayWhereAndWhy(t *testing.T) {
	s := compile(t, quake)
	for members, want := range map[string]string{
		`"place":null,"geo":null,"other":{"a":[1]}`: "",

		`"felt":null`:              `"felt" is null, which is not of type boolean`,
		`"place":1`:                "not of type string or null",
		`"status":"draft"`:         `not one of "automatic", "reviewed"`,
		`"time":"2026-01-31"`:      "not a date-time",
		`"sensor1":0`:              "is 0, which is not above 0",
		`"geo":{}`:                 `"geo.depth" is required`,
		`"geo":{"depth":1,"x":1}`:  `"geo.x" is not a declared`,
		`"picks":[{"depth":1},{}]`: `"picks[1].depth" is required`,
		`"picks":[{"depth":1.5}]`:  `"picks[0].depth" is 1.5, which is not of type integer`,
		`"picks":[` + repeat(3, `{"depth":@}`) + `]`: "too many items: 3, and the most is 2",

		// Filters see this as geo.depth, though to JSON Schema it is just another key.
		`"geo.depth":801`: "above the maximum of 800.5",
		`"geo.depth":800`: "",
	} {
		wantError(t, members, s.Check(parseEvent(t, `{"mag":1,`+members+`}`)), want)
	}
}

func TestRefusalsOfTheLibrary(t *testing.T) {
	const shapes = `{"oneOf":[{"properties":{"is":{"const":"point"},"at":{"minItems":2}}},{"properties":{"is":{"const":"line"},"at":{"minItems":4}}}]}`
	for _, c := range [][3]string{
		{shapes, `{"is":"line","at":[1,2]}`, `"x.at" has too few items: 2, and the least is 4`},
		{shapes, `{}`, `"x" is {}, which fits several choices`},
		{`{"anyOf":[{"required":["a"]},{"required":["b"]}]}`, `{}`, `"x.a" is required but missing, and no other choice fits`},
		{`{"items":{"multipleOf":0.1}}`, `[0.3,0.35]`, `"x[1]" is 0.35, which is not a multiple of 0.1`},
		{`{"uniqueItems":true}`, `[{"a":1,"b":2},3,{"b":2.0,"a":1}]`, "repeats an item, at 0 and 2"},
		{`{"enum":[[1],{"a":1}]}`, `[2]`, `"x" is [2], which is not one of the values`},
		{`{"contains":{"const":1}}`, `[2]`, `"x" has too few items that fit "contains"`},
		{`{"not":{"const":1}}`, `1`, `"x" is 1, which is ruled out`},
		{`{"propertyNames":{"maxLength":1}}`, `{"ab":1}`, `"ab" is not an allowed name`},
		{`{"dependentRequired":{"a":["b"]}}`, `{"a":1}`, `"x.b" is required with "a"`},
		{`{"patternProperties":{"^a":{"maximum":1}},"additionalProperties":false}`, `{"a1":2}`, `"x.a1" is 2, which is above the maximum of 1`},
		{`{"patternProperties":{"^a":{}},"additionalProperties":false}`, `{"c":1,"b":2}`, `"x.b" is not a declared attribute`},
		{`{"patternProperties":{"^a":{}},"unevaluatedProperties":false}`, `{"b":2}`, `"x.b" is not a declared attribute`},
		{`{"if":{"minLength":2},"then":{"format":"date-time"}}`, `"noon"`, `"x" is "noon", which is not a date-time`},
		{`{"if":{"minLength":2},"then":{"format":"date-time"}}`, `"2026-03-01T10:00:00.5+0800"`, ""},
		{`{"type":"array","items":{"$ref":"#/properties/x"}}`, `[[],[[1]]]`, `"x[1][0][0]" is 1, which is not of type array`},
		{`{"multipleOf":1e-3,"maximum":1e999999999,"minimum":-122.123456789012345}`, `1e999999999`, ""},
	} {
		wantError(t, c[0], compile(t, withX(c[0])).Check(parseEvent(t, `{"x":`+c[1]+`}`)), c[2])
	}
}

func TestNoNameGetsRoundADeclaration(t *testing.T) {
	s := compile(t, `{"properties":{"at":{"prefixItems":[{"maximum":9}]},"a[0]":{"maximum":9},"even":{"items":{"multipleOf":2}},
		"geo":{"properties":{"tags":{"items":{"maximum":9}}}},
		"links":{"items":{"properties":{"n":{"maximum":9},"b.c":{"maximum":9},"d":{"properties":{"e":{"maximum":9}}}}}}}}`)
	for _, text := range []string{
		`{"at[0]":@}`, `{"a":[@]}`, `{"geo.tags":[@]}`, `{"geo":{"tags[7]":@}}`, `{"links[1].n":@}`, `{"links[1]":{"n":@}}`,
		`{"links":[{"d.e":@}]}`, `{"links":[{"b":{"c":@}}]}`,
	} {
		wantError(t, text, s.Check(parseEvent(t, strings.Replace(text, "@", "9", 1))), "")
		wantError(t, text, s.Check(parseEvent(t, strings.Replace(text, "@", "10", 1))), "above the maximum")
	}
	wantError(t, "a limit for the library", s.Check(parseEvent(t, `{"even[0]":1}`)), "nest it")
}

func TestCheckingIsBoundedAndHasACost(t *testing.T) {
	t.Parallel()
	list := func(n int, item string) string { return "[" + repeat(n, item) + "]" }
	var signs []string // the library gives all of these one hash
	for i := range 4096 {
		signs = append(signs, strings.NewReplacer("0", "-1,", "1", "1,").Replace(fmt.Sprintf("[%012b2]", i)))
	}
	const next, costly = `{"$ref":"#/$defs/@+"}`, "too many steps"
	for _, c := range [][3]string{
		{chain(40, `{"allOf":[`+next+`,`+next+`],"minProperties":1}`), "1", costly},
		{`{"unevaluatedProperties":true,` + chain(40, `{"anyOf":[`+next+`,`+next+`]}`)[1:], "1", costly},
		{withX(`{"items":{"oneOf":[{"$ref":"#/properties/x"},{"$ref":"#/properties/x"}]}}`), strings.Repeat("[", 30) + strings.Repeat("]", 30), costly},
		{withX(`{"items":{"anyOf":` + list(500, `{"multipleOf":@+e300}`) + `}}`), list(100, "1e-300"), costly},
		{withPattern(`a[ab]{900}c`), `"` + strings.Repeat("a", 2000) + `"`, costly},
		{withX(`{"uniqueItems":true}`), "[" + strings.Join(signs, ",") + "]", ""},
		{withX(`{"minContains":0,"contains":false,"items":{"enum":` + list(9000, "@") + `}}`), list(9000, "@"), ""},
	} {
		cost, err := compile(t, c[0]).CheckCost(parseEvent(t, `{"x":`+c[1]+`}`))
		if wantError(t, c[0], err, c[2]); cost < 100 {
			t.Errorf("%.100s costs only %d events", c[0], cost)
		}
	}
	if cost, _ := compile(t, quake).CheckCost(parseEvent(t, sampleQuake)); cost != 0 {
		t.Errorf("a simple schema costs %d more events", cost)
	}
}

func TestChecksMayOverlap(t *testing.T) {
	s := compile(t, withX(`{"items":{"multipleOf":2}}`))
	e := parseEvent(t, `{"x":[`+repeat(200, "@+0")+`]}`)
	want, _ := s.CheckCost(e)
	var all sync.WaitGroup
	for range 16 {
		all.Go(func() {
			if cost, err := s.CheckCost(e); cost != want || err != nil {
				t.Errorf("got %v at a cost of %d, and alone a cost of %d", err, cost, want)
			}
		})
	}
	all.Wait()
}

func TestColumnsFollowTheSchema(t *testing.T) {
	s := compile(t, `{"allOf":[{"properties":{"a.b":{"type":["integer","null"]},"geo":{"properties":{"zip":{"type":"string"}}},
		"mixed":{"type":["string","number"]},"at":{"items":{"type":"number"}}}}]}`)
	const want = "[{int [a.b]} {string [geo zip]} { [mixed]} {float []} { []}]"
	if got := fmt.Sprint(s.Columns([]string{"a.b", "geo.zip", "mixed", "at[1]", "other"})); got != want {
		t.Errorf("got %s", got)
	}
}

func TestDomainsComeThroughReferencesAndTuples(t *testing.T) {
	var got []string
	for _, a := range compile(t, `{"allOf":[{"$ref":"#/$defs/a"},{"properties":{"n":{"maximum":5}}}],"$defs":{"a":{"properties":{
		"n":{"type":"integer","minimum":1},"either":{"oneOf":[{"const":-1},{"type":"number","minimum":0,"maximum":1}]},
		"tags":{"type":"array","items":{"enum":["a","b"]}},
		"at":{"prefixItems":[{"type":"number","minimum":-180,"maximum":180}],"items":{"type":"boolean"}}}}}}`).Declared().Attributes {
		got = append(got, fmt.Sprint(a.Name, " ", a.Min, " ", a.Max))
	}
	if want := "at[0] -180.0 180.0; either -1.0 1.0; n 1 5; tags[0] null null; at null null"; strings.Join(got, "; ") != want {
		t.Errorf("got %s", strings.Join(got, "; "))
	}
}

func TestDomains(t *testing.T) {
	var got []string
	for _, a := range compile(t, quake).Declared().Attributes {
		got = append(got, fmt.Sprint(a.Name, " ", a.Type, " ", a.Min, " ", a.Max, a.Values))
	}
	const want = `alert float null null [1 5 10]; felt bool null null []; geo.depth int 0 800 []; mag float -2.0 9.999999999999998 []; ` +
		`status string null null ["automatic" "reviewed"]; place string null null []; sensor1 int 1 null []; time time null null []`
	if strings.Join(got, "; ") != want {
		t.Errorf("got %s", strings.Join(got, "; "))
	}
	wide := compile(t, `{"properties":{`+repeat(1000, `"a@":{"type":"number"}`)+`,"z":{"type":"boolean"}}}`).Declared().Attributes
	if len(wide) > 128 || wide[0].Name != "z" {
		t.Errorf("a wide schema has %d domains, starting with %s", len(wide), wide[0].Name)
	}
}

func withPattern(pattern string) string { return withX(marshal(object{"pattern": pattern})) }

func matches(t *testing.T, s *schema.Checker, text string) bool {
	return s.Check(parseEvent(t, marshal(object{"x": text}))) == nil
}

func TestPatternsEqualPackageRegexp(t *testing.T) {
	t.Parallel()
	g := newGenerator(4)
	atoms := []string{"a", "b", "é", "k", "[a-c]", "[^a]", `\d`, `\W`, `\pL`, `\b`, `\B`, "^", "$", "[Kk\u212a]", "[Éé]", "()"}
	var expression func(depth int) string
	expression = func(depth int) string {
		if depth == 0 {
			return pick(g, atoms)
		}
		a, b := expression(g.IntN(depth)), expression(depth-1)
		return pick(g, []string{a + b, a + b, "(" + a + "|" + b + ")", "(" + b + ")" + pick(g, []string{"*", "+?", "?", "{2}", "{1,3}"})})
	}
	for range rounds(300) {
		pattern := expression(4)
		if g.IntN(30) == 0 {
			pattern += "|z[yz]{30}$" // which has no table
		}
		s, re := compile(t, withPattern(pattern)), regexp.MustCompile(pattern)
		for range 30 {
			var text string
			for range g.IntN(6) {
				text += pick(g, []string{"a", "a", "b", "c", "é", "É", "K", "\u212a", "1", " ", "\n", "😀"})
			}
			if want := re.MatchString(text); matches(t, s, text) != want {
				t.Fatalf("%q on %q should be %v", pattern, text, want)
			}
		}
	}
}

func TestPatternsAreECMAScripts(t *testing.T) {
	for _, c := range []struct{ pattern, yes, no string }{
		{`^\s+$`, "\v\u00a0\ufeff\u2003", "\u200b"},
		{`^[a\S]+$`, "b\u200b😀", "\u00a0"},
		{`^[^\s]$`, "-", "\u3000"},
		{`^[\s-😀]$`, "-", "\uff21"},
		{`^.$`, "😀", "\r"},
		{`^[.]$`, ".", "a"},
		{`^(?!x-|y)(?=.*[)\d])\w+$`, "x1", "y1"},
		{`a[ab]{30}$`, "a" + strings.Repeat("b", 30), "a" + strings.Repeat("b", 31)},
		{`^\u00e9\u{1F600}\uD83D\uDE00$`, "é😀😀", "é😀"},
		{`^\cJ[\b]$`, "\n\b", "cJb"},
		{`^\\s\.$`, `\s.`, `\ .`},
		{`^(?<year>\d{4})$`, "2026", "2026\n"},
		{`^[a-z]{1,1000}$`, strings.Repeat("a", 1000), strings.Repeat("a", 1001)},
		{`^([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\.)+[a-z]{2,63}$`, "a-b.example", "a-.example"},
	} {
		if s := compile(t, withPattern(c.pattern)); !matches(t, s, c.yes) || matches(t, s, c.no) {
			t.Errorf("%s should match %q and not %q", c.pattern, c.yes, c.no)
		}
	}
	for pattern, want := range map[string]string{
		`a(?!b)`: "lookaround (?!", `(?<=a)b`: "lookaround (?<=", `^(?!a)b|c`: "lookaround", `(a)\1`: `backreference \1`, `(?i)a`: "the flag in (?i",
		`[[:alpha:]]`: "read differently", `[^]`: "read differently", `a{1001}`: "over 1,000", `(a.`: "missing closing ): (a.",
		strings.Repeat(`a{999}`, 20): "too large", strings.Repeat("a", 9000): "over 8 KiB",
	} {
		_, err := schema.Parse([]byte(withPattern(pattern)))
		wantError(t, pattern, err, want)
	}
}

const sampleQuake = `{"mag":4.5,"time":"2026-01-31T09:30:00Z","status":"reviewed","place":"Halcyon Ridge","felt":true,` +
	`"sensor1":7,"geo":{"depth":10},"picks":[{"depth":1},{"depth":2}]}`

func TestCheckDoesNotAllocate(t *testing.T) {
	s, e := compile(t, quake), parseEvent(t, sampleQuake)
	if n := testing.AllocsPerRun(10, func() { wantError(t, "Check", s.Check(e), "") }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkCheck(b *testing.B) {
	for name, c := range map[string][2]string{
		"quake":   {quake, sampleQuake},
		"pattern": {withPattern(`[a-z]{200}\d|a$`), marshal(object{"x": strings.Repeat("a", 250<<10)})},
		"library": {`{"minProperties":1,` + quake[1:], sampleQuake},
		"array":   {withX(`{"items":{"properties":{"a":{"minimum":0}}}}`), `{"x":[` + repeat(20000, `{"a":@}`) + `]}`},
	} {
		b.Run(name, func(b *testing.B) {
			s, e := compile(b, c[0]), parseEvent(b, c[1])
			b.SetBytes(int64(len(e.Bytes())))
			for b.Loop() {
				if err := s.Check(e); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkParse(b *testing.B) {
	for b.Loop() {
		parse(b, quake)
	}
}
