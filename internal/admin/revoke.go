package admin

import (
	"regexp"
	"time"

	"github.com/weir-relay/weir/identity"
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

// A RevocationCause says when something was revoked, by whom and why.
type RevocationCause struct {
	Time   time.Time   `json:"time"`
	By     identity.ID `json:"by,omitzero"`
	ByName string      `json:"by_name,omitempty"`
	Reason string      `json:"reason,omitempty"`
	// Heard says that it came from another relay. Time is then when it came, By is its
	// signer, and the reason has stayed at that relay.
	Heard bool `json:"heard,omitzero"`
	// With is the issuer's id or the "invite:ID" that was revoked, if the identity was not itself.
	With string `json:"with,omitempty"`
}
