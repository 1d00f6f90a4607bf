package identity

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
)

func wantUntrusted(t *testing.T, chain, cause string) {
	t.Helper()
	_, err := roots.Verify(chain)
	if !errors.Is(err, ErrUntrusted) {
		t.Fatalf("got %v, want ErrUntrusted", err)
	}
	wantError(t, err, cause)
	if strings.ContainsFunc(err.Error(), unicode.IsControl) || len(err.Error()) > 1000 {
		t.Errorf("the error is not fit for a log: %q", err)
	}
}

func TestVerifyRefusesBadClaims(t *testing.T) {
	other := public(keyFor("other"))
	x := b64(public(keyFor("alice")))
	for name, c := range map[string]struct {
		changes object
		cause   string
	}{
		"no exp":          {object{"exp": nil}, "lacks"},
		"no iat":          {object{"iat": nil}, "lacks"},
		"no jti":          {object{"jti": nil}, "lacks"},
		"no aud":          {object{"aud": nil}, "aud"},
		"other aud":       {object{"aud": []string{"web"}}, "aud"},
		"no iss":          {object{"iss": nil}, "iss"},
		"other iss":       {object{"iss": IDOf(other)}, "unknown root"},
		"no sub":          {object{"sub": nil}, "sub"},
		"other sub":       {object{"sub": IDOf(other)}, "sub"},
		"no cnf":          {object{"cnf": nil}, "cnf"},
		"short key":       {object{"cnf": cnf(other[:31]), "sub": IDOf(other[:31])}, "cnf"},
		"small-order key": {object{"cnf": cnf(smallOrderKey), "sub": IDOf(smallOrderKey)}, "cnf"},
		"other curve":     {object{"cnf": object{"jwk": object{"kty": "OKP", "crv": "X25519", "x": x}}}, "cnf"},
		"private key":     {object{"cnf": object{"jwk": object{"kty": "OKP", "crv": "Ed25519", "x": x, "d": x}}}, "cnf"},
		"key with break":  {object{"cnf": object{"jwk": object{"kty": "OKP", "crv": "Ed25519", "x": x + "\n"}}}, "cnf"},
		"root as holder":  {object{"cnf": cnf(public(rootKey)), "sub": IDOf(public(rootKey))}, "twice"},
		"exp before iat":  {object{"exp": 5}, "expiry"},
		"endless":         {object{"exp": 1e300}, "out of range"},
		"negative iat":    {object{"iat": -1}, "out of range"},
		"far renewal":     {object{"renew_until": 1e15}, "out of range"},
		"other case":      {object{"name": nil, "NAME": "alice"}, "name"},
		"escape in name":  {object{"name": "a\x1b[2J"}, "name"},
		"id as name":      {object{"name": IDOf(other)}, "taken for an id"},
		"capital domain":  {object{"domain": "Example.org"}, "domain"},
		"negative rate":   {object{"allowance": object{"events": -1, "burst": 1}}, "not a rate"},
		"NaN rate":        {object{"allowance": object{"events": "NaN", "burst": 1}}, "damaged"},
		"huge rate":       {object{"allowance": object{"bytes": 1e300, "byte_burst": 1}}, "not a rate"},
		"no burst":        {object{"allowance": object{"events": 1}}, "not a burst"},
		"negative burst":  {object{"allowance": object{"burst": -1}}, "not a burst"},
		"bad type":        {object{"publish": []object{{"type": "a..b"}}}, "type"},
		"no type":         {object{"subscribe": []object{{}}}, "type"},
		"bad filter":      {object{"publish": []object{{"type": "a", "filter": "x >"}}}, "filter"},
		"many grants":     {object{"publish": slices.Repeat([]object{{"type": "a"}}, 257)}, "too many"},
		"too large":       {object{"note": strings.Repeat("x", 64<<10)}, "limit"},
	} {
		t.Run(name, func(t *testing.T) { wantUntrusted(t, signRaw(rootKey, goodHeader, payloadWith(c.changes)), c.cause) })
	}
}

