package identity

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/golang-jwt/jwt/v5"
)

const (
	tokenType     = "weir-credential+jwt"
	tokenAudience = "weir"
)

// The parser's own validation is off because it is bound to the clock.
var tokenParser = jwt.NewParser(
	jwt.WithValidMethods([]string{jwt.SigningMethodEdDSA.Alg()}),
	jwt.WithStrictDecoding(),
	jwt.WithoutClaimsValidation(),
)

// A payload is one step of a chain as it is written in a token.
type payload struct {
	jwt.RegisteredClaims
	Confirmation struct {
		Key jwk `json:"jwk"`
	} `json:"cnf"`
	By         string           `json:"by,omitempty"`
	Name       string           `json:"name"`
	Domain     string           `json:"domain,omitempty"`
	Roles      []Role           `json:"roles,omitempty"`
	Publish    []grantClaim     `json:"publish,omitempty"`
	Subscribe  []grantClaim     `json:"subscribe,omitempty"`
	Allowance  allowanceClaim   `json:"allowance,omitzero"`
	Invite     string           `json:"invite,omitempty"`
	SingleUse  bool             `json:"single_use,omitempty"`
	FirstID    string           `json:"first_id,omitempty"`
	Revision   int64            `json:"revision,omitzero"`
	Custodian  Custodian        `json:"custodian,omitzero"`
	RenewUntil *jwt.NumericDate `json:"renew_until,omitempty"`
}

type jwk struct {
	Type    string `json:"kty"`
	Curve   string `json:"crv"`
	X       string `json:"x"`
	Private string `json:"d,omitempty"`
}

type grantClaim struct {
	Type   string `json:"type"`
	Filter string `json:"filter,omitempty"`
	Wide   bool   `json:"wide,omitempty"`
}

type allowanceClaim struct {
	Events    float64 `json:"events,omitempty"`
	Burst     int     `json:"burst,omitempty"`
	Bytes     float64 `json:"bytes,omitempty"`
	ByteBurst int     `json:"byte_burst,omitempty"`
}

// UnmarshalJSON refuses repeated names and matches case exactly, which
// encoding/json does not, so that a token means the same in every language.
func (p *payload) UnmarshalJSON(text []byte) error {
	type fields payload
	return json.Unmarshal(text, (*fields)(p))
}

// signToken signs a step below parent, with parent's key or that of the chain's top issuer.
func signToken(key ed25519.PrivateKey, parent ID, holder ed25519.PublicKey, c Claims) (string, error) {
	p := &payload{
		RegisteredClaims: jwt.RegisteredClaims{
			Issuer:    parent.String(),
			Subject:   IDOf(holder).String(),
			Audience:  jwt.ClaimStrings{tokenAudience},
			IssuedAt:  jwt.NewNumericDate(c.IssuedAt),
			ExpiresAt: jwt.NewNumericDate(c.Expires.Add(time.Second - 1)),
			ID:        rand.Text(),
		},
		Name:      c.Name,
		Domain:    c.Domain,
		Roles:     c.Roles,
		Publish:   encodeGrants(c.Publish),
		Subscribe: encodeGrants(c.Subscribe),
		Allowance: allowanceClaim(c.Allowance),
		Invite:    c.Invite,
		SingleUse: c.SingleUse,
		Revision:  c.Revision,
		Custodian: c.Custodian,
	}
	if c.FirstID != (ID{}) && c.FirstID != IDOf(holder) {
		p.FirstID = c.FirstID.String()
	}
	p.Confirmation.Key = publicJWK(holder)
	if signer := IDOf(key.Public().(ed25519.PublicKey)); signer != parent {
		p.By = signer.String()
	}
	if !c.RenewUntil.IsZero() {
		p.RenewUntil = jwt.NewNumericDate(c.RenewUntil)
	}
	token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, p)
	token.Header["typ"] = tokenType
	return token.SignedString(key)
}

func publicJWK(key ed25519.PublicKey) jwk {
	return jwk{Type: "OKP", Curve: "Ed25519", X: base64.RawURLEncoding.EncodeToString(key)}
}

func encodeGrants(grants []Grant) []grantClaim {
	claims := make([]grantClaim, len(grants))
	for i, g := range grants {
		claims[i] = grantClaim{Type: g.Type, Wide: g.Wide}
		if g.Filter != nil {
			claims[i].Filter = g.Filter.String()
		}
	}
	return claims
}

