package policies

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestSubtypesShareTheirParentsKeysUnlessTheySetTheirOwn(t *testing.T) {
	p := mustParse(t, `type = [
		{name = "g", key = ["station", "geo.cell"], key_ttl = "1h"},
		{name = "g.shares", retain = "1h"},
		{name = "g.own", key = ["id"]},
		{name = "g.lasting", key_ttl = "0"},
		{name = "g.off", key = []},
	]`)
	for eventType, want := range map[string]struct {
		log, key string
		ttl      time.Duration
	}{
		"g.shares.x": {"=g", "geo.cell station", time.Hour},
		"g.own":      {"=g.own", "id", time.Hour},
		"g.lasting":  {"=g.lasting", "geo.cell station", 0},
		"g.off.x":    {},
		"other":      {},
	} {
		got := p.Retentions().For(ValuesLog(eventType))
		if got != p.For(eventType).Values || got.Type != want.log || strings.Join(got.KeyPaths(), " ") != want.key || got.TTL() != want.ttl {
			t.Errorf("%s has %+v, want %+v", eventType, got, want)
		}
	}
	if shown := mustParse(t, string(p.TOML())); !maps.Equal(shown.Retentions(), p.Retentions()) {
		t.Errorf("the policy is shown as another:\n%s", p.TOML())
	}
}

func TestABadKeyIsExplained(t *testing.T) {
	for line, want := range map[string]string{
		`key = "station"`:                            "a list in square brackets",
		`key = ["a", "b", "c", "d", "e"]`:            "at most 4",
		`key = ["a", "a"]`:                           "twice",
		`key = [""]`:                                 "not an attribute",
		`key = ["a\nb"]`:                             "not an attribute",
		`key = ["$publisher"]`:                       "own attributes",
		`key = ["` + strings.Repeat("a", 201) + `"]`: "200 bytes",
		`key_ttl = "1ms"`:                            "out of range",
	} {
		_, err := Parse("p", []byte("[[type]]\nname = 'g'\n"+line))
		if err == nil || !strings.Contains(err.Error(), "line 3") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
	warnings := mustParse(t, "[[type]]\nname = 'g'\nkey_ttl = '1h'").Warnings()
	if !slices.ContainsFunc(warnings, func(w string) bool { return strings.Contains(w, "no effect without key") }) {
		t.Errorf("the warnings are %q", warnings)
	}
}
