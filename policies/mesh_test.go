package policies

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/secretfilters"
)

func TestLink(t *testing.T) {
	known, other := identity.ID{1}, identity.ID{2}
	p := mustParse(t, fmt.Sprintf(`
[mesh]
trust_listings = ["%s"]
[[mesh.link]]
peer = "%[1]s"
privacy = "opaque"
[[mesh.link]]
peer = "depot"
privacy = "exact"
budget = { events = 5 }
`, known))
	p = mustParse(t, string(p.TOML()))
	usual, small := Limit{Events: 1e6, Bytes: 256 << 20}, Limit{Events: 5, Bytes: 256 << 20}
	for _, c := range []struct {
		id     identity.ID
		name   string
		level  secretfilters.Level
		budget Limit
	}{
		{other, "", secretfilters.Hidden, usual},
		{other, "depot", secretfilters.Exact, small},
		{known, "", secretfilters.Opaque, usual},
		{known, "depot", secretfilters.Opaque, small},
	} {
		if level, budget := p.Link(c.id, c.name); level != c.level || budget != c.budget {
			t.Errorf("%v, %q: got %s and %+v", c.id, c.name, level, budget)
		}
	}
	if !slices.Equal(p.Mesh.TrustListings, []identity.ID{known}) {
		t.Errorf("trusts %v", p.Mesh.TrustListings)
	}
}

func TestPrivacy(t *testing.T) {
	p := mustParse(t, `
[mesh]
linger = "2s"
entries = 7
[[type]]
name = "a"
[type.attributes]
x = { type = "int", min = 1, max = 9 }
s = { type = "string", values = ["p", "q"], secret = true }
[[type]]
name = "a.b"
[type.attributes]
x = { secret = true }
s = { type = "string" }
free = { buckets = 8 }
`)
	p = mustParse(t, string(p.TOML()))
	type attributes = map[string]secretfilters.Attribute
	for name, want := range map[string]attributes{
		"*":     {"x": {Secret: true}, "s": {Secret: true}},
		"a":     {"x": {Secret: true, Min: 1, Max: 9}, "s": {Secret: true, Values: 2}},
		"a.c":   {"x": {Min: 1, Max: 9}, "s": {Secret: true, Values: 2}},
		"a.b.c": {"x": {Secret: true, Min: 1, Max: 9}, "s": {Secret: true}, "free": {Buckets: 8}},
		"ab":    {},
	} {
		if got := p.Privacy(secretfilters.Hidden, name); !maps.Equal(got.Attributes, want) || got.Linger != 2*time.Second || got.Entries != 7 {
			t.Errorf("%s: got %+v", name, got)
		}
	}
	if exact := p.Privacy(secretfilters.Exact, "a"); exact.Linger != 0 || !exact.Attributes["x"].Secret {
		t.Errorf("exact is %+v", exact)
	}
	if a := p.Privacy(secretfilters.Hidden, "a"); !a.Equal(p.Privacy(secretfilters.Hidden, "a")) || a.Equal(p.Privacy(secretfilters.Hidden, "a.c")) {
		t.Error("Equal is wrong")
	}
	if got := p.For("a.b").Schema.Attributes; len(got) != 2 || got[1].Name != "x" || got[1].Max.Int() != 9 {
		t.Errorf("secret and buckets changed the schema to %+v", got)
	}
}

func TestMeshErrors(t *testing.T) {
	for text, want := range map[string]string{
		"[mesh]\nprivacy = 'secret'":                               "line 2: mesh.privacy:",
		"[mesh]\naudit_events = 65":                                "line 2: mesh.audit_events:",
		"[mesh]\ntrust_listings = ['depot']":                       "line 2: mesh.trust_listings",
		"[[mesh.link]]\nprivacy = 'exact'":                         "the peer is missing",
		"[[mesh.link]]\npeer = 'a'\n[[mesh.link]]\npeer = 'a'":     "line 4: mesh.link.peer: this peer is given twice",
		"[[mesh.link]]\npeer = 'a'\nbudget.events = -1":            "line 3: mesh.link.budget.events:",
		"[[type]]\nname = 'a'\nattributes.x = { buckets = 3 }":     "use a power of two",
		"[[type]]\nname = 'a'\nattributes.x = {secret=true,min=1}": "the attribute has no type",
	} {
		if _, err := Parse("p", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\n got %v\nwant %s", text, err, want)
		}
	}
}
