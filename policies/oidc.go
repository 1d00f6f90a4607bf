package policies

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

const maxOIDCRules = 256

// An OIDCRule gives a short-lived credential to whoever has a provider's token with certain claims.
type OIDCRule struct {
	// Up to 41 of a-z, 0-9, `-` and `_`. The jobs are strangers with the sponsor `invite:oidc-ID`.
	ID       string `toml:"id"`
	Issuer   string `toml:"issuer"`   // The tokens' exact `iss`: an HTTPS URL, unless on loopback or with `keys_file`.
	Audience string `toml:"audience"` // What `aud` must hold. Choose one that no other service accepts.
	// Values that the token must all have, as strings. An array matches by any item, and a nested claim's name has slashes. A last `*`
	// matches any ending, so put it after a separator: `acme*` also matches `acme-evil/site`.
	Claims map[string]string `toml:"claims"`
	CAFile string            `toml:"ca_file,omitempty"` // PEM certificates to trust for the provider, instead of the system's.
	// The provider's JWK set, if it cannot be fetched. Fetched keys are refreshed after 10 minutes, and serve for 24 hours while the
	// provider is down.
	KeysFile string `toml:"keys_file,omitempty"`

	// The jobs' name, by default the id. `{CLAIM}` stands for that claim, with `:` for `/`. Jobs with one name are one party. Past
	// 20,000 live names, new ones must wait.
	Name      string   `toml:"name,omitempty"`
	Publish   []string `toml:"publish,omitempty"`   // Grants to publish.
	Subscribe []string `toml:"subscribe,omitempty"` // Grants to subscribe.
	Wide      bool     `toml:"wide"`                // The grants are wide.
	Rate      float64  `toml:"rate"`                // Events a second for each job.
	TTL       Duration `toml:"ttl"`                 // The life of a credential. Only a valid token gets another.
}

var (
	ruleID      = regexp.MustCompile(`^[a-z0-9_-]{1,41}$`)
	claimInName = regexp.MustCompile(`\{[^{}]+\}`)
	// commonClaims say nothing of whose token it is.
	commonClaims = []string{"iss", "aud", "exp", "iat", "nbf"}
)

// Admits reports whether a token's claims, each with all its values, meet the rule.
func (r *OIDCRule) Admits(claims map[string][]string) bool {
	for name, want := range r.Claims {
		prefix, open := strings.CutSuffix(want, "*")
		if !slices.ContainsFunc(claims[name], func(value string) bool { return value == want || open && strings.HasPrefix(value, prefix) }) {
			return false
		}
	}
	return slices.Equal(claims["iss"], []string{r.Issuer}) && slices.Contains(claims["aud"], r.Audience)
}

// FixedName returns the name up to its first claim, and whether that is all of it.
func (r *OIDCRule) FixedName() (start string, whole bool) {
	start, _, more := strings.Cut(cmp.Or(r.Name, r.ID), "{")
	return start, !more
}

// NameFor fills claims into the name, with colons for their slashes. If one of them
// has no single value, it returns that claim as missing.
func (r *OIDCRule) NameFor(claims map[string][]string) (name, missing string) {
	name = claimInName.ReplaceAllStringFunc(cmp.Or(r.Name, r.ID), func(braced string) string {
		claim := braced[1 : len(braced)-1]
		if len(claims[claim]) != 1 || claims[claim][0] == "" {
			missing = claim
			return ""
		}
		return strings.ReplaceAll(claims[claim][0], "/", ":")
	})
	return name, missing
}

// SafeURL reports whether keys can be fetched from an address: by HTTPS, or from loopback.
func SafeURL(text string) bool {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.User != nil {
		return false
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	return u.Scheme == "https" || u.Scheme == "http" && (ip.IsLoopback() || u.Hostname() == "localhost")
}

func checkOIDC(k key, rules []OIDCRule) *fault {
	ids, given := names{}, names{}
	return cmp.Or(
		require(k, len(rules) <= maxOIDCRules, "there can be at most 256 rules; let one serve many, with a claim in its name"),
		each(k, rules, func(k key, r OIDCRule) *fault {
			return cmp.Or(
				r.check(k),
				require(k.child("id"), ids.add(r.ID), "two rules have this id; change one"),
				require(k.child("name"), given.add(cmp.Or(r.Name, r.ID)), "two rules give this name, and a name means one party; change one"),
			)
		}),
	)
}

func (r *OIDCRule) check(k key) *fault {
	fixed := claimInName.ReplaceAllString(r.Name, "x")
	return cmp.Or(
		require(k.child("id"), ruleID.MatchString(r.ID), `the rule needs an id of up to 41 of a-z, 0-9, - and _, as in id = "ci"`),
		require(k.child("issuer"), SafeURL(r.Issuer) || r.Issuer != "" && r.KeysFile != "", `write the tokens' iss, a URL that starts with https:// (or http:// on loopback)`),
		require(k.child("audience"), r.Audience != "", `the rule has no audience, so a token meant for any other service would do; add one, as in audience = "weir.example.org"`),
		each(k, slices.Sorted(maps.Keys(r.Claims)), func(_ key, name string) *fault {
			want := r.Claims[name]
			return require(k.child("claims").child(name), want != "" && !strings.Contains(want[:len(want)-1], "*"), `write the claim's value, or its start and then "*"`)
		}),
		require(k.child("claims"), r.narrows(), `the rule has no condition on claims, so any customer of the provider could enrol; add one, as in claims = { repository = "acme/site" }`),
		require(k.child("ca_file"), r.CAFile == "" || r.KeysFile == "", "with keys_file nothing is fetched; remove one of the two"),
		require(k.child("name"), !strings.ContainsAny(fixed, "/{}") && len([]rune(fixed)) <= 64, `write up to 64 characters with no slash, and claims in braces, as in "ci-{repository}"`),
		checkGrants(k.child("publish"), r.Publish),
		checkGrants(k.child("subscribe"), r.Subscribe),
		require(k.child("publish"), len(r.Publish)+len(r.Subscribe) > 0, `those who enrol could do nothing; give them grants, as in publish = ["build"]`),
		between(k.child("rate"), r.Rate, minAllowance, maxRate),
		between(k.child("ttl"), r.TTL, Duration(time.Second), maxPeriod),
	)
}

// narrows reports whether the rule tells one of the provider's tokens from another.
func (r *OIDCRule) narrows() bool {
	for name, want := range r.Claims {
		if want != "*" && !slices.Contains(commonClaims, name) {
			return true
		}
	}
	return false
}

// findOIDCFiles makes the rules' files relative to the policy's folder.
func (p *Policy) findOIDCFiles(policyFile, folder string) {
	for i := range p.Enrolment.OIDC {
		r := &p.Enrolment.OIDC[i]
		for _, path := range []*string{&r.CAFile, &r.KeysFile} {
			if *path == "" {
				continue
			}
			if !filepath.IsAbs(*path) {
				*path = filepath.Join(folder, *path)
			}
			if _, err := os.Stat(*path); err != nil {
				p.warnings = append(p.warnings, fmt.Sprintf("%s: enrolment.oidc %q: %v; nobody can enrol by this rule until the relay can read that file", policyFile, r.ID, err))
			}
		}
	}
}
