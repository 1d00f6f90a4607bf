package schema_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/schema"
)

// reference returns the verdicts of the library alone.
func reference(t testing.TB, text string) func(instance string) error {
	t.Helper()
	decode := func(text string) any {
		v, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
	c := jsonschema.NewCompiler()
	c.AssertFormat()
	if err := c.AddResource("urn:schema", decode(text)); err != nil {
		t.Fatal(err)
	}
	s, err := c.Compile("urn:schema")
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return func(instance string) error { return s.Validate(decode(instance)) }
}

// A generator draws from few names and values, so that schemas and events often meet.
type generator struct {
	*rand.Rand
	draft   string
	defs    int  // that a $ref may name
	noNames bool // declare no attribute
}

func newGenerator(seed uint64) *generator {
	return &generator{Rand: rand.New(rand.NewPCG(seed, 2))}
}

type (
	object = map[string]any
	raw    = json.RawMessage
)

var (
	keys     = []string{"a", "b", "c", `é"`, ""}
	bounds   = []raw{raw("-1"), raw("0"), raw("0.5"), raw("1"), raw("2.0"), raw("3"), raw("1e30")}
	spelling = []raw{
		raw("-0"), raw("1.0"), raw("1e0"), raw("2.5"), raw("-7"), raw("1e300"), raw("-1e300"), raw("1e-300"), raw("18446744073709551615"),
	}
	texts = []string{
		"", "a", "ab", "abc", "地震", "😀", "a\"b\n", "12", "2026-01-31T09:30:00Z", "2026-01-31t09:30:00.5+01:00",
		"2026-02-30T09:30:00Z", "1998-12-31T15:59:60-08:00", "1998-12-31T23:58:60Z",
	}
	typeNames = []string{"null", "boolean", "integer", "number", "string", "array", "object"}
	drafts    = []string{"draft-04", "draft-06", "draft-07", "draft/2019-09", "draft/2020-12"}
)

func pick[T any](g *generator, from []T) T { return from[g.IntN(len(from))] }

func several[T any](g *generator, from []T) []T {
	var chosen []T
	for _, i := range g.Perm(len(from))[:1+g.IntN(3)] {
		chosen = append(chosen, from[i])
	}
	return chosen
}

func (g *generator) value(depth int) any {
	switch n := g.IntN(7 + 3*min(depth, 1)); {
	case n == 0:
		return pick(g, []any{nil, true, false})
	case n < 3:
		return pick(g, bounds)
	case n == 3:
		return pick(g, spelling)
	case n < 7:
		return pick(g, texts)
	case n == 7:
		list := []any{}
		for range g.IntN(4) {
			list = append(list, g.value(depth-1))
		}
		return list
	default:
		return g.object(depth - 1)
	}
}

func (g *generator) object(depth int) object {
	o := object{}
	for range g.IntN(4) {
		o[pick(g, keys)] = g.value(depth)
	}
	return o
}

func (g *generator) schema(depth int) any {
	old := g.draft < "draft/"
	if g.IntN(12) == 0 && g.draft != "draft-04" {
		return g.IntN(2) == 0
	}
	s := object{}
	if g.defs > 0 && g.IntN(6) == 0 {
		if s["$ref"] = fmt.Sprint("#/definitions/", g.IntN(g.defs)); old {
			return s
		}
	}
	for range 1 + g.IntN(3) {
		g.keyword(s, depth)
	}
	return s
}

func (g *generator) keyword(s object, depth int) {
	scalars := []any{nil, true, false, "a", "ab", "地震", 0, 1, 2.5, 3}
	switch g.IntN(8 + 11*min(depth, 1)) {
	case 0, 1:
		s["type"] = several(g, typeNames)
	case 2:
		if s["enum"] = several(g, scalars); g.draft != "draft-04" && g.IntN(3) == 0 {
			s["const"] = pick(g, scalars)
		}
	case 3:
		end := pick(g, []string{"inimum", "aximum"})
		if g.draft == "draft-04" {
			s["m"+end], s["exclusiveM"+end] = pick(g, bounds), g.IntN(2) == 0
		} else {
			s[pick(g, []string{"m", "exclusiveM"})+end] = pick(g, bounds)
		}
	case 4:
		s[pick(g, []string{"minLength", "maxLength", "minItems", "maxItems"})] = g.IntN(3)
	case 5:
		s["pattern"] = pick(g, []string{"^a", "b$", `^\d+$`, `^[^a]{2}$`})
	case 6:
		s["format"] = "date-time"
	case 7:
		s["required"] = several(g, keys)[:1]
	case 8:
		s["items"] = g.schema(depth - 1)
	case 9:
		s["additionalProperties"] = pick(g, []any{false, g.schema(depth - 1)})
	case 10, 11:
		if !g.noNames {
			s["properties"] = g.properties(depth - 1)
		}
	case 12, 13, 14, 15:
		g.libraryKeyword(s, depth-1)
	default:
		var branches []any
		for range 1 + g.IntN(3) {
			b := object{"type": pick(g, typeNames)}
			g.keyword(b, depth-1)
			branches = append(branches, pick(g, []any{b, b, object{"enum": several(g, scalars)}, g.schema(depth - 1)}))
		}
		s[pick(g, []string{"allOf", "anyOf", "oneOf"})] = branches
	}
}

// libraryKeyword adds one of those that no shape is sure of.
func (g *generator) libraryKeyword(s object, depth int) {
	switch n := g.IntN(12); {
	case n == 0:
		s[pick(g, []string{"multipleOf", "minProperties", "maxProperties", "minContains", "maxContains"})] = 1 + g.IntN(2)
	case n == 1:
		s["uniqueItems"] = true
	case n == 2:
		s["patternProperties"] = object{pick(g, []string{"^[ab]", "b|c"}): g.schema(depth)}
	case n == 3:
		s["enum"] = []any{[]any{}, object{}, []any{1}, 1}
	case n == 4 && g.draft == "draft/2020-12":
		s["prefixItems"] = []any{g.schema(depth), g.schema(depth)}
	case n == 4:
		s["items"], s["additionalItems"] = []any{g.schema(depth)}, g.schema(depth)
	case n == 5 && !g.noNames:
		s["dependentSchemas"], s["dependentRequired"] = g.properties(depth), object{"a": []string{"b"}}
	case n == 6:
		s["if"], s[pick(g, []string{"then", "else"})] = g.schema(depth), g.schema(depth)
	case n == 7 || g.draft == "draft-04":
		s["not"] = g.schema(depth)
	case n == 8:
		s[pick(g, []string{"contains", "propertyNames"})] = g.schema(depth)
	default:
		s[pick(g, []string{"unevaluatedItems", "unevaluatedProperties", "unevaluatedProperties"})] = pick(g, []any{false, g.schema(depth)})
	}
}

func (g *generator) properties(depth int) object {
	o := object{}
	for _, key := range several(g, keys) {
		o[key] = g.schema(depth)
	}
	return o
}

func (g *generator) document() string {
	g.draft = pick(g, drafts)
	defs := object{}
	for g.defs = 0; g.defs < 2; g.defs++ {
		defs[fmt.Sprint(g.defs)] = g.schema(1)
	}
	root := object{"$schema": "http://json-schema.org/" + g.draft + "/schema", "definitions": defs, "properties": g.properties(2)}
	if g.IntN(3) == 0 {
		g.keyword(root, 2)
	}
	return marshal(root)
}

func marshal(v any) string {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func rounds(full int) int {
	if testing.Short() {
		return full / 10
	}
	return full
}

func TestVerdictsEqualTheLibrarys(t *testing.T) {
	t.Parallel()
	g := newGenerator(1)
	verdicts := map[bool]int{}
	for range rounds(600) {
		var lineage []*schema.Document
		var others []func(string) error
		for size := 1 + g.IntN(2); len(lineage) < size; {
			text := g.document()
			lineage, others = append(lineage, parse(t, text)), append(others, reference(t, text))
		}
		s := schema.Compile(lineage...)
		for range 60 {
			text := marshal(g.object(2))
			want := true
			for _, other := range others {
				want = want && other(text) == nil
			}
			if err := s.Check(parseEvent(t, text)); (err == nil) != want {
				t.Fatalf("%s gives %v, but should be valid = %v under\n%s\n%s", text, err, want, lineage[0].JSON, lineage[len(lineage)-1].JSON)
			}
			if verdicts[want]++; want {
				wantDescribed(t, s, parseEvent(t, text), lineage)
			}
		}
	}
	if t.Log(verdicts); 4*verdicts[true] < verdicts[false] || 4*verdicts[false] < verdicts[true] {
		t.Errorf("the verdicts are too one-sided to show much: %v", verdicts)
	}
}

var closeName = regexp.MustCompile(`no attribute "[^"]*"; did you mean`)

// wantDescribed wants a valid event to lie within the domains, and no advice against a filter that matches it.
func wantDescribed(t *testing.T, s *schema.Checker, e event.Event, lineage []*schema.Document) {
	t.Helper()
	under := fmt.Sprintf("%v under\n%s\n%s", e, lineage[0].JSON, lineage[len(lineage)-1].JSON)
	for _, a := range s.Declared().Attributes {
		v := e.Get(a.Name)
		low, _ := event.Compare(v, a.Min)
		high, _ := event.Compare(v, a.Max)
		equal := func(listed event.Value) bool { order, _ := event.Compare(v, listed); return order == 0 }
		if low < 0 || high > 0 || len(a.Values) > 0 && !slices.ContainsFunc(a.Values, equal) {
			t.Fatalf("the domain %v leaves out %s", a, under)
		}
	}
	for _, path := range []string{"a", "b", "a.b", "b.c.a", "a[0]", "b[1]", "c[0].a", "a.c[1]"} {
		v := e.Get(path)
		if v.Kind() == event.KindNone {
			continue
		}
		literal := v.String()
		if v.Kind() == event.KindString {
			literal = "'" + v.Text() + "'"
		}
		text := path + " = " + literal
		if array, ok := strings.CutSuffix(path, "[1]"); ok {
			text += " AND " + literal + " IN " + array
		}
		// A name that is close to a declared one is refused on purpose.
		if err := advise(s, parseFilter(t, text)); err != nil && !closeName.MatchString(err.Error()) {
			t.Fatalf("%s gives %v, but matches %s", text, err, under)
		}
	}
}

func parseEvent(t testing.TB, text string) event.Event {
	t.Helper()
	e, err := event.ParseJSON([]byte(text))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return e
}
