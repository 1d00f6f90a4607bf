package event_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/weir-relay/weir/event"
)

// outcomes gives each event's id, and "!" for each fault.
func outcomes(t *testing.T, src io.Reader) string {
	t.Helper()
	var all []string
	for r := event.NewReader(src); ; {
		e, err := r.Read()
		switch _, faulty := errors.AsType[*event.LineError](err); {
		case faulty:
			all = append(all, "!")
		case errors.Is(err, io.EOF):
			return strings.Join(all, " ")
		case err != nil:
			t.Fatal(err)
		default:
			all = append(all, e.Get("id").String())
		}
	}
}

func TestReaderGoesOnAfterAFault(t *testing.T) {
	huge := strings.Repeat(`{"id":0},`+"\n", 500_000)
	for _, c := range []struct{ in, want string }{
		{"  {\"id\":1}\n  {\"id\":nan}\n  {\"id\":3}\n  {\"id\":4}\n", "1 ! 3 4"},
		{"{\"id\":nan}\n    {\"id\":2}\n\t{\"id\":3,\"s\":\"x\n      {\"id\":4}\n{\"id\":5}", "! 2 ! 4 5"},
		{"{\"id\":1,\"l\":[\n{\"id\":2,\"o\":\n{\"id\":3}\n{\"id\":4}", "! ! 3 4"},
		{"{\"id\":1,\"o\":\n  {\"id\":0}\n{\"id\":2}", "! 2"},
		{`{"id":1,"s":"cut{"id":2}{"id":3}` + "\n" + `{"id":4}`, "! 2 3 4"},
		{`{"id":1,"s":"got {"id":0} back"}` + "\n" + `{"id":2}`, "! 2"},
		{`{"id":1,"s":"a {} b` + "\n" + `{"id":2}`, "! 2"},
		{"{\"id\":1,\"s\":\"two\nlines\",\"o\":{\"id\":0}}\n{\"id\":2}", "! 2"},
		{`{'id':1,'l':[{"id":0}]} {"id":2}`, "! 2"},
		{`0},{"id":0}],"o":{"id":0}}` + "\n" + `{"id":2}`, "! 2"},
		{"      \"id\": 0\n    },\n    {\n      \"id\": 0\n    }\n  ]\n}\n{\"id\":2}", "! 2"},
		{"one\ntwo\n{\"id\":3\nfour\n{\"id\":5}\n# {\"id\":0}\nnull {\"id\":6}", "! ! ! ! 5 ! ! 6"},
		{`{"id":1},{"id":2},{"id":3}`, "1 ! 2 ! 3"},
		{`[{"id":1},,{"id":2}]`, "1 ! 2"},
		{"{\"id\":1}\n\x00\x00{\"id\":2}\n\x00\n{\"id\":3}", "1 ! 2 ! 3"},
		{`[{"id":1},null,"x",7,[{"id":0}],{"id":2}]`, "1 ! ! ! ! 2"},
		{`[{"id":1},{"id":2,"l":[1},{"id":3}]`, "1 ! 3"},
		{"[{\"id\":1},{\"id\"\n{\"id\":3}\n{\"id\":4}", "1 ! 3 4"},
		{"[{\"id\":1},{\"id\"\n[{\"id\":3}]", "1 ! 3"},
		{`[{"id":nan},{"id":2},{"id":3}`, "! 2 3 !"},
		{`[{"id":1},{"id":2,"l":[{"id":0},{"id":0}`, "1 !"},
		{"{\"l\":[\n{\"id\":0},\n{\"id\":nan},\n{\"id\":0}\n]}\n{\"id\":2}", "! 2"},
		{"{\"l\":[\n{\"id\":0},\n{\"id\":0},\n{\"id\"", "!"},
		{"[\n{\"l\":[\n{\"id\":0},\n{\"id\":0},\n{\"id\"", "!"},
		{"[{\"l\":[\n" + huge + "{}]},{\"id\":2}]", "! 2"},
		{"{\"l\":[\n" + huge + "{}]}\n{\"id\":2}", "! 2"},
		{`[{"s":"` + strings.Repeat("} {", 3<<19) + `"},{"id":2}]`, "! 2"},
	} {
		if got := outcomes(t, strings.NewReader(c.in)); got != c.want {
			t.Errorf("%.200q: got %.200q, want %q", c.in, got, c.want)
		}
	}
}

