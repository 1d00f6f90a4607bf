package schema_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"unicode"

	"golang.org/x/text/encoding"
	utf "golang.org/x/text/encoding/unicode"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/schema"
)

func parse(t testing.TB, text string) *schema.Document {
	t.Helper()
	d, err := schema.Parse([]byte(text))
	if err != nil {
		t.Fatalf("%.300s: %v", text, err)
	}
	return d
}

func compile(t testing.TB, text string) *schema.Checker {
	t.Helper()
	return schema.Compile(parse(t, text))
}

// wantError wants no error if want is empty.
func wantError(t *testing.T, of string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%.200s: got %v, want %q", of, err, want)
	}
}

// withX is a schema that says something about the attribute x.
func withX(x string) string { return `{"properties":{"x":` + x + `}}` }

func repeat(n int, format string) string {
	var parts []string
	for i := range n {
		parts = append(parts, strings.NewReplacer("@+", fmt.Sprint(i+1), "@", fmt.Sprint(i)).Replace(format))
	}
	return strings.Join(parts, ",")
}

const draft7 = `"$schema":"http://json-schema.org/draft-07/schema#"`

func TestFaultsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"":                                "is empty",
		"{\n\"type\": \"object\",\n}":     "not valid JSON: line 3",
		`{"type":`:                        "not valid JSON",
		`{"type":"object","type":"null"}`: "duplicate",
		"{\"mag\":1}\n{\"mag\":2}":        "weir type infer",
		`[]`:                              "not a JSON object",
		`{"title":4}`:                     `"title" at /title is not valid`,
		`{"$schema":"https://x.test"}`:    "name one draft",
		`{"$ref":"#"}`:                    "loop of references",

		withX(`"string"`):                                   `"x" at /properties/x is not valid`,
		withX(`{"type":"float"}`):                           "must be one of 'array'",
		withX(`{"required":true}`):                          "want array",
		withX(`{"exclusiveMinimum":true}`):                  "want number",
		withX(`{"minLength":-1}`):                           "/properties/x/minLength",
		withX(`{"multipleOf":1e-999999}`):                   "/properties/x/multipleOf",
		withX(`{"$ref":"parse_test.go"}`):                   "not in the schema",
		withX(`{"$ref":"#/$defs/a"}`):                       "does not exist",
		withX(`{"$ref":"#a"}`):                              "not found",
		`{"properties":{"\u001b[2J":{"pattern":"(?<=a)"}}}`: "/properties/\ufffd[2J/pattern has the lookaround",
	} {
		_, err := schema.Parse([]byte(text))
		wantError(t, text, err, want)
	}
}

func chain(n int, link string) string {
	return fmt.Sprintf(`{"$ref":"#/$defs/0","$defs":{%s,"%d":{"type":"object"}}}`, repeat(n, `"@":`+link), n)
}

func TestSchemasAreBounded(t *testing.T) {
	t.Parallel()
	const next = `{"$ref":"#/$defs/@+"}`
	for text, want := range map[string]string{
		`{"title":"` + strings.Repeat("a", schema.MaxSize) + `"}`:                                                                  "over 64 KiB",
		"{" + strings.Repeat(" ", schema.MaxText) + "}":                                                                            "over 64 KiB",
		"{" + strings.Repeat(" ", 2*schema.MaxSize) + "}":                                                                          "",
		strings.Repeat(`{"items":`, 200) + "{}" + strings.Repeat("}", 200):                                                         "nests over",
		`{"properties":{` + repeat(1024, `"a@":{"type":"integer"}`) + `}}`:                                                         "",
		`{` + draft7 + `,"$defs":{` + repeat(500, `"@":{}`) + `},"properties":{` + repeat(500, `"a@":{"$ref":"#/$defs/@"}`) + `}}`: "",
		`{"allOf":[` + repeat(20000, `{}`) + `]}`:                                                                                  "too many parts",
		`{"$defs":{"` + strings.Repeat("a", 30000) + `":{"allOf":[` + repeat(500, `{}`) + `]}}}`:                                   "too many parts",
		`{` + draft7 + `,"enum":[` + repeat(300, `[@]`) + `]}`:                                                                     "over 256 arrays",
		`{"required":[[1],[2]]}`: "arrays or objects",
		chain(500, next):         "a chain of over 100",
		chain(40, `{"properties":{"a":`+next+`,"b":`+next+`}}`):                                "",
		chain(30, `{"anyOf":[{"items":`+next+`},{"additionalProperties":`+next+`},`+next+`]}`): "",
		chain(9, `{"properties":{"a":`+next+`,"`+strings.Repeat("b", 999)+`":`+next+`}}`):      "",
	} {
		d, err := schema.Parse([]byte(text))
		if wantError(t, text, err, want); err == nil {
			wantError(t, text, schema.Compile(d).Check(parseEvent(t, `{"a":{"a":{}}}`)), "")
		}
	}
}

