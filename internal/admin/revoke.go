package admin

import (
	"context"
	"crypto/rand"
	"regexp"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

const (
	// MaxRevocations is the most entries in one notice.
	MaxRevocations = 1024
	// RevocationLife is the longest that one signature spreads a revocation.
	RevocationLife = 90 * 24 * time.Hour
)

// A Revocation is the body of a notice of that kind.
type Revocation struct {
	Revoked []string `json:"revoked"`
}

// An Announcement is a notice of revocation that the caller has signed, for the relay to spread.
type Announcement struct {
	Credential string `json:"credential"`
	Packet     []byte `json:"packet"`
}

// A label is short enough for a client to take it with a root before it.
var inviteEntry = regexp.MustCompile(`^invite:[a-z0-9_-]{1,46}$`)

// IsRevocation reports whether a notice can hold the entry.
func IsRevocation(entry string) bool {
	_, err := identity.ParseID(entry)
	return err == nil || inviteEntry.MatchString(entry)
}

// RevokeEverywhere revokes at the relay. If that has no key that other relays believe, the
// caller signs the revocation for it to spread.
func RevokeEverywhere(ctx context.Context, c *Conn, target Target) (Revoked, error) {
	items, err := Do(ctx, c, Revoke, target)
	if err != nil {
		return Revoked{}, err
	}
	if len(items) == 0 {
		return Revoked{}, wire.Unexpected(wire.KindReply)
	}
	done, cred, now := items[0], c.Credential(), time.Now()
	entry := done.checked(target.Target, c.self.Roots())
	if done.Credential, done.Spreads = "", !done.Unsigned || entry != ""; !done.Unsigned || entry == "" {
		return done, nil
	}
	h := pla.Header{Kind: pla.KindRevocation, Credential: cred.Hash(), Type: event.AnyType, First: 1, Time: now, Expiry: now.Add(RevocationLife)}
	if rand.Read(h.Stream[:]); cred.Expires().Before(h.Expiry) {
		h.Expiry = cred.Expires()
	}
	body, _ := json.Marshal(Revocation{[]string{entry}}) // an entry is ASCII
	packet, err := c.signer.Sign(nil, h, [][]byte{body})
	if err != nil {
		return done, wire.Refuse(wire.Invalid, "the revocation cannot be signed: %v", err)
	}
	done.SpreadsUntil = h.Expiry.UTC()
	_, err = Do(ctx, c, Announce, Announcement{cred.String(), packet})
	return done, err
}

// checked returns the entry that the relay says a target stands for, or "" if that is
// only the relay's word. A hostile one could otherwise have an admin revoke anyone.
func (r *Revoked) checked(target string, roots identity.Roots) string {
	switch entry := "invite:" + target; {
	case r.Kind == "invite" && r.ID == target && IsRevocation(entry):
		return entry
	case r.Kind == "invite":
		return ""
	}
	if id, err := identity.ParseID(strings.ToLower(target)); err == nil {
		return id.String()
	}
	if cred, err := roots.Verify(r.Credential); err == nil && cred.Name() == target && cred.ID().String() == r.ID {
		if _, foreign := cred.Voucher(); !foreign {
			return r.ID
		}
	}
	return ""
}
