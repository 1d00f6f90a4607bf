package admin

import (
	"bytes"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/weir-relay/weir/identity"
)

// DefaultRate is the events a second that a credential allows, unless its terms say otherwise.
const DefaultRate = 5000

// DefaultByteRate goes with a rate of events: 1 KiB for each, and at least 1 MiB.
func DefaultByteRate(rate float64) float64 {
	if rate <= 0 {
		return 0
	}
	return max(1<<20, rate*(1<<10))
}

// Terms are the credential that an invite gives.
type Terms struct {
	Name      string          `json:"name"`
	Domain    string          `json:"domain,omitempty"`
	Roles     []identity.Role `json:"roles,omitempty"`
	Publish   []string        `json:"publish,omitempty"`
	Subscribe []string        `json:"subscribe,omitempty"`
	Wide      bool            `json:"wide,omitzero"`
	Rate      float64         `json:"rate"`
	Burst     int             `json:"burst,omitzero"`
	ByteRate  float64         `json:"byte_rate"`
	TTL       Seconds         `json:"ttl"`
	Renewable Seconds         `json:"renewable"`
}

// Claims returns the terms as of now.
func (t *Terms) Claims(now time.Time) (c identity.Claims, err error) {
	c = identity.Claims{
		Name: t.Name, Domain: t.Domain, Roles: t.Roles, IssuedAt: now, Expires: now.Add(t.TTL.Duration()),
		Allowance: identity.Allowance{Events: t.Rate, Burst: t.Burst, Bytes: t.ByteRate},
	}
	if t.Renewable > 0 {
		c.RenewUntil = now.Add(t.Renewable.Duration())
	}
	if c.Publish, err = t.grants(t.Publish); err == nil {
		c.Subscribe, err = t.grants(t.Subscribe)
	}
	return c, err
}

func (t *Terms) grants(texts []string) (grants []identity.Grant, _ error) {
	for _, text := range texts {
		grant, err := identity.ParseGrant(text)
		if err != nil {
			return nil, err
		}
		grant.Wide = t.Wide
		grants = append(grants, grant)
	}
	return grants, nil
}

// An Invitation asks the relay to honour a token. Only the hash of the token's
// secret is sent, so that the relay's store and logs can admit nobody.
type Invitation struct {
	Terms
	SecretHash []byte  `json:"secret_hash"`
	Uses       int     `json:"uses"`
	Lasts      Seconds `json:"lasts"`
}

// Invited is an invite as it stands.
type Invited struct {
	Terms
	ID      string    `json:"id"`
	Uses    int       `json:"uses"`
	Used    int       `json:"used"`
	Expires time.Time `json:"expires"`
	// State is "open", "spent", "expired", "cancelled" or "revoked".
	State string `json:"state"`
	// Root and Address, which is the relay's public one if it has been told, are for the token.
	Root    identity.ID `json:"root"`
	Address string      `json:"address,omitempty"`
}

const (
	tokenPrefix  = "weir1"
	checksumSize = 4
)

var tokenEncoding = base32.StdEncoding.WithPadding(base32.NoPadding)

// A Token is all that a newcomer needs: where the relay is, which root it must be
// under, and a secret. A token for open enrolment has a secret of zeros.
type Token struct {
	Address string
	Root    identity.ID
	Secret  [16]byte
}

// Open reports whether t is for open enrolment.
func (t Token) Open() bool { return t.Secret == [16]byte{} }

// SecretHash returns what a relay knows t by.
func (t Token) SecretHash() []byte {
	sum := sha256.Sum256(t.Secret[:])
	return sum[:]
}

// Encode returns the token as one word, so that a double click selects it.
func (t Token) Encode() string {
	body := slices.Concat(t.Root[:], t.Secret[:], []byte(t.Address))
	sum := sha256.Sum256(body)
	return tokenPrefix + strings.ToLower(tokenEncoding.EncodeToString(append(body, sum[:checksumSize]...)))
}

// ParseToken ignores case, and the spaces, line breaks and quotes that pasting adds.
// Its errors never repeat the text.
func ParseToken(text string) (Token, error) {
	text = strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || unicode.In(r, unicode.Cf, unicode.Quotation_Mark) || r == '`' {
			return -1
		}
		return unicode.ToUpper(r)
	}, text)
	text, ok := strings.CutPrefix(text, strings.ToUpper(tokenPrefix))
	if !ok {
		return Token{}, errors.New(`this is not a token; paste the whole word that starts with "weir1", as ` + "`weir invite` printed it")
	}
	var t Token
	raw, err := tokenEncoding.DecodeString(text)
	end := len(raw) - checksumSize
	if err == nil && end > len(t.Root)+len(t.Secret) && tokenEncoding.EncodeToString(raw) == text {
		if sum := sha256.Sum256(raw[:end]); bytes.Equal(sum[:checksumSize], raw[end:]) {
			rest := raw[copy(t.Root[:], raw):end]
			t.Address = string(rest[copy(t.Secret[:], rest):])
			return t, nil
		}
	}
	return Token{}, errors.New("the token is mistyped or cut short; copy it again, whole")
}
