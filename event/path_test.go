package event_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/weir-relay/weir/event"
)

func TestPathsIntoArrays(t *testing.T) {
	for _, c := range []struct{ event, path, want string }{
		{`{"tags":["rain","wind"]}`, "tags[1]", `"wind"`},
		{`{"tags":["rain"]}`, "tags[1]", "null"},
		{`{"tags":["rain"]}`, "tags", "null"},
		{`{"tags":"rain"}`, "tags[0]", "null"},
		{`{"tags":["rain"]}`, "tags[00]", "null"},
		{`{"tags":["rain"]}`, "tags[99999999999999999999]", "null"},
		{`{"geometry":{"coordinates":[-122.5, 37.75]}}`, "geometry.coordinates[1]", "37.75"},
		{`{"ring":[[1,2],[3,4]]}`, "ring[1][0]", "3"},
		{`{"links":[{"href":"a,]}\"","rel":"canonical"}]}`, "links[0].rel", `"canonical"`},
		{`{"links":[{"a":{"b":[true]}}]}`, "links[0].a.b[0]", "true"},
		{`{"links":[{"a.b":1,"a":{"c":2}}]}`, "links[0].a.b", "1"},
		{`{"depth [km]":7}`, "depth [km]", "7"},
		{`{"a[0]":1}`, "a[0]", "1"},
		{`{"a":[2],"a[km]":1}`, "a[km]", "1"},
		// A member's name cannot pose as an element that is there, or hide that it is not.
		{`{"a[0]":1,"a":[2]}`, "a[0]", "2"},
		{`{"a":[2],"a[0]":1}`, "a[0]", "2"},
		{`{"a[0]":1,"a":[]}`, "a[0]", "null"},
		{`{"links":[{"a.b":1,"a":{"b":2}}]}`, "links[0].a.b", "2"},
	} {
		e, err := event.ParseJSON([]byte(c.event))
		if got := e.Get(c.path).String(); err != nil || got != c.want {
			t.Errorf("%s of %s is %s (%v), want %s", c.path, c.event, got, err, c.want)
		}
	}
}

func TestEveryScalarIsFoundByItsPath(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	scalars := []event.Value{{}, event.Bool(true), event.Bool(false), event.Int(-7), event.Float(2.5),
		event.String(""), event.String(`a"],}\`), event.String("é\n<")}
	var want map[string]event.Value
	var build func(path string, depth int) json.RawMessage
	build = func(path string, depth int) (text json.RawMessage) {
		switch kind := r.IntN(3); {
		case depth > 0 && kind == 0:
			list := make([]json.RawMessage, r.IntN(4))
			for i := range list {
				list[i] = build(fmt.Sprintf("%s[%d]", path, i), depth-1)
			}
			want[fmt.Sprintf("%s[%d]", path, len(list))] = event.Value{}
			text, _ = json.Marshal(list)
		case depth > 0 && kind == 1:
			object := map[string]json.RawMessage{}
			for _, key := range []string{"k", "ke", `"y:`}[:r.IntN(4)] {
				object[key] = build(path+"."+key, depth-1)
			}
			text, _ = json.Marshal(object)
		default:
			want[path] = scalars[r.IntN(len(scalars))]
			text = json.RawMessage(want[path].String())
		}
		return text
	}
	for range 2000 {
		want = map[string]event.Value{}
		e, err := event.ParseJSON(fmt.Appendf(nil, `{"a":%s}`, build("a", 4)))
		if err != nil {
			t.Fatal(err)
		}
		for path, v := range want {
			if got := e.Get(path); got != v {
				t.Fatalf("%s of %s is %s, want %s", path, e, got, v)
			}
		}
	}
}