func TestSavedFormsReadTheSame(t *testing.T) {
	const text, want = "{\r\n\t\"title\": \"quake\",\r\n\t\"description\": \"地震 😀\"\r\n}\r\n", `{"title":"quake","description":"地震 😀"}`
	for _, form := range []encoding.Encoding{utf.UTF8, utf.UTF8BOM, utf.UTF16(utf.LittleEndian, utf.UseBOM), utf.UTF16(utf.BigEndian, utf.UseBOM)} {
		saved, _ := form.NewEncoder().String(text)
		if d := parse(t, saved); string(d.JSON) != want || d.Title != "quake" || d.Description != "地震 😀" {
			t.Errorf("%v reads as %s, %q, %q", form, d.JSON, d.Title, d.Description)
		}
	}
}

func TestWhatIsNotCheckedIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		`{"x-owner":{"if":1}}`:              `"x-owner" at /x-owner is kept as an annotation`,
		withX(`{"format":"email"}`):         `/properties/x/format is "email"`,
		withX(`{"maxlength":1}`):            `did you mean "maxLength"?`,
		withX(`{"nullable":true}`):          `without "type"`,
		`{"x":{"type":"number"}}`:           `put an attribute under "properties"`,
		`{` + draft7 + `,"prefixItems":[]}`: "not checked in this draft",
		`{` + draft7 + `,"properties":{"y":{},"x":{"$ref":"#/properties/y","const":1}}}`:  "this draft ignores it",
		`{` + draft7 + `,"properties":{"x":{"format":"uuid","pattern":"o","default":1}}}`: "",
	} {
		if got := parse(t, text).Warnings; len(got) != min(len(want), 1) || !strings.Contains(strings.Join(got, ""), want) {
			t.Errorf("%s gives %q", text, got)
		}
		wantError(t, text, compile(t, text).Check(parseEvent(t, `{"x":"no"}`)), "")
	}
	for _, text := range []string{`{"type":"array"}`, "false"} {
		if got := parse(t, text).Warnings; len(got) != 1 || !strings.Contains(got[0], "accepts no object") {
			t.Errorf("%s gives %q", text, got)
		}
	}
}

func TestContradictionsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		quake: "",
		withX(`{"minimum":1,"maximum":1,"minLength":2,"maxLength":2,"required":["y"],"properties":{"z":false}}`): "",
		withX(`{"items":{"minimum":5,"maximum":1}}`):                                                             `"x[0]" has a minimum of 5`,
		withX(`{"minLength":3,"maxLength":2}`):                                                                   `"x" has a least length of 3`,
		withX(`{"required":["totl"],"properties":{"total":{}},"additionalProperties":false}`):                    `"x.totl" is required, but not allowed`,
	} {
		wantError(t, text, parse(t, text).Contradiction(), want)
	}
}

