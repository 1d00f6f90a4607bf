package identity

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/golang-jwt/jwt/v5"

	"github.com/weir-relay/weir/event"
)

const (
	vouchType     = "weir-vouch+jwt"
	successorType = "weir-successor+jwt"
	maxStatements = 256
)

// A statement is about a root. Its expiry ends a vouch, or the root that is succeeded.
type statement struct {
	jwt.RegisteredClaims
	Root  jwk      `json:"root"`
	Name  string   `json:"name,omitempty"` // what we call the other organisation
	Types []string `json:"types,omitempty"`
	Wide  bool     `json:"wide,omitempty"`
	// Former marks a vouch for a root that our own has replaced.
	Former bool `json:"former,omitzero"`
	// First is the root that was trusted first, in a vouch for one of its successors.
	First ID `json:"first,omitzero"`
}

func (s *statement) UnmarshalJSON(text []byte) error {
	type fields statement
	return json.Unmarshal(text, (*fields)(s))
}

func (s *statement) sign(typ string, key ed25519.PrivateKey, root ed25519.PublicKey, end time.Time) (string, error) {
	public, err := publicOf(key)
	if err != nil {
		return "", err
	}
	if err := checkKey(root); err != nil {
		return "", fmt.Errorf("the root's key: %w", err)
	}
	if !inRange(end) {
		return "", errors.New("the end is missing or out of range; give one between 1970 and 9999")
	}
	s.Issuer, s.ExpiresAt, s.Root = IDOf(public).String(), jwt.NewNumericDate(end), publicJWK(root)
	token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, s)
	token.Header["typ"] = typ
	return token.SignedString(key)
}

// Vouch returns a statement that makes another organisation's root trusted, until
// end or id's own expiry, for the given types. Its parties are never admins here, and their wide grants
// count only if wide is set. Their names start with name, which may be empty.
// id must be an issuer and an admin, directly below a root.
func (id *Identity) Vouch(root ed25519.PublicKey, name string, types []string, wide bool, end time.Time) (string, error) {
	return id.vouch(&statement{Name: name, Types: types, Wide: wide}, root, end)
}

// VouchSuccessor is [Identity.Vouch] for a root that has succeeded the trusted root first.
func (id *Identity) VouchSuccessor(first ID, root ed25519.PublicKey, name string, types []string, wide bool, end time.Time) (string, error) {
	return id.vouch(&statement{First: first, Name: name, Types: types, Wide: wide}, root, end)
}

// VouchFormer is [Identity.Vouch] for a root that the organisation has replaced, and whose credentials
// expire at end. It is believed after that too, so that what they signed in their time still verifies.
func (id *Identity) VouchFormer(root ed25519.PublicKey, end time.Time) (string, error) {
	return id.vouch(&statement{Types: []string{event.AnyType}, Wide: true, Former: true}, root, end)
}

func (id *Identity) vouch(s *statement, root ed25519.PublicKey, end time.Time) (string, error) {
	if _, err := s.limit(id.Credential); err != nil {
		return "", err
	}
	token, err := s.sign(vouchType, id.Key, root, end)
	if err != nil {
		return "", err
	}
	return token + tokenSeparator + id.Credential.chain, nil
}

// limit returns the grants that a vouch by issuer comes to.
func (s *statement) limit(issuer *Credential) (grants []Grant, _ error) {
	if issuer == nil || len(issuer.steps) != 1 || !issuer.Has(RoleIssuer) || !issuer.Has(RoleAdmin) || issuer.root.limit != nil {
		return nil, errors.New("only a root's own issuer can vouch for another root; use the relay of the home that `weir init` made")
	}
	if len(s.Types) == 0 || len(s.Types) > maxGrants {
		return nil, fmt.Errorf("name from 1 to %d types to trust the root for", maxGrants)
	}
	for _, typ := range s.Types {
		if err := event.CheckType(typ); err != nil && typ != event.AnyType {
			return nil, err
		}
		for _, d := range []direction{publishing, subscribing} {
			if scope, _ := issuer.scope(d, typ); !scope.Wide() || len(scope.unions) > 0 {
				return nil, fmt.Errorf("the issuer %q may not %s all of %s, so cannot vouch for it", issuer.Name(), d, typ)
			}
		}
		grants = append(grants, Grant{Type: typ, Wide: s.Wide})
	}
	return grants, nil
}

// Succeed returns a statement that next takes the place of the root with the key
// old, whose credentials all expire at end.
func Succeed(old ed25519.PrivateKey, next ed25519.PublicKey, end time.Time) (string, error) {
	return new(statement).sign(successorType, old, next, end)
}