func TestVerifyRefusesBadTokens(t *testing.T) {
	payload := payloadWith(nil)
	good := signRaw(rootKey, goodHeader, payload)
	unsigned := func(alg string) string {
		return b64([]byte(strings.Replace(goodHeader, "EdDSA", alg, 1))) + "." + b64([]byte(payload))
	}
	mac := hmac.New(sha256.New, public(rootKey))
	mac.Write([]byte(unsigned("HS256")))
	stranger := keyFor("stranger")
	ownKey := `{"alg":"EdDSA","typ":"weir-credential+jwt","jwk":{"kty":"OKP","crv":"Ed25519","x":"` + b64(public(stranger)) + `"}}`
	badFilter := payloadWith(object{"publish": []object{{"type": "a", "filter": "x >"}}})

	for name, c := range map[string]struct{ chain, cause string }{
		"empty":                 {"", "empty"},
		"alg none":              {unsigned("none") + ".", "none"},
		"HS256":                 {unsigned("HS256") + "." + b64(mac.Sum(nil)), "HS256"},
		"no signature":          {unsigned("EdDSA") + ".", "forged"},
		"two parts":             {unsigned("EdDSA"), "damaged"},
		"wrong key":             {signRaw(stranger, goodHeader, payload), "forged"},
		"key in header":         {signRaw(stranger, ownKey, payload), "forged"},
		"signature, not filter": {signRaw(stranger, goodHeader, badFilter), "forged"},
		"other typ":             {signRaw(rootKey, `{"alg":"EdDSA","typ":"JWT"}`, payload), "typ"},
		"no typ":                {signRaw(rootKey, `{"alg":"EdDSA"}`, payload), "typ"},
		"crit":                  {signRaw(rootKey, `{"alg":"EdDSA","typ":"weir-credential+jwt","crit":["x"],"x":1}`, payload), "crit"},
		"null payload":          {signRaw(rootKey, goodHeader, "null"), "iss"},
		"repeated claim":        {signRaw(rootKey, goodHeader, `{"name":"bob",`+payload[1:]), "damaged"},
		"trailing JSON":         {signRaw(rootKey, goodHeader, payload+"{}"), "damaged"},
		"newline":               {good + "\n", "character"},
		"padding":               {good + "==", "character"},
		"empty token":           {good + "~", "damaged"},
		"repeated token":        {good + "~" + good, "not an issuer"},
	} {
		t.Run(name, func(t *testing.T) { wantUntrusted(t, c.chain, c.cause) })
	}
}

func TestVerifyRefusesBadChains(t *testing.T) {
	a, b, c, d := issuerClaims("a"), issuerClaims("b"), issuerClaims("c"), issuerClaims("d")
	must(roots.Verify(signChain(a, b, c, d)))
	wantUntrusted(t, signChain(a, b, c, d, claimsFor("e")), "more than 4")
	wantUntrusted(t, signChain(claimsFor("a"), b), "not an issuer")
	wantUntrusted(t, signChain(a, claimsFor("b"), c), "not an issuer")
	wantUntrusted(t, signChain(a, b, a), "twice")

	tokens := strings.Split(signChain(a, b, c), "~")
	wantUntrusted(t, tokens[0]+"~"+tokens[2], "not the next key")
	wantUntrusted(t, tokens[0]+"~"+tokens[1], "unknown root")
	wantUntrusted(t, tokens[2]+"~"+tokens[1], "unknown root")

	// A step with no domain does not free those below it.
	a.Domain, c.Domain = "example.org", "badexample.org"
	wantUntrusted(t, signChain(a, b, c), "outside")
}

func TestEveryCharacterCounts(t *testing.T) {
	chain := signChain(issuerClaims("a", "*"), claimsFor("b", "quake"))
	for i := range chain {
		// The next letter differs in the low bits, which lax base64 ignores at the end.
		if _, err := roots.Verify(chain[:i] + string(chain[i]+1) + chain[i+1:]); err == nil {
			t.Fatalf("accepted a change at %d", i)
		}
	}
}

