package schema_test

import (
	"fmt"
	"regexp"
	"strings"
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
	for range rounds(1000) {
		pattern := expression(4)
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
		`a(?!b)`: "lookaround (?!", `(?<=a)b`: "lookaround (?<=", `(a)\1`: `backreference \1`, `(?i)a`: "the flag in (?i",
		`[[:alpha:]]`: "read differently", `[^]`: "read differently", `a{1001}`: "over 1,000", `(a.`: "missing closing ): (a.",
		`a[ab]{30}$`: "too intricate", strings.Repeat(`a{999}`, 20): "too intricate", strings.Repeat("a", 3000): "over 2 KiB",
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
