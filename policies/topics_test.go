package policies

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weir-relay/weir/secretfilters"
)

func TestTopics(t *testing.T) {
	p := mustParse(t, `
[[type]]
name = "w"
topic = "w/{station}/{kind}"
key = ["$topic"]
attributes.station = { secret = true }
attributes.kind = { buckets = 4 }
[[type]]
name = "w.sub"
open = true
[[type]]
name = "w.raw"
topic = "w.raw"
`)
	if got := fmt.Sprint(p.For("w.sub.x").Topic, p.For("w.raw").Topic, p.For("x").Topic == nil, p.Templates()); got != "w/{station}/{kind} w.raw true [w/{station}/{kind} w.raw]" {
		t.Errorf("got %s", got)
	}
	hidden := p.Privacy(secretfilters.Hidden, "w").Attributes
	if !hidden["$topic"].Secret || !hidden["$topic[1]"].Secret || hidden["$topic[2]"].Buckets != 4 {
		t.Errorf("topics show what attributes hide: %v", hidden)
	}
	checkRoundTrip(t, p)
	for line, want := range map[string]string{
		`topic = "x/{a}"`: `start it with "w/"`, `topic = "w/+"`: "wildcard", `key = ["$mqtt.expiry"]`: "own attributes",
		`attributes."$topic[1]" = { type = "string" }`: "bind it",
	} {
		if _, err := Parse("test", []byte("[[type]]\nname = 'w'\n"+line)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", line, err)
		}
	}
}
