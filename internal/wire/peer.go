package wire

import (
	"crypto/ed25519"
	"errors"
	"io"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/pla"
)

// Expect reads the next frame of the opening exchange, which must be of the given
// kind. If the other side closes with a refusal instead, that is the error.
func Expect[M message](r io.Reader, want Kind) (*M, error) {
	kind, body, err := ReadFrame(r, MaxHello)
	switch {
	case err != nil:
		return nil, err
	case kind == want:
		return ParseMessage[M](body)
	case kind == KindClose && want != KindHello:
		return nil, ParseClose(body)
	default:
		return nil, Unexpected(kind)
	}
}

// ParseClose returns the refusal in a close frame's body.
func ParseClose(body []byte) error {
	r, err := ParseMessage[Refusal](body)
	if err != nil {
		return err
	}
	return r
}

// Check verifies the other side's hello, given the key that it proved in TLS. The
// credential's dates are left for [CheckDates], so that a wrong clock is named as
// such. who starts the message.
func (h *Hello) Check(who string, key ed25519.PublicKey, roots identity.Roots, now time.Time) (*identity.Credential, *Refusal) {
	cred, err := roots.Verify(h.Credential)
	if err != nil {
		return nil, Refuse(Untrusted, "%s: %v", who, err)
	}
	if !key.Equal(cred.Key()) {
		return nil, Refuse(Untrusted, "%s: the credential is for another key than the one that made this connection; use the key and credential of one home", who)
	}
	if skew := h.Time.Sub(now); skew.Abs() > pla.IngressTolerance {
		side := "ahead"
		if skew < 0 {
			side = "behind"
		}
		return nil, Refuse(Stale, "%s: clock skew: its clock is %v %s, and %v is allowed; set both clocks, for example with NTP",
			who, skew.Abs().Round(time.Second), side, pla.IngressTolerance)
	}
	return cred, nil
}

// CheckDates refuses a credential that does not hold at the time t.
func CheckDates(who string, cred *identity.Credential, t time.Time) *Refusal {
	switch err := cred.ValidAt(t); {
	case err == nil:
		return nil
	case errors.Is(err, identity.ErrExpired):
		return Refuse(Expired, "%s: %v", who, err)
	default:
		return Refuse(Untrusted, "%s: %v", who, err)
	}
}

// RefusePacket gives the reason for an error from package pla.
func RefusePacket(err error) *Refusal {
	switch {
	case errors.Is(err, pla.ErrSignature):
		return Refuse(BadSignature, "%v", err)
	case errors.Is(err, pla.ErrTooLarge):
		return Refuse(TooLarge, "%v", err)
	default:
		return Refuse(Malformed, "%v", err)
	}
}
