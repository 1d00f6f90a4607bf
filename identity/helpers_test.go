package identity

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
)

var (
	epoch   = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	rootKey = keyFor("root")
	roots   = NewRoots(public(rootKey))
	b64     = base64.RawURLEncoding.EncodeToString

	// smallOrderKey is the neutral point, under which one signature fits every message.
	smallOrderKey = ed25519.PublicKey{0: 1, 31: 0}
)

const goodHeader = `{"alg":"EdDSA","typ":"weir-credential+jwt"}`

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func keyFor(name string) ed25519.PrivateKey {
	seed := sha256.Sum256([]byte(name))
	return ed25519.NewKeyFromSeed(seed[:])
}

func public(key ed25519.PrivateKey) ed25519.PublicKey { return key.Public().(ed25519.PublicKey) }

func eventOf(text string) event.Event { return must(event.ParseJSON([]byte(text))) }

// grants parses texts, in which a leading "wide " makes a grant wide.
func grants(texts ...string) []Grant {
	var list []Grant
	for _, text := range texts {
		text, wide := strings.CutPrefix(text, "wide ")
		g := must(ParseGrant(text))
		g.Wide = wide
		list = append(list, g)
	}
	return list
}

// claimsFor returns an hour's claims with the same grants both ways.
func claimsFor(name string, texts ...string) Claims {
	return Claims{Name: name, Publish: grants(texts...), Subscribe: grants(texts...), IssuedAt: epoch, Expires: epoch.Add(time.Hour)}
}

func issuerClaims(name string, texts ...string) Claims {
	c := claimsFor(name, texts...)
	c.Roles = []Role{RoleIssuer}
	return c
}

func newIssuer(c Claims) *Identity {
	key := keyFor(c.Name)
	return &Identity{Key: key, Credential: must(IssueFromRoot(rootKey, public(key), c)), Roots: roots}
}

// signChain signs steps from the root down with none of Issue's scruples.
func signChain(steps ...Claims) string {
	var chain string
	signer := rootKey
	for _, c := range steps {
		key := keyFor(c.Name)
		chain = must(signToken(signer, IDOf(signer.Public().(ed25519.PublicKey)), public(key), c)) + "~" + chain
		signer = key
	}
	return strings.TrimSuffix(chain, "~")
}

// object is a token's payload, made without the package's own encoder.
type object map[string]any

func cnf(key []byte) object {
	return object{"jwk": object{"kty": "OKP", "crv": "Ed25519", "x": b64(key)}}
}

func minimalPayload() object {
	holder := public(keyFor("alice"))
	return object{
		"iss": IDOf(public(rootKey)), "sub": IDOf(holder), "aud": "weir", "jti": "1",
		"iat": epoch.Unix(), "exp": epoch.Unix() + 3600, "cnf": cnf(holder), "name": "alice",
	}
}

// payloadWith returns a valid payload but for the changes, where nil removes a claim.
func payloadWith(changes object) string {
	p := minimalPayload()
	for name, value := range changes {
		if p[name] = value; value == nil {
			delete(p, name)
		}
	}
	return string(must(json.Marshal(p)))
}

func signRaw(key ed25519.PrivateKey, header, payload string) string {
	text := b64([]byte(header)) + "." + b64([]byte(payload))
	return text + "." + b64(ed25519.Sign(key, []byte(text)))
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one with %q", err, part)
	}
}