// openToken checks that token is a credential signed by one of signers. Its
// "by" or "iss" only chooses among them; nothing in a token can bring its own key.
func openToken(token string, signers []publicKey) (*payload, publicKey, error) {
	var p payload
	var signer publicKey
	var refusal error
	_, err := tokenParser.ParseWithClaims(token, &p, func(t *jwt.Token) (any, error) {
		signer, refusal = findSigner(t, tokenType, cmp.Or(p.By, p.Issuer), signers)
		return signer.key, refusal
	})
	switch {
	case refusal != nil:
		return nil, publicKey{}, refusal
	case err != nil:
		// The library's text can quote a stranger's bytes, so it is cut and escaped.
		return nil, publicKey{}, fmt.Errorf("a token is damaged or forged (%.160q)", err.Error())
	}
	return &p, signer, nil
}

// An unknownSignerError holds the id that a token names as its issuer.
type unknownSignerError ID

func (e unknownSignerError) Error() string {
	return "a token is from " + ID(e).String() + ", which is not the next key in the chain"
}

func findSigner(t *jwt.Token, want, issuer string, signers []publicKey) (publicKey, error) {
	if typ, _ := t.Header["typ"].(string); typ != want {
		return publicKey{}, fmt.Errorf("a token's typ is %.40q, not %q", typ, want)
	}
	if _, ok := t.Header["crit"]; ok {
		return publicKey{}, errors.New("a token needs an extension (crit) that this version of weir lacks")
	}
	id, err := ParseID(issuer)
	if err != nil {
		return publicKey{}, errors.New("a token's iss is not an id")
	}
	i := slices.IndexFunc(signers, func(p publicKey) bool { return p.id == id })
	if i < 0 {
		return publicKey{}, unknownSignerError(id)
	}
	return signers[i], nil
}

func (k jwk) publicKey() (publicKey, error) {
	key, err := base64.RawURLEncoding.DecodeString(k.X)
	if err != nil || k != publicJWK(key) || checkKey(key) != nil {
		return publicKey{}, errors.New("a token's cnf.jwk is not a usable Ed25519 public key")
	}
	return newPublicKey(key), nil
}

// holder returns the party that the token is about.
func (p *payload) holder() (publicKey, error) {
	holder, err := p.Confirmation.Key.publicKey()
	if err != nil {
		return publicKey{}, err
	}
	if p.Subject != holder.id.String() {
		return publicKey{}, errors.New("a token's sub is not the id of its key")
	}
	return holder, nil
}

// claims checks and converts the payload. It parses filters, which is costly,
// so it is for tokens whose whole chain has been found to be signed.
func (p *payload) claims() (Claims, error) {
	if !slices.Contains(p.Audience, tokenAudience) {
		return Claims{}, fmt.Errorf("a token's aud lacks %q", tokenAudience)
	}
	if p.IssuedAt == nil || p.ExpiresAt == nil || p.ID == "" {
		return Claims{}, errors.New("a token lacks iat, exp or jti")
	}
	c := Claims{
		Name:      p.Name,
		Domain:    p.Domain,
		Roles:     slices.DeleteFunc(p.Roles, Role.unknown),
		Allowance: Allowance(p.Allowance),
		Invite:    p.Invite,
		SingleUse: p.SingleUse,
		Revision:  p.Revision,
		Custodian: p.Custodian,
		IssuedAt:  p.IssuedAt.UTC(),
		Expires:   p.ExpiresAt.UTC(),
	}
	if p.NotBefore != nil && p.NotBefore.Unix() > c.IssuedAt.Unix() {
		c.IssuedAt = p.NotBefore.UTC()
	}
	if p.RenewUntil != nil {
		c.RenewUntil = p.RenewUntil.UTC()
	}
	err := c.check()
	if err != nil {
		return Claims{}, err
	}
	if p.FirstID != "" {
		if c.FirstID, err = ParseID(p.FirstID); err != nil {
			return Claims{}, errors.New("a token's first_id is not an id")
		}
	}
	if c.Publish, err = decodeGrants(p.Publish); err != nil {
		return Claims{}, err
	}
	c.Subscribe, err = decodeGrants(p.Subscribe)
	return c, err
}

func decodeGrants(claims []grantClaim) ([]Grant, error) {
	if len(claims) > maxGrants {
		return nil, fmt.Errorf("%d grants are too many; use at most %d each way, or grant a parent type", len(claims), maxGrants)
	}
	var grants []Grant
	for _, claim := range claims {
		g, err := newGrant(claim.Type, claim.Filter)
		if err != nil {
			return nil, err
		}
		g.Wide = claim.Wide
		grants = append(grants, g)
	}
	return grants, nil
}