// With returns r's own roots with what the statements add to them: successors, other
// roots that are vouched for at the time now, and their successors. It also returns the statements
// that it believed, and ignores the rest. Order counts: a root's first successor is
// its only one, and its first vouch likewise.
func (r Roots) With(now time.Time, statements []string) (_ Roots, believed []string) {
	r.anchors = slices.DeleteFunc(slices.Clone(r.anchors), func(a anchor) bool { return a.limit != nil })
	statements = statements[:min(len(statements), maxStatements)]
	// Another organisation's successors come last, so that it cannot claim a root that we know better.
	for _, add := range []func(string) bool{r.addSuccessor, func(text string) bool { return r.addVouched(now, text) }, r.addSuccessor} {
		for _, text := range statements {
			if !slices.Contains(believed, text) && add(text) {
				believed = append(believed, text)
			}
		}
	}
	return r, believed
}

func (r *Roots) addSuccessor(text string) bool {
	s, signer, next, err := openStatement(text, successorType, r.publicKeys())
	if err != nil || next.id == signer.id {
		return false
	}
	// Whoever holds a retired key can neither choose again nor put off its end.
	old, end := &r.anchors[r.find(signer.id)], s.ExpiresAt.UTC()
	if old.limit != nil && old.until.Before(end) {
		end = old.until
	}
	if old.former || old.successor != (ID{}) && (old.successor != next.id || end.After(old.end)) {
		return false
	}
	heir := *old
	heir.publicKey, heir.successor, heir.end = next, ID{}, old.until
	old.successor, old.end = next.id, end
	if r.find(next.id) < 0 {
		r.anchors = append(r.anchors, heir)
	}
	return true
}

func (r *Roots) addVouched(now time.Time, text string) bool {
	token, chain, _ := strings.Cut(text, tokenSeparator)
	issuer, err := r.verify(chain)
	if err != nil || issuer.ValidAt(now) != nil {
		return false
	}
	s, _, root, err := openStatement(token, vouchType, []publicKey{issuer.steps[0].publicKey})
	if err != nil || !s.Former && !now.Before(s.ExpiresAt.Time) || r.find(root.id) >= 0 {
		return false
	}
	limit, err := s.limit(issuer)
	if err != nil {
		return false
	}
	end := s.ExpiresAt.UTC()
	if issuer.expires.Before(end) {
		end = issuer.expires
	}
	r.anchors = append(r.anchors, anchor{
		publicKey: root, end: end, until: end, first: cmp.Or(s.First, root.id), limit: limit, name: s.Name, voucher: issuer, former: s.Former,
	})
	return true
}

func openStatement(token, typ string, signers []publicKey) (s *statement, signer, root publicKey, err error) {
	// A statement has the bounds and the alphabet of a chain.
	if _, err := splitChain(token); err != nil {
		return nil, signer, root, err
	}
	s = new(statement)
	_, err = tokenParser.ParseWithClaims(token, s, func(t *jwt.Token) (_ any, err error) {
		signer, err = findSigner(t, typ, s.Issuer, signers)
		return signer.key, err
	})
	if err == nil && (s.ExpiresAt == nil || !inRange(s.ExpiresAt.Time)) {
		err = errors.New("a statement's exp is missing or out of range")
	}
	if err == nil {
		root, err = s.Root.publicKey()
	}
	return s, signer, root, err
}

// Ends returns when the credentials of a root end, if it has a successor.
func (r Roots) Ends(root ID) (time.Time, bool) {
	i := r.find(root)
	if i < 0 {
		return time.Time{}, false
	}
	return r.anchors[i].end, !r.anchors[i].end.IsZero()
}

// Successors returns the roots that have followed another organisation's root, in order. It stops
// before one that is trusted in its own right.
func (r Roots) Successors(root ID) (keys []ed25519.PublicKey) {
	seen := []ID{root}
	for i := r.find(root); i >= 0; {
		next := r.find(r.anchors[i].successor)
		if next < 0 || r.anchors[next].first != r.anchors[i].first || slices.Contains(seen, r.anchors[next].id) {
			break
		}
		i, seen, keys = next, append(seen, r.anchors[next].id), append(keys, slices.Clone(r.anchors[next].key))
	}
	return keys
}

// FirstRoot is [Credential.Root], but for another organisation it stays the root that was trusted
// first, however often that has been replaced.
func (c *Credential) FirstRoot() ID { return cmp.Or(c.root.first, c.root.id) }

// IsVouch reports whether a statement has the form of a vouch, and not of a succession.
func IsVouch(statement string) bool { return strings.Contains(statement, tokenSeparator) }

// Successions returns those of some statements that are no vouches.
func Successions(statements []string) []string {
	return slices.DeleteFunc(slices.Clone(statements), IsVouch)
}

// MergeStatements appends to known those of more that it lacks. It keeps the order, which counts.
func MergeStatements(known, more []string) []string {
	for _, s := range more {
		if !slices.Contains(known, s) {
			known = append(known, s)
		}
	}
	return known
}
