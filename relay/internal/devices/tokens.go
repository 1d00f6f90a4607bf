package devices

import (
	"context"
	"encoding/hex"
	"errors"
	"net/netip"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
)

const tokenType = "weir-read+jwt"

var (
	// ErrTokenEnded ends what was opened with a token.
	ErrTokenEnded = wire.Refuse(wire.Expired, "the token has ended; get a new one from POST /tokens")

	errTokenOld   = wire.Refuse(wire.Untrusted, "%s", ErrTokenEnded.Message)
	errTokenReset = wire.Refuse(wire.Untrusted, "the token ended when its device's password was reset; get a new one from POST /tokens")
	errTokenWrong = wire.Refuse(wire.Untrusted, "the token is damaged, or is not this relay's; get a new one from POST /tokens")
)

// A Token lets a page read as a device for a short while. It is stored nowhere.
type Token struct {
	Type, Filter string // narrow what it reads, unless empty
	Expires      time.Time
}

type tokenClaims struct {
	jwt.RegisteredClaims        // the subject is the device's holder
	Password             string `json:"pwd"` // [Login.PasswordID]
	Type                 string `json:"type,omitempty"`
	Filter               string `json:"filter,omitempty"`
}

// IsToken tells a token from a password, by the start of a JWT.
func IsToken(secret string) bool { return strings.HasPrefix(secret, "eyJ") }

func passwordClaim(l *Login) string {
	id := l.PasswordID()
	return hex.EncodeToString(id[:])
}

// SignToken returns the text of a token for a device.
func (t *Table) SignToken(l *Login, token Token) (string, *wire.Refusal) {
	if token.Type != "" && token.Type != event.AnyType {
		if err := event.CheckType(token.Type); err != nil {
			return "", wire.Refuse(wire.Invalid, "type: %v", err)
		}
	}
	f, err := filter.Parse(token.Filter)
	if err != nil {
		return "", wire.Refuse(wire.Invalid, "filter: %v", err)
	}
	signed := jwt.NewWithClaims(jwt.SigningMethodHS256, tokenClaims{
		RegisteredClaims: jwt.RegisteredClaims{Subject: l.holder.String(), ExpiresAt: jwt.NewNumericDate(token.Expires)},
		Password:         passwordClaim(l), Type: token.Type, Filter: f.String(),
	})
	signed.Header["typ"] = tokenType
	text, err := signed.SignedString(t.Secret(tokenType))
	if err != nil {
		return "", wire.Refuse(wire.Invalid, "the token cannot be signed: %v", err)
	}
	return text, nil
}

// LoginByToken is [Table.Login] for a token. Its caller must let the login only read, within
// [Token.Narrow] and until the token expires.
func (t *Table) LoginByToken(ctx context.Context, addr netip.Addr, text string) (*Login, *Token, *wire.Refusal) {
	var claims tokenClaims
	parsed, err := jwt.ParseWithClaims(text, &claims, func(*jwt.Token) (any, error) { return t.Secret(tokenType), nil },
		jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Name}), jwt.WithExpirationRequired(), jwt.WithStrictDecoding())
	expired := errors.Is(err, jwt.ErrTokenExpired) // which is checked after the signature
	holder, notID := identity.ParseID(claims.Subject)
	if err != nil && !expired || notID != nil || parsed.Header["typ"] != tokenType {
		r := t.slowFailure(addr, errTokenWrong)
		t.setup.Monitor.Report(admission.Report{Refusal: r, Addr: addr.Unmap()})
		return nil, nil, r
	}
	l, r := t.Open(ctx, holder)
	switch {
	case expired:
		r = errTokenOld
	case r == nil && passwordClaim(l) != claims.Password:
		r = errTokenReset
	case r == nil:
		return l, &Token{Type: claims.Type, Filter: claims.Filter, Expires: claims.ExpiresAt.Time}, nil
	}
	report := admission.Report{Refusal: r, Addr: addr.Unmap()}
	if d := t.held(holder); d != nil {
		report.Credential = t.credential(d)
	}
	t.setup.Monitor.Report(report)
	return nil, nil, r
}

// Narrow returns the filter with which to read a type, in place of the one that was asked for.
func (t *Token) Narrow(eventType, filterText string) (string, *wire.Refusal) {
	if t.Type != "" && !event.Includes(t.Type, eventType) {
		return "", wire.Refuse(wire.NotGranted, "the token reads only %q and its subtypes, not %.80q; get one for that type", t.Type, eventType)
	}
	// Only a text that is whole by itself stays within its parentheses.
	asked, err := filter.Parse(filterText)
	switch {
	case err != nil:
		return "", wire.Refuse(wire.Invalid, "%v", err)
	case t.Filter == "" || asked.String() == "":
		return t.Filter + asked.String(), nil
	default:
		return "(" + t.Filter + ") AND (" + asked.String() + ")", nil
	}
}
