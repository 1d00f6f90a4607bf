// Package lists holds a relay's own blocklists, which it enforces and serves by DNS. A [Table] is
// the lists in memory. A [Manager] stores them, and fills them from admins, the ladder and other relays.
//
// It is part of weir's implementation, and its API may change in any release.
package lists

import (
	"cmp"
	"net/netip"
	"time"

	"github.com/weir-relay/weir/internal/admin"
)

// A Key names what a listing is about. One of Prefix, ID and Domain is set.
type Key struct {
	Prefix netip.Prefix // masked, and not IPv4-mapped
	ID     string       // in lower case
	Domain string       // in lower-case ASCII, with no final dot
	Reach  Reach        // of a domain
}

// A Reach says which names a domain's listing covers.
type Reach uint8

// The reaches.
const (
	Whole Reach = iota // the name and all below it
	Exact              // the name alone
	Below              // all below the name, but not the name itself
)

// A Listing is one entry of a list.
type Listing struct {
	Key
	Except bool      // an exception, or hole: its list's wider entries do not cover the key
	Code   uint8     // the last octet of its DNS answer; 0 means 2
	Reason string    // public: it goes in the TXT record and in exports, to the party, and to other relays
	Note   string    // private: only admins see it
	Until  time.Time // zero if it does not expire
}

// Live reports whether the listing has yet to expire.
func (l Listing) Live(now time.Time) bool { return l.Until.IsZero() || now.Before(l.Until) }

// Reasons returns why there is a listing, as an admin is told, and what everyone else is told.
func (l Listing) Reasons() admin.Reasons {
	return admin.Reasons{Reason: cmp.Or(l.Note, l.Reason), PublicReason: l.Reason}
}
