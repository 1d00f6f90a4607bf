package policies

import (
	"slices"
	"strings"
	"testing"
)

const ciRule = `[[enrolment.oidc]]
id = "ci"
issuer = "https://ci.example"
audience = "weir.example"
claims = { repository = "acme/*" }
name = "ci-{repository}"
publish = ["build"]
`

func TestAnOIDCRuleThatLetsAnyoneInIsRefused(t *testing.T) {
	shown := mustParse(t, ciRule).TOML()
	if !slices.Equal(mustParse(t, string(shown)).TOML(), shown) {
		t.Errorf("the rule does not read back from\n%s", shown)
	}
	for _, c := range []struct{ old, with, says string }{
		{`audience = "weir.example"`, "", "no audience"},
		{`claims = { repository = "acme/*" }`, "", "no condition"},
		{`"acme/*"`, `"*"`, "no condition"},
		{`repository = "acme/*"`, `aud = "weir.example"`, "no condition"},
		{`"acme/*"`, `"*/site"`, "its start"},
		{`"acme/*"`, `""`, "its start"},
		{"https:", "http:", "https://"},
		{"ci-{", "ci/{", "no slash"},
		{`publish = ["build"]`, "", "could do nothing"},
		{`id = "ci"`, `id = "ci"` + "\nttl = \"2d\"", "out of range"},
		{"[[", ciRule + "[[", "two rules"},
	} {
		if _, err := Parse("p", []byte(strings.Replace(ciRule, c.old, c.with, 1))); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("with %q for %q: got %v, want %q", c.with, c.old, err, c.says)
		}
	}
}
