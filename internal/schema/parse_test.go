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
	s, err := schema.Compile(parse(t, text))
	if err != nil {
		t.Fatal(err)
	}
	return s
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
		"":                                     "is empty",
		"{\n\"type\": \"object\",\n}":          "not valid JSON: line 3",
		`{"type":`:                             "not valid JSON",
		`{"type":"object","type":"null"}`:      "duplicate",
		"{\"mag\":1}\n{\"mag\":2}":             "weir type infer",
		`[]`:                                   "not a JSON object",
		`{"type":"array"}`:                     "accepts no object",
		`{"mag":{"type":"number"}}`:            `"mag" at /mag is not a keyword; put an attribute under "properties"`,
		`{"title":4}`:                          "give it a string",
		`{"$schema":"https://x.test"}`:         "name one draft",
		`{"properties":{"a/b~":{"if":{}}}}`:    `"if" at /properties/a~1b~0/if is not supported`,
		`{"$defs":{"unused":{"not":{"a":1}}}}`: "/$defs/unused/not is not supported",

		withX(`"string"`):                          "is not a schema",
		withX(`{"maxlength":1}`):                   `did you mean "maxLength"?`,
		withX(`{"type":"float"}`):                  `unknown value "float"`,
		withX(`{"type":["string",null]}`):          "in quotes",
		withX(`{"required":true}`):                 "a list of names",
		withX(`{"minimum":"1"}`):                   "give it a number",
		withX(`{"exclusiveMinimum":true}`):         "no minimum beside it",
		withX(`{"minLength":-1}`):                  "not a count",
		withX(`{"maxItems":1.5}`):                  "not a count",
		withX(`{"items":[{}]}`):                    "tuples",
		withX(`{"enum":[[1]]}`):                    "an array or an object",
		withX(`{"uniqueItems":true}`):              "is not supported",
		withX(`{"propertyNames":{"maxLength":1}}`): "is not supported",
		withX(`{"nullable":true}`):                 `without "type"`,
		withX(`{"anyOf":[]}`):                      "one or more",
		withX(`{"$ref":"other.json#/a"}`):          "not a pointer into this file",
		withX(`{"$ref":"#/$defs/a"}`):              "does not exist",
		withX(`{"$ref":"#"}`):                      "recursive",
		withX(`{"$id":"a.json","$ref":"#/a"}`):     "changes where a $ref",

		withX(`{"oneOf":[{"type":"object","required":["a"]},{"type":"object","required":["b"]}]}`): "several branches for values of type object",
		`{` + draft7 + `,"definitions":{"a":{}},"$ref":"#/definitions/a","required":["x"]}`:        "this draft ignores it",
	} {
		_, err := schema.Parse([]byte(text))
		wantError(t, text, err, want)
	}
}

func TestEveryFaultIsNamedAtOnce(t *testing.T) {
	_, err := schema.Parse([]byte(`{"if":{},"properties":{` + repeat(5, `"a@":{"multipleOf":2}`) + `,"\u001b[2J":{"pattern":"(?=a)"}}}`))
	for _, want := range []string{`"if" at /if`, "/properties/a2/multipleOf and 2 more places", "/properties/\ufffd[2J/pattern has the lookaround"} {
		wantError(t, "Parse", err, want)
	}
}

func TestSchemasAreBounded(t *testing.T) {
	chain := func(n int, link string) string {
		return fmt.Sprintf(`{"$ref":"#/$defs/0","$defs":{%s,"%d":{"type":"object"}}}`, repeat(n, `"@":`+link), n)
	}
	const next = `{"$ref":"#/$defs/@+"}`
	for text, want := range map[string]string{
		`{"title":"` + strings.Repeat("a", schema.MaxSize) + `"}`:          "over 64 KiB",
		"{" + strings.Repeat(" ", schema.MaxText) + "}":                    "over 64 KiB",
		"{" + strings.Repeat(" ", 2*schema.MaxSize) + "}":                  "",
		strings.Repeat(`{"items":`, 200) + "{}" + strings.Repeat("}", 200): "nests over",
		`{"properties":{` + repeat(1024, `"a@":{"type":"integer"}`) + `}}`: "",
		withX(`{"allOf":[` + repeat(5, `{"pattern":"@"}`) + `]}`):          "over 4 patterns",
		chain(500, next): "in a chain",
		chain(40, `{"properties":{"a":`+next+`,"b":`+next+`}}`):                                "too large once",
		chain(8, `{"properties":{"a":`+next+`,"b":`+next+`}}`):                                 "",
		chain(30, `{"allOf":[{"items":`+next+`},{"additionalProperties":`+next+`},`+next+`]}`): "too large once",
		chain(9, `{"properties":{"a":`+next+`,"`+strings.Repeat("b", 999)+`":`+next+`}}`):      "too large once",
	} {
		_, err := schema.Parse([]byte(text))
		wantError(t, text, err, want)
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
	text := `{"x-owner":{"if":1},"properties":{"x":{"format":"email"},"y":{"format":"date-time","default":1},"z":{"format":"uuid","pattern":"-"}}}`
	got := parse(t, text).Unchecked
	if len(got) != 2 || !strings.Contains(got[0], "/x-owner") || !strings.Contains(got[1], `/properties/x/format is "email"`) {
		t.Errorf("got %q", got)
	}
	wantError(t, "no email", compile(t, text).Check(parseEvent(t, `{"x":"no"}`)), "")
}

func TestContradictionsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		quake: "",
		withX(`{"minimum":1,"maximum":1,"minLength":2,"maxLength":2,"required":["y"],"properties":{"z":false}}`): "",
		withX(`{"items":{"minimum":5,"maximum":1}}`):                                                             `"x[]" has a minimum of 5`,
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
	} {
		s := compile(t, c.schema)
		if yes, no := s.Check(parseEvent(t, `{"x":`+c.yes+`}`)), s.Check(parseEvent(t, `{"x":`+c.no+`}`)); yes != nil || no == nil {
			t.Errorf("%s gives %v for %s, and %v for %s", c.schema, yes, c.yes, no, c.no)
		}
	}
}

func TestTheManualsExample(t *testing.T) {
	page, err := os.ReadFile("../../docs/schemas.md")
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
		wantError(t, "Extends itself", again.Extends(d), "")
		printable(again.Refines(d))
		s := compile(t, text)
		if twice, err := schema.Compile(d, again); err == nil && (twice.Check(e) == nil) != (s.Check(e) == nil) {
			t.Errorf("inheriting from itself changes the verdict %v", s.Check(e))
		}
		if f, err := filter.Parse(condition); err == nil {
			printable(advise(s, f))
		}
	})
}