func TestVerifyLeavesRoomForLaterVersions(t *testing.T) {
	c := must(roots.Verify(signRaw(rootKey, goodHeader, payloadWith(object{
		"colour": object{"a": 1}, "roles": []string{"auditor", "relay"}, "aud": []string{"other", "weir"},
		"nbf": epoch.Unix() + 600,
	}))))
	if c.Has("auditor") || !c.Has(RoleRelay) {
		t.Errorf("roles are %v", c.Claims().Roles)
	}
	if c.ValidAt(epoch) == nil || c.ValidAt(epoch.Add(10*time.Minute)) != nil {
		t.Error("nbf is not the start")
	}
}

func TestRoots(t *testing.T) {
	chain := signChain(claimsFor("alice"))
	if _, err := (Roots{}).Verify(chain); !errors.Is(err, ErrUntrusted) {
		t.Errorf("no roots: %v", err)
	}
	key := public(rootKey)
	several := NewRoots(public(keyFor("other")), smallOrderKey, nil, key, key)
	clear(key)
	clear(several.Keys()[1])
	if c := must(several.Verify(chain)); len(several.Keys()) != 2 || c.Root() != IDOf(public(rootKey)) {
		t.Errorf("%d keys, root %s", len(several.Keys()), c.Root())
	}
}

// The example was made by another implementation, so it also pins the format.
func TestDocumentedExample(t *testing.T) {
	doc := must(os.ReadFile("../docs/reference/credentials.md"))
	field := func(name string) string {
		m := regexp.MustCompile(`(?m)^` + name + `: +(\S+)`).FindSubmatch(doc)
		if m == nil {
			t.Fatalf("the example has no %s", name)
		}
		return string(m[1])
	}
	c := must(NewRoots(must(hex.DecodeString(field("root key")))).Verify(field("chain")))
	hash := c.Hash()
	if hex.EncodeToString(hash[:]) != field("hash") || c.ID().String() != field("holder id") || c.Root().String() != field("root id") {
		t.Errorf("hash %x, id %s, root %s", hash, c.ID(), c.Root())
	}
	if s, _ := c.PublishScope("quake"); s.String() != "quake: mag >= 4.5" || c.Allowance().Burst != 20 || c.Domain() != "example.org" {
		t.Errorf("scope %s, allowance %v, domain %s", s, c.Allowance(), c.Domain())
	}
}

func checkVerify(t *testing.T, chain string) {
	c, err := roots.Verify(chain)
	if err != nil {
		if !errors.Is(err, ErrUntrusted) {
			t.Fatal(err)
		}
		return
	}
	if c.String() != chain || c.ID() != IDOf(c.Key()) || !errors.Is(c.ValidAt(c.Expires()), ErrExpired) {
		t.Fatalf("inconsistent credential from %s", chain)
	}
	must(c.MarshalJSON())
}

func FuzzVerify(f *testing.F) {
	f.Add(signChain(claimsFor("alice")))
	f.Add(signChain(issuerClaims("a", "wide *"), claimsFor("b", "quake: mag > 1")))
	f.Fuzz(checkVerify)
}

func FuzzVerifySigned(f *testing.F) {
	f.Add(goodHeader, payloadWith(nil))
	f.Add(goodHeader, payloadWith(object{
		"domain": "example.org", "roles": allRoles, "invite": "i", "nbf": 1, "renew_until": 2e9,
		"publish":   []object{{"type": "a.b", "filter": "x > 1", "wide": true}},
		"allowance": object{"events": 0.5, "burst": 1, "bytes": 1000, "byte_burst": 1000},
	}))
	f.Fuzz(func(t *testing.T, header, payload string) { checkVerify(t, signRaw(rootKey, header, payload)) })
}
