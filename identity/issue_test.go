package identity

import (
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestIssue(t *testing.T) {
	parent := issuerClaims("team", "wide *")
	parent.Domain, parent.Roles, parent.Allowance = "Example.ORG.", allRoles, Allowance{Events: 100, Burst: 5}
	team := newIssuer(parent)

	own := claimsFor("Ålice B", "quake: mag >= 4.5", "wide alert")
	own.Roles, own.Invite, own.Allowance = []Role{RoleAdmin}, "spring", Allowance{Events: 9.5, Bytes: 1000}
	own.Expires, own.RenewUntil = epoch.Add(48*time.Hour), epoch.AddDate(1, 0, 0)
	key := public(keyFor("alice"))
	c := must(roots.Verify(must(team.Issue(key, own)).String()))

	var got, want map[string]any
	if err := errors.Join(json.Unmarshal(must(json.Marshal(c)), &got), json.Unmarshal([]byte(`{
		"id": "`+IDOf(key).String()+`", "name": "Ålice B", "domain": "example.org",
		"issuer": "`+team.Credential.ID().String()+`", "issuer_name": "team", "root": "`+IDOf(public(rootKey)).String()+`",
		"roles": ["admin"], "publish": ["quake: mag >= 4.5", "alert"], "subscribe": ["quake: mag >= 4.5", "alert"],
		"wide": true, "rate": 9.5, "burst": 5, "byte_rate": 1000, "byte_burst": 524288, "invite": "spring", "stranger": true, "sponsor": "invite:spring",
		"issued_at": "2026-01-01T00:00:00Z", "expires": "2026-01-01T01:00:00Z", "renew_until": "2027-01-01T00:00:00Z"
	}`), &want)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v\nwant %v", got, err, want)
	}
	if got := c.Sponsors(); !slices.Equal(got, []Sponsor{{team.Credential.ID(), "team", parent.Allowance}}) {
		t.Errorf("sponsors: %v", got)
	}
	if s := c.Signer(); s.ID != c.ID().String() || s.Name != own.Name {
		t.Errorf("signer: %v", s)
	}
	if s := team.Credential.Signer(); s.IssuerID != c.Root().String() || s.IssuerName != "" {
		t.Errorf("signer below the root: %v", s)
	}
	c.Claims().Publish[0].Type = "*"
	if got := c.Claims(); got.Publish[0].Type != "quake" || got.Allowance.Burst != 10 || !got.Expires.Equal(own.Expires) {
		t.Errorf("own claims: %+v", got)
	}
}

func TestIssueRefuses(t *testing.T) {
	parent := issuerClaims("team", "alert", "quake: mag > 5")
	parent.Domain = "example.org"
	team, key := newIssuer(parent), public(keyFor("alice"))
	for cause, change := range map[string]func(*Claims){
		"lacks the admin role":       func(c *Claims) { c.Roles = []Role{RoleAdmin} },
		"not a role":                 func(c *Claims) { c.Roles = []Role{"king"} },
		"may not publish flight":     func(c *Claims) { c.Publish = grants("flight") },
		"may not subscribe to *":     func(c *Claims) { c.Subscribe = grants("*") },
		"no wide grant":              func(c *Claims) { c.Subscribe = grants("wide alert.fire") },
		"shares no event":            func(c *Claims) { c.Publish = grants("quake: mag < 2") },
		"not an event type":          func(c *Claims) { c.Publish = []Grant{{}} },
		"outside its issuer's":       func(c *Claims) { c.Domain = "example.com" },
		"not a domain":               func(c *Claims) { c.Domain = "192.0.2.1" },
		"NaN events":                 func(c *Claims) { c.Allowance.Events = math.NaN() },
		"+Inf bytes":                 func(c *Claims) { c.Allowance.Bytes = math.Inf(1) },
		"-3 events is not a burst":   func(c *Claims) { c.Allowance.Burst = -3 },
		"missing":                    func(c *Claims) { c.Expires = time.Time{} },
		"not after the start":        func(c *Claims) { c.Expires = c.IssuedAt },
		"cannot name an invite":      func(c *Claims) { c.Invite = "a\nb" },
		"sign: credential expired: ": func(c *Claims) { c.IssuedAt, c.Expires = c.Expires, c.Expires.Add(time.Hour) },
	} {
		c := claimsFor("alice", "alert.fire")
		change(&c)
		_, err := team.Issue(key, c)
		wantError(t, err, cause)
	}

	deepest := must(roots.Verify(signChain(issuerClaims("a"), issuerClaims("b"), issuerClaims("c"), issuerClaims("d"))))
	for cause, issuer := range map[string]*Identity{
		"not an issuer":   newIssuer(claimsFor("bob")),
		"no credential":   {Key: rootKey, Credential: team.Credential},
		"has 0 bytes":     {},
		"longest allowed": {Key: keyFor("d"), Credential: deepest},
	} {
		_, err := issuer.Issue(key, claimsFor("alice"))
		wantError(t, err, cause)
	}
	_, err := team.Issue(smallOrderKey, claimsFor("alice"))
	wantError(t, err, "holder's key")
}

func TestNames(t *testing.T) {
	id := IDOf(public(rootKey)).String()
	for want, names := range map[bool][]string{
		true: {"a", "quake feed #2", "気象庁", "example.org", strings.Repeat("é", 64)},
		false: {"", " a", "a ", "a\tb", "a\u202eb", "a\xff", strings.Repeat("a", 65), id, strings.ToUpper(id),
			"192.0.2.1", "192.0.2.0/24", "::1", "fe80::1%eth0", "2001:db8::/32"},
	} {
		for _, name := range names {
			if _, err := IssueFromRoot(rootKey, public(keyFor("alice")), claimsFor(name)); (err == nil) != want {
				t.Errorf("%q: %v", name, err)
			}
		}
	}
}

func TestValidAt(t *testing.T) {
	own := claimsFor("alice")
	own.Expires = epoch.Add(1500 * time.Millisecond)
	c := must(newIssuer(issuerClaims("team")).Issue(public(keyFor("alice")), own))
	for at, want := range map[time.Duration]error{
		-30*time.Second - 1: ErrUntrusted, -30 * time.Second: nil, 2*time.Second - 1: nil, 2 * time.Second: ErrExpired,
	} {
		if err := c.ValidAt(epoch.Add(at)); !errors.Is(err, want) {
			t.Errorf("at %v: got %v, want %v", at, err, want)
		}
	}
	wantError(t, c.ValidAt(epoch.Add(-time.Hour)), "1h0m0s ahead; check the clocks")
	wantError(t, c.ValidAt(epoch.Add(time.Minute)), "2026-01-01T00:00:02Z; ask its issuer")

	own.Expires = epoch.AddDate(1, 0, 0)
	c = must(roots.Verify(signChain(issuerClaims("team"), own)))
	wantError(t, c.ValidAt(epoch.Add(time.Hour)), `its issuer "team"`)
}

func TestID(t *testing.T) {
	id := IDOf(public(rootKey))
	var back ID
	if err := back.UnmarshalText(must(id.MarshalText())); err != nil || back != id {
		t.Errorf("read back %s, %v", back, err)
	}
	text := id.String()
	for _, bad := range []string{"", text[1:], text + "a", text + "\n", strings.ToUpper(text), text[:51] + "b"} {
		_, err := ParseID(bad)
		wantError(t, err, "not an id")
	}
}

func TestParseGrant(t *testing.T) {
	for text, want := range map[string]string{
		"*": "*", " alert.fire ": "alert.fire", "quake:mag > 1 ": "quake: mag > 1", "* : at = '12:30'": "*: at = '12:30'",
	} {
		if got := must(ParseGrant(text)).String(); got != want {
			t.Errorf("%q: got %q", text, got)
		}
	}
	for text, cause := range map[string]string{
		"": "type", "quake: ": "no filter", ": a = 1": "type", "alert.*": "wildcard", "quake mag > 1": "TYPE: FILTER", "quake: mag >": "in the filter",
	} {
		_, err := ParseGrant(text)
		wantError(t, err, cause)
	}
}

func FuzzParseGrant(f *testing.F) {
	f.Add("*")
	f.Add("alert.fire: level IN (1, 2) AND place LIKE 'a:%'")
	f.Fuzz(func(t *testing.T, text string) {
		g, err := ParseGrant(text)
		if err != nil {
			return
		}
		if again, err := ParseGrant(g.String()); err != nil || again.String() != g.String() {
			t.Fatalf("%q came back as %q, %v", g, again, err)
		}
	})
}