// An arrangement is a way to write a sequence of events.
type arrangement struct {
	open, between, end string
	margin, indent     string
	pretty             bool
	cuttable           bool // it shows where an event that was cut short ends
}

var arrangements = []arrangement{
	{between: "\n", cuttable: true},
	{open: "  ", between: "\n  ", cuttable: true},
	{open: "\t", between: "\n\n\t", end: "\n", cuttable: true},
	{between: " "},
	{},
	{open: "[", between: ",", end: "]"},
	{open: "[\n", between: ",\n", end: "\n]", cuttable: true},
	{open: "[\n  ", between: ",\n  ", end: "\n]\n", cuttable: true},
	{between: "\n", indent: "  ", pretty: true, cuttable: true},
	{open: "  ", between: "\n  ", margin: "  ", indent: "\t", pretty: true, cuttable: true},
	{between: "\n", pretty: true},
	{open: "[\n  ", between: ",\n  ", end: "\n]", margin: "  ", indent: "  ", pretty: true, cuttable: true},
	{open: "[", between: ", ", end: "]", indent: "  ", pretty: true},
}

func (l arrangement) write(rng *rand.Rand, id int) string {
	members := []string{`"n":77`, `"s":"plain"`, `"o":{"id":0,"p":{"id":0}}`, `"l":[{"id":0},{"id":0,"m":[[{"id":0}]]}]`, `"q":"} {\"id\":0}, [\\"`, `"e":{}`}
	rng.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	text := fmt.Sprintf(`{"id":%d,%s}`, id, strings.Join(members, ","))
	if !l.pretty {
		return text
	}
	var out bytes.Buffer
	_ = json.Indent(&out, []byte(text), l.margin, l.indent)
	return out.String()
}

var commaBetweenObjects = regexp.MustCompile(`\},(\s*\{)`)

func (l arrangement) damage(rng *rand.Rand, text string) string {
	switch kind := rng.IntN(12); {
	case kind == 0:
		return strings.Replace(text, "77", "nan", 1)
	case kind == 1:
		return strings.Replace(text, `plain"`, "plain", 1)
	case kind == 2:
		return strings.Replace(text, "plain", `say "so" now`, 1)
	case kind == 3:
		return commaBetweenObjects.ReplaceAllString(text, "}$1")
	case kind == 4:
		return strings.Replace(text, `"o":`, `"o" `, 1)
	case kind == 5 && rng.IntN(100) == 0:
		return strings.Replace(text, "plain", strings.Repeat("x", event.MaxSize), 1)
	case kind == 6:
		return strings.Replace(text, `"n"`, `"s"`, 1)
	case kind > 7 && l.cuttable:
		return text[:1+rng.IntN(len(text)-1)]
	default:
		return strings.Replace(text, "77", "77,", 1)
	}
}

// Every whole event is read, each damaged one is one fault, and no object inside one, whose id is 0, gets out.
func TestReaderAccountsForEveryEvent(t *testing.T) {
	failures := 0
	for seed := range uint64(2000) {
		rng := rand.New(rand.NewPCG(seed, 1))
		l := arrangements[int(seed)%len(arrangements)]
		var texts, want []string
		for id := range 1 + rng.IntN(6) {
			text, outcome := l.write(rng, id+1), fmt.Sprint(id+1)
			if rng.IntN(3) == 0 {
				text, outcome = l.damage(rng, text), "!"
			}
			texts, want = append(texts, text), append(want, outcome)
		}
		in := l.open + strings.Join(texts, l.between) + l.end
		if rng.IntN(2) == 0 {
			in = strings.ReplaceAll(in, "\n", "\r\n")
		}
		var src io.Reader = strings.NewReader(in)
		if seed%7 == 0 && len(in) < 10_000 {
			src = iotest.OneByteReader(src)
		}
		if got := outcomes(t, src); !slices.Equal(strings.Fields(got), want) {
			t.Errorf("seed %d: got %s, want %s, from\n%.1500s", seed, got, want, in)
			if failures++; failures == 5 {
				return
			}
		}
	}
}
