package schema_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/schema"
)

// reference returns another validator's verdicts on a schema.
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
	draft string
	defs  int // that a $ref may name
}

func newGenerator(seed uint64) *generator { return &generator{Rand: rand.New(rand.NewPCG(seed, 2))} }

type (
	object = map[string]any
	raw    = json.RawMessage
)

var (
	keys     = []string{"a", "b", "c", `é"`, ""}
	bounds   = []raw{raw("-1"), raw("0"), raw("0.5"), raw("1"), raw("2.0"), raw("3"), raw("1e30")}
	spelling = []raw{
		raw("-0"), raw("1.0"), raw("1e0"), raw("2.5"), raw("-7"), raw("1e999"), raw("-1e999"), raw("1e-999"), raw("18446744073709551615"),
		raw("1.00000000000000000000001"), raw("0.99999999999999999999999"), raw("1000000000000000000000000000001"),
	}
	texts = []string{
		"", "a", "ab", "abc", "地震", "😀", "a\"b\n", "12", "2026-01-31T09:30:00Z", "2026-01-31t09:30:00.5+01:00",
		"2026-01-31 09:30:00Z", "2026-02-30T09:30:00Z", "1998-12-31T15:59:60-08:00", "1998-12-31T23:58:60Z",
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
	switch g.IntN(8 + 7*min(depth, 1)) {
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
		s["properties"] = g.properties(depth - 1)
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

func TestVerdictsEqualAnotherValidators(t *testing.T) {
	t.Parallel()
	g := newGenerator(1)
	verdicts := map[bool]int{}
	for range rounds(2000) {
		var lineage []*schema.Document
		var others []func(string) error
		for size := 1 + g.IntN(2); len(lineage) < size; {
			text := g.document()
			d, err := schema.Parse([]byte(text))
			if err == nil {
				lineage, others = append(lineage, d), append(others, reference(t, text))
			} else if !strings.Contains(err.Error(), "several branches") && !strings.Contains(err.Error(), "accepts no object") {
				t.Fatalf("%s: %v", text, err)
			}
		}
		s, err := schema.Compile(lineage...)
		if err != nil {
			t.Fatal(err)
		}
		for range 60 {
			text := marshal(g.object(2))
			want := true
			for _, other := range others {
				want = want && other(text) == nil
			}
			if err := s.Check(parseEvent(t, text)); (err == nil) != want {
				t.Fatalf("%s gives %v, but should be valid = %v under\n%s\n%s", text, err, want, lineage[0].JSON, lineage[len(lineage)-1].JSON)
			}
			verdicts[want]++
		}
	}
	if t.Log(verdicts); 4*verdicts[true] < verdicts[false] || 4*verdicts[false] < verdicts[true] {
		t.Errorf("the verdicts are too one-sided to show much: %v", verdicts)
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
