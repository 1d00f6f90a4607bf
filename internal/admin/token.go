package admin

import (
	"bytes"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"slices"
	"strings"
	"unicode"

	"github.com/weir-relay/weir/identity"
)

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