func TestGeneratorsIdioms(t *testing.T) {
	for _, c := range []struct{ schema, yes, no string }{
		{`{` + draft7 + `,"$ref":"#/definitions/Top","definitions":{"Top":` + withX(`{"type":"string","qt-uri-protocols":["http"]}`) + `}}`, `"a"`, "1"},
		{`{"$defs":{"a/b c":{"id":"A","enum":["a"]}},"properties":{"x":{"allOf":[{"$ref":"#/$defs/a~1b%20c"}],"default":"a"}}}`, `"a"`, `"b"`},
		{`{"properties":{"w":{"$id":"#/properties/w","type":"integer"},"x":{"$ref":"#/properties/w"}}}`, "1.0", "1.5"},
		{withX(`{"anyOf":[{"not":{}},{"type":"integer"},{"type":"number"},{"type":"null"}]}`), "1.5", `"a"`},
		{withX(`{"oneOf":[{"const":"a","title":"A"},{"const":"b","title":"B"}]}`), `"b"`, `"c"`},
		{withX(`{"type":"object","propertyNames":{"type":"string"},"additionalProperties":{"type":"number"}}`), `{"a":1}`, `{"a":"1"}`},
		{withX(`{"type":"array","nullable":true,"uniqueItems":false,"example":[1]}`), "null", "1"},
		{withX(`{"type":"string","nullable":true,"enum":["a"]}`), `"a"`, "null"},
		{withX(`{"minimum":1,"exclusiveMinimum":true,"maxLength":1e30,"examples":{},"deprecated":"soon"}`), `2`, "1"},
		{withX(`{"type":["array","array"],"items":[{"const":1}],"additionalItems":false}`), `[1]`, "[1,1]"},
		{`{"$schema":"http://json-schema.org/draft-04/schema","required":[],"properties":{"y":true,"z":{"enum":[]},"x":{"id":"%","exclusiveMaximum":2,"const":1}}}`, "1", "0"},
		{`{"$schema":"https://spec.openapis.org/oas/3.1/dialect/base","required":["x","x"],"properties":{"y":{"$id":"a"},"x":{"$id":"a","enum":[1,1.0]}}}`, "1", "0"},
		{`{"$defs":{"a\\é <b>":{"const":1,"contentEncoding":64}},"properties":{"x":{"$ref":"#/$defs/a\\é <b>"}}}`, "1", "0"},
		{`{"components":{"n":{"type":"integer","nullable":true}},"properties":{"x":{"$ref":"#/components/n"}}}`, "null", "0.5"},
		{`{"$id":"urn:strict","$ref":"urn:list","$defs":{"item":{"$dynamicAnchor":"item","type":"integer"},"list":{"$id":"urn:list",` +
			`"properties":{"x":{"$dynamicRef":"#item"}},"$defs":{"item":{"$dynamicAnchor":"item"}}}}}`, "1", "0.5"},
	} {
		s := compile(t, c.schema)
		if yes, no := s.Check(parseEvent(t, `{"x":`+c.yes+`}`)), s.Check(parseEvent(t, `{"x":`+c.no+`}`)); yes != nil || no == nil {
			t.Errorf("%s gives %v for %s, and %v for %s", c.schema, yes, c.yes, no, c.no)
		}
	}
}

func TestTheManualsExample(t *testing.T) {
	page, err := os.ReadFile("../../docs/reference/types.md")
	if err != nil {
		t.Fatal(err)
	}
	_, rest, _ := strings.Cut(string(page), "```json\n")
	example, _, _ := strings.Cut(rest, "```")
	s := compile(t, example)
	rows := regexp.MustCompile("(?m)^\\| `(.+)` \\| `(.+)` \\|$").FindAllStringSubmatch(rest, -1)
	for _, row := range rows {
		if row[1][0] == '{' {
			wantError(t, row[1], s.Check(parseEvent(t, row[1])), row[2])
		} else {
			wantError(t, row[1], advise(s, parseFilter(t, row[1])), row[2])
		}
	}
	if len(rows) == 0 {
		t.Error("the manual shows no verdicts")
	}
}

func FuzzParse(f *testing.F) {
	g := newGenerator(3)
	for range 20 {
		f.Add(g.document(), marshal(g.object(2)), "a = 'ab' OR b.c > 1")
	}
	f.Add(withX(`{"type":"string","nullable":true,"pattern":"^[\\s\\u00e9]\\b.{2,3}"}`), `{"x":" a"}`, "X LIKE 'a%'")
	f.Fuzz(func(t *testing.T, text, sample, condition string) {
		printable := func(err error) {
			if err != nil && strings.ContainsFunc(err.Error(), func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
				t.Errorf("%q is not safe to print", err)
			}
		}
		e, _ := event.ParseJSON([]byte(sample))
		for _, strict := range []bool{false, true} {
			wantError(t, sample, compile(t, draft(t, strict, e)).Check(e), "")
		}
		d, err := schema.Parse([]byte(text))
		if printable(err); err != nil {
			return
		}
		again := parse(t, string(d.JSON))
		printable(again.Extends(d))
		printable(again.Refines(d))
		s := compile(t, text)
		if twice := schema.Compile(d, again); (twice.Check(e) == nil) != (s.Check(e) == nil) {
			t.Errorf("inheriting from itself changes the verdict %v", s.Check(e))
		}
		if f, err := filter.Parse(condition); err == nil {
			printable(advise(s, f))
		}
	})
}
