package current

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
)

func parse(t *testing.T, format string, args ...any) event.Event {
	t.Helper()
	e, err := event.ParseJSON(fmt.Appendf(nil, format, args...))
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func keyOf(e event.Event, paths ...string) string {
	key, _ := appendKey(nil, paths, e)
	return string(key)
}

// walk returns the keys that a search visits, and how many steps that takes.
func walk(r keyRange, sorted []string) (visited []string, steps int) {
	for i := 0; i < len(sorted); steps++ {
		if next := r.skip(sorted[i]); next == "" {
			visited, i = append(visited, sorted[i]), i+1
		} else {
			ahead, _ := slices.BinarySearch(sorted, next)
			i = max(i+1, ahead)
		}
	}
	return visited, steps
}

func TestASearchByKeyMissesNoMatch(t *testing.T) {
	values := []string{`-1e300`, `-2`, `-0.0`, `0`, `1`, `1.0`, `1.5`, `9007199254740993`, `true`, `false`, `""`, `"\u0000"`, `"a"`, `"a\u0000"`, `"a\u0000\u0001"`, `"ab"`, `"b"`, `"é"`, `"1"`}
	literals := []string{`-2`, `0`, `1`, `1.5`, `9007199254740992`, `9007199254740993`, `''`, `'a'`, `'ab'`, `'é'`, `'1'`}
	var events []event.Event
	var keys []string
	for _, a := range values {
		for _, b := range values {
			events = append(events, parse(t, `{"a": %s, "b": %s, "c": 1}`, a, b))
			keys = append(keys, keyOf(events[len(events)-1], "a", "b"))
		}
	}
	slices.Sort(keys)
	rng := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[rng.IntN(len(from))] }
	var condition func(depth int) string
	condition = func(depth int) string {
		name := pick("a", "b", "c")
		if depth > 0 {
			return pick("", "", "NOT ") + "(" + condition(rng.IntN(depth)) + pick(" AND ", " OR ") + condition(rng.IntN(depth)) + ")"
		}
		compared := name + pick(" = ", " < ", " >= ", " <> ") + pick(literals...)
		return pick(compared, compared, compared, name+" LIKE 'a%'", name+" = TRUE", name+" IN ('a', 'b')", name+" IN (0, 1)", name+" IS NULL", name+" ILIKE 'A'")
	}
	matches := 0
	for range 500 {
		f, err := filter.Parse(condition(rng.IntN(4)))
		if err != nil {
			t.Fatal(err)
		}
		visited, _ := walk(rangeOf(f, []string{"a", "b"}), keys)
		for _, e := range events {
			if !f.Match(e, nil) {
				continue
			}
			matches++
			if _, found := slices.BinarySearch(visited, keyOf(e, "a", "b")); !found {
				t.Fatalf("%s misses %s", f, e)
			}
		}
	}
	if matches < 1000 {
		t.Errorf("only %d events matched", matches)
	}
}

func TestASearchByKeyLooksAtLittleElse(t *testing.T) {
	var keys []string
	for n := range 20_000 {
		keys = append(keys, keyOf(parse(t, `{"region": %d, "station": "s%05d"}`, n%4, n), "region", "station"))
	}
	slices.Sort(keys)
	for text, want := range map[string]int{
		"station IN ('s00007', 's12345') AND level > 2":                          2,
		"station LIKE 's0001%'":                                                  10,
		"region = 1 AND station BETWEEN 's00100' AND 's00139'":                   10,
		"region = 0 AND station = 's00004' OR region = 1 AND station = 's19997'": 2,
	} {
		f, err := filter.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		if visited, steps := walk(rangeOf(f, []string{"region", "station"}), keys); len(visited) != want || steps > 30 {
			t.Errorf("%s visits %d keys in %d steps, want %d", text, len(visited), steps, want)
		}
	}
}

func TestKeysAreEqualAsFiltersCompareThem(t *testing.T) {
	key := func(a, b string) string { return keyOf(parse(t, `{"a": %s, "b": %s}`, a, b), "a", "b") }
	if key("1", "0") != key("1.0", "-0e3") || key("1", "0") == key(`"1"`, "0") || key(`"x"`, `"y"`) == key(`"xy"`, `""`) {
		t.Error("keys are joined or parted wrongly")
	}
	for _, text := range []string{`{}`, `{"a": null}`, `{"a": [1]}`, `{"a": "` + strings.Repeat("x", maxKeySize) + `"}`} {
		if _, r := appendKey(nil, []string{"a"}, parse(t, "%s", text)); r == nil {
			t.Errorf("%.20s has a key", text)
		}
	}
}

func TestClearingATopicIsABareKey(t *testing.T) {
	for text, want := range map[string]bool{
		`{"$topic":"w/17","station":17}`:                      true,
		`{"$topic":"w/17/cheap watches","station":17}`:        false,
		`{"$topic":"w/17","station":17,"cheap watches":"17"}`: false,
		`{"$topic":"w/17","station":17,"a":"watches"}`:        false,
	} {
		if IsBareKey(parse(t, "%s", text), []string{"station"}) != want {
			t.Errorf("that %s is bare should be %v", text, want)
		}
	}
	if !IsBareKey(parse(t, `{"$topic":"w/my room","room":"my room"}`), []string{"$topic"}) {
		t.Error("a bound level makes a deletion more than its key")
	}
}

func TestABareKeyHasNoRoomForText(t *testing.T) {
	paths := []string{"at.station", "n"}
	bare := parse(t, `{"n": 1.0, "at": {"station": "north"}}`)
	padded, _ := bare.WithPayload([]byte("cheap watches tonight at bargain.example"))
	if !IsBareKey(bare, paths) {
		t.Errorf("%s is not bare", bare)
	}
	for _, e := range []event.Event{padded, parse(t, `{"n": 1, "at": {"station": "x"}, "a": 1}`), parse(t, `{"n": 1, "at": {"station": "x"}, "cheap watches tonight at bargain.example": {}}`)} {
		if IsBareKey(e, paths) {
			t.Errorf("%s is bare", e)
		}
	}
}
